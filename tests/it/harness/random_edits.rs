//! Random changes to a checkout, for the tests that compare us with git.

use fastrand::Rng;

/// Some of these paths are inside others, so that files and directories replace each other.
const PATHS: &[&str] = &[
    "src/a.txt",
    "src/b.txt",
    "src/d",
    "src/d/e",
    "src/d/f.log",
    "lib/o.txt",
    "lib/n",
    "docs",
    "docs/guide.md",
    "big",
    "new/x/y",
    "build/o",
];

/// Returns a shell line that makes a random change to a checkout. If the change fails, as a worker's
/// command may, the script goes on.
pub fn random_edit(rng: &mut Rng) -> String {
    let [a, b] = [(); 2].map(|()| PATHS[rng.usize(..PATHS.len())]);
    let number = rng.u32(..1000);
    let clear = format!("rm -rf {a}; mkdir -p $(dirname {a})");
    let lines = [
        format!("{clear}; echo {number} > {a}"),
        format!("{clear}; printf 'one\\r\\n{number}\\r\\n' > {a}"),
        format!("{clear}; printf '\\0{number}' > {a}"),
        format!("{clear}; ln -s nowhere{number} {a}"),
        format!("{clear}; mkdir {a}"),
        format!("test -f {a} && echo {number} >> {a}"),
        format!("test -f {a} && cp -p {a} ~/t && tr a-z0-9 b-za1-90 < ~/t > {a} && touch -r ~/t {a}"),
        format!("rm -rf {a}"),
        format!("mv {a} {b}"),
        format!("test -f {a} && chmod {} {a}", ["+x", "-x", "600"][rng.usize(..3)]),
        format!("touch -hc {a} big"),
        format!(
            "echo {} >> {}.gitignore",
            ["d", "!*.log", "n", "/new/"][rng.usize(..4)],
            ["", "src/"][rng.usize(..2)]
        ),
        format!("echo '{}' > src/.gitattributes", ["* text", "*.txt eol=crlf", "* -text"][rng.usize(..3)]),
        "git add -A".to_owned(),
        format!("git add -f {a}"),
        "git commit -qam work".to_owned(),
        format!("git checkout -q main -- {a}"),
        format!("git rm -qr --cached {a}"),
        format!("git update-index --assume-unchanged {a}"),
        format!("git update-index --skip-worktree {a}"),
        "git reset -q --hard".to_owned(),
        "git status".to_owned(),
    ];
    format!("({}) >/dev/null 2>&1 || true\n", lines[rng.usize(..lines.len())])
}
