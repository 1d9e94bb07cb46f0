//! Drives the real binary in throwaway repositories, with git as the oracle.

use std::{
    ffi::OsStr,
    fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_work-package");
pub const PASS: &str = "Reviewer: second\nSPEC: PASS\nQUALITY: PASS\n";
pub const FAIL: &str =
    "Reviewer: second\nSPEC: PASS\nQUALITY: FAIL\n\n## Findings\n- BLOCKER src/a.txt:41 Wrong.\n";

const PROJECT: &str = r"
mkdir -p src lib docs
seq 1 40 > src/a.txt; echo bee > src/b.txt; echo other > lib/o.txt; echo guide > docs/guide.md
echo readme > README.md; printf '*.log\nbuild/\n.env\n' > .gitignore
";

/// A made-up token, put together here so that this file holds none.
pub fn token() -> String {
    ["gh", "p_", "Qw7Er2Ty9Ui4Op1As6Df3Gh8Jk5Lz0XcVbNm"].concat()
}

/// `quick` in an ordinary run, and `long` under `WORK_PACKAGE_LONG=1`.
pub fn scaled<T>(quick: T, long: T) -> T {
    if std::env::var_os("WORK_PACKAGE_LONG").is_some() { long } else { quick }
}

/// A home directory with a repository at `main`, and an environment that holds nothing else.
pub struct Sandbox {
    pub home: PathBuf,
    pub main: PathBuf,
    pub env: Vec<(String, String)>,
    /// The user that commands run as, if not this process's.
    pub user: Option<u32>,
    _dir: TempDir,
}

/// What the binary said.
#[derive(Debug)]
pub struct Reply {
    pub args: String,
    pub exit: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Reply {
    pub fn of(args: String, output: Output) -> Self {
        Self {
            args,
            exit: output.status.code(),
            stdout: output.stdout,
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.stdout)
            .unwrap_or_else(|_| panic!("`{}` printed no JSON: {}{}", self.args, self.text(), self.stderr))
    }

    /// The result of a command that must have succeeded.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.exit, Some(0), "`{}`: {}", self.args, self.stderr);
        self.json()
    }

    /// The error of a command that must have been refused in this way, with a cause and a way out.
    #[track_caller]
    pub fn refused(&self, exit: i32, code: &str) -> Value {
        assert_eq!(self.exit, Some(exit), "`{}`: {}{}", self.args, self.stderr, self.text());
        let error = self.json()["error"].take();
        assert_eq!(error["code"], code, "`{}`: {}", self.args, self.stderr);
        assert!(
            !text(&error["message"]).is_empty()
                && !text(&error["hint"]).is_empty()
                && !self.stderr.is_empty()
        );
        error
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

#[track_caller]
pub fn path(value: &Value) -> &Path {
    Path::new(text(value))
}

/// The `key` of each object in a list, or with no key each item.
#[track_caller]
pub fn texts<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    let items = list.as_array().unwrap_or_else(|| panic!("{list} is not a list"));
    items.iter().map(|item| text(if key.is_empty() { item } else { &item[key] })).collect()
}

#[track_caller]
pub fn read(file: impl AsRef<Path>) -> String {
    fs::read_to_string(&file).unwrap_or_else(|error| panic!("{}: {error}", file.as_ref().display()))
}

impl Sandbox {
    /// A home with a brief in `~/brief.md`, and no repository yet.
    pub fn empty() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let home = dir.path().canonicalize().unwrap();
        let config = "[user]\nname=Test\nemail=test@example.invalid\n[init]\ndefaultBranch=main\n[protocol \"file\"]\nallow=always\n";
        fs::write(home.join(".gitconfig"), config).unwrap();
        fs::write(home.join("brief.md"), "# Do the thing\n\nChange what the scope allows.\n").unwrap();
        fs::create_dir(home.join("repo")).unwrap();
        let search =
            format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let env = [("PATH", search), ("HOME", home.display().to_string()), ("LC_ALL", "C.UTF-8".into())];
        Self {
            main: home.join("repo"),
            home,
            env: env.map(|(name, value)| (name.to_owned(), value)).into(),
            user: None,
            _dir: dir,
        }
    }

    /// The sample project in one commit.
    pub fn new() -> Self {
        Self::with("")
    }

    /// The sample project, with `script` run before its commit.
    pub fn with(script: &str) -> Self {
        Self::empty().init("", script)
    }

    pub fn init(self, flags: &str, script: &str) -> Self {
        self.sh(&format!("git init -q {flags}\n{PROJECT}\n{script}\ngit add -A; git commit -qm base"));
        self
    }

    pub fn command(&self, program: impl AsRef<OsStr>, dir: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env.iter().cloned()).current_dir(dir).stdin(Stdio::null());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// Runs a script that must succeed in the main checkout, and gives its output, trimmed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.sh_in(&self.main, script)
    }

    #[track_caller]
    pub fn sh_in(&self, dir: impl AsRef<Path>, script: &str) -> String {
        let reply =
            Reply::of(script.to_owned(), self.command("bash", dir).args(["-euc", script]).output().unwrap());
        assert_eq!(reply.exit, Some(0), "`{script}`: {}", reply.stderr);
        reply.text().trim().to_owned()
    }

    /// Writes a file, relative to the home directory, and gives its path.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> String {
        let file = self.home.join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, content).unwrap();
        file.display().to_string()
    }

    /// Writes the configuration, which git is told to ignore.
    pub fn configure(&self, config: Value) {
        self.write(self.main.join(".agent/work-package.json"), config.to_string());
        self.sh("d=$(git rev-parse --git-common-dir)/info; mkdir -p \"$d\"; echo /.agent/ >> \"$d/exclude\"");
    }

    /// The binary with the words of `line`, split as a shell would, and with `~/` as the home directory.
    pub fn prepare(&self, dir: impl AsRef<Path>, line: &str) -> Command {
        let word =
            |word: String| word.strip_prefix("~/").map_or(word.clone().into(), |rest| self.home.join(rest));
        let mut command = self
            .command(if self.user.is_some() { self.home.join("work-package") } else { BINARY.into() }, dir);
        command.args(shlex::split(line).unwrap().into_iter().map(word));
        command
    }

    pub fn wp(&self, line: &str) -> Reply {
        self.wp_in(&self.main, line)
    }

    pub fn wp_in(&self, dir: impl AsRef<Path>, line: &str) -> Reply {
        Reply::of(line.to_owned(), self.prepare(dir, line).output().unwrap())
    }

    /// Runs `line` on a goal of the run `r`.
    pub fn on(&self, goal: &str, line: &str) -> Reply {
        let (verb, flags) = line.split_once(' ').unwrap_or((line, ""));
        self.wp(&format!("{verb} --run r --goal {goal} {flags}"))
    }

    pub fn create(&self, goal: &str, flags: &str) -> Reply {
        self.on(goal, &format!("create --brief ~/brief.md {flags}"))
    }

    /// Creates a goal, runs `script` as its worker, and gives its worktree.
    #[track_caller]
    pub fn work(&self, goal: &str, flags: &str, script: &str) -> PathBuf {
        let worktree = path(&self.create(goal, flags).ok()["worktreePath"]).to_owned();
        self.sh_in(&worktree, script);
        worktree
    }

    /// Freezes a round, fills in its verdict form, and gives what `review` said.
    #[track_caller]
    pub fn freeze(&self, goal: &str, verdict: &str) -> Value {
        let frozen = self.on(goal, "review").ok();
        fs::write(path(&frozen["verdictPath"]), verdict).unwrap();
        frozen
    }

    pub fn record(&self, goal: &str) -> Reply {
        self.on(goal, "record --status verified --verification ok")
    }

    /// Takes a goal's work to verified, and gives what `review` said.
    #[track_caller]
    pub fn approve(&self, goal: &str) -> Value {
        let frozen = self.freeze(goal, PASS);
        assert_eq!(self.record(goal).ok()["status"], "verified");
        frozen
    }

    /// A goal's entry in `status`.
    #[track_caller]
    pub fn status(&self, goal: &str) -> Value {
        self.on(goal, "status").ok()["goals"][0].take()
    }

    /// The tree that `script` leaves in a fresh index of `base`.
    #[track_caller]
    pub fn tree_after(&self, dir: impl AsRef<Path>, base: &str, script: &str) -> String {
        self.sh_in(dir, &format!("export GIT_INDEX_FILE=\"$(mktemp -u -p \"$HOME\")\"; git read-tree {base}; {script}; git write-tree"))
    }

    /// Checks that a round's tree is git's view of the worktree, and that its patch gives that tree.
    #[track_caller]
    pub fn assert_exact(&self, worktree: &Path, frozen: &Value) {
        let (base, patch) = (text(&frozen["baseCommit"]), text(&frozen["patchPath"]));
        let wanted = self.tree_after(worktree, base, "git add -A");
        assert_eq!(frozen["tree"], wanted, "the frozen tree is not the worktree");
        let applied =
            self.tree_after(worktree, base, &format!("git apply --cached --whitespace=nowarn '{patch}'"));
        assert_eq!(applied, wanted, "the patch does not reproduce the worktree");
    }
}
