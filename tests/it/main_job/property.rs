//! After any sequence of file and git operations, the scan agrees with a full rehash and with git.

use fastrand::Rng;

use crate::harness::{Sandbox, scaled, text, texts};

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

/// A shell line that does something to a checkout. It may fail, as a worker's may.
pub fn operation(rng: &mut Rng) -> String {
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

#[test]
fn the_scan_equals_a_rehash_and_git_and_its_patch_gives_the_tree() {
    let mut compared = 0;
    for seed in 0..scaled(6, 200) {
        // Touching the large file makes the scan write its record again.
        let (repo, mut rng) = (Sandbox::with("seq 300000 > big"), Rng::with_seed(seed));
        let worktree = repo.work("g", "--path .", "echo x > marker; git add marker; git commit -qm x");
        let mut history = String::new();
        for _ in 0..6 {
            let script: String = (0..rng.usize(1..7)).map(|_| operation(&mut rng)).collect();
            history += &script;
            repo.sh_in(&worktree, &script);
            let frozen = repo.on("g", "review").ok();
            assert_eq!(repo.on("g", "review --rehash").ok(), frozen, "seed {seed}:\n{history}");
            // A fresh index knows nothing of the ignored files that the worker has added.
            let added = repo.sh_in(&worktree, "git ls-files -ci --exclude-standard | while read -r f; do if test -f $f -o -L $f; then echo $f; fi; done");
            let (base, patch) = (text(&frozen["baseCommit"]), text(&frozen["patchPath"]));
            let wanted = repo.tree_after(
                &worktree,
                base,
                &format!("git add -A; git add -f marker {}", added.replace('\n', " ")),
            );
            assert_eq!(frozen["tree"], wanted, "seed {seed}:\n{history}");
            assert_eq!(
                repo.tree_after(&worktree, base, &format!("git apply --cached --whitespace=nowarn {patch}")),
                wanted,
                "seed {seed}:\n{history}"
            );
            compared += 1;
        }
    }
    println!("{compared} states compared");
}

#[test]
fn whatever_git_sees_outside_the_scope_is_a_violation() {
    for seed in 1000..scaled(1006, 1200) {
        let (repo, mut rng) = (Sandbox::new(), Rng::with_seed(seed));
        let script: String = (0..12).map(|_| operation(&mut rng)).collect();
        let worktree = repo.work("g", "--path src", &format!("{script}echo x > stray"));
        let tree = repo.tree_after(&worktree, "main", "git add -A");
        let seen = repo.sh_in(
            &worktree,
            &format!(
                "for other in {tree} HEAD --cached; do git diff --name-only --no-renames main $other; done"
            ),
        );
        let error = repo.on("g", "review").refused(3, "out_of_scope");
        let named = texts(&error["violations"], "path");
        for path in seen.lines() {
            assert_eq!(named.contains(&path), !path.starts_with("src/"), "{path}, seed {seed}:\n{script}");
        }
    }
}
