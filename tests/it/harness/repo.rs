//! A throwaway repository, and the means to run the binary and shell scripts in it.

use std::{
    ffi::OsStr,
    fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

use super::{BINARY, CommandOutput};

/// Writes the files that most tests start from.
const SAMPLE_PROJECT: &str = r"
mkdir -p src lib docs
seq 1 40 > src/a.txt; echo bee > src/b.txt; echo other > lib/o.txt; echo guide > docs/guide.md
echo readme > README.md; printf '*.log\nbuild/\n.env\n' > .gitignore
";

const GLOBAL_GIT_CONFIG: &str = "\
[user]
name=Test
email=test@example.invalid
[init]
defaultBranch=main
[protocol \"file\"]
allow=always
";

/// A temporary home directory with a repository in it.
///
/// Commands get only the variables in `env`, so the settings of whoever runs the tests have no effect.
pub struct TestRepo {
    pub home: PathBuf,
    /// The main checkout, where commands run by default. It starts as `~/repo`.
    pub main: PathBuf,
    /// The whole environment of each command. If a name appears twice, the later value wins.
    pub env: Vec<(String, String)>,
    /// The user and group id to run commands as, if not those of the test process.
    pub user: Option<u32>,
    /// Deletes the home directory when the test ends.
    _dir: TempDir,
}

impl TestRepo {
    /// Makes a home directory with a brief in `~/brief.md`. `~/repo` is empty, and not yet a repository.
    pub fn empty() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let home = dir.path().canonicalize().unwrap();
        let main = home.join("repo");
        fs::write(home.join(".gitconfig"), GLOBAL_GIT_CONFIG).unwrap();
        fs::write(home.join("brief.md"), "# Do the thing\n\nChange what the scope allows.\n").unwrap();
        fs::create_dir(&main).unwrap();

        let mut repo = Self { home: home.clone(), main, env: Vec::new(), user: None, _dir: dir };
        repo.set_env("PATH", std::env::var("PATH").unwrap());
        repo.set_env("HOME", home.display());
        repo.set_env("LC_ALL", "C.UTF-8");
        repo.prepend_to_path(Path::new(BINARY).parent().unwrap());
        repo
    }

    /// Makes a repository whose one commit holds the sample project.
    pub fn new() -> Self {
        Self::with_files("")
    }

    /// Like [`Self::new`], but runs `script` before the commit, so that it can add files and settings.
    pub fn with_files(script: &str) -> Self {
        Self::empty().init("", script)
    }

    /// Makes a repository with a submodule at `src/m`, checked out at the first of its two commits.
    pub fn with_submodule() -> Self {
        Self::with_files(
            "git init -q -b main ~/sub; (cd ~/sub; for n in 1 2; do echo $n > f; git add f; git commit -qm $n; done)
             git submodule -q add ~/sub src/m; git -C src/m checkout -q HEAD~",
        )
    }

    /// Runs `git init` with `flags`, writes the sample project, runs `script`, and commits everything.
    pub fn init(self, flags: &str, script: &str) -> Self {
        self.sh(&format!("git init -q {flags}\n{SAMPLE_PROJECT}\n{script}\ngit add -A; git commit -qm base"));
        self
    }

    /// Sets a variable for all later commands.
    pub fn set_env(&mut self, name: &str, value: impl ToString) {
        self.env.push((name.to_owned(), value.to_string()));
    }

    /// Makes later commands look for programs in `dir` first.
    pub fn prepend_to_path(&mut self, dir: impl AsRef<Path>) {
        let (_, search_path) = self.env.iter_mut().rfind(|(name, _)| name == "PATH").unwrap();
        search_path.insert_str(0, &format!("{}:", dir.as_ref().display()));
    }

    /// Builds a command that runs `program` in `dir`, with this repository's environment and no stdin.
    pub fn command(&self, program: impl AsRef<OsStr>, dir: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env.iter().cloned()).current_dir(dir).stdin(Stdio::null());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// Runs a bash script in the main checkout, asserts that it succeeds, and returns its trimmed stdout.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.sh_in(&self.main, script)
    }

    /// Like [`Self::sh`], in another directory.
    #[track_caller]
    pub fn sh_in(&self, dir: impl AsRef<Path>, script: &str) -> String {
        let output = self.command("bash", dir).args(["-euc", script]).output().unwrap();
        let output = CommandOutput::new(script.to_owned(), output);
        assert_eq!(output.exit, Some(0), "`{script}`: {}", output.stderr);
        output.stdout_text().trim().to_owned()
    }

    /// Builds a `work-package` command. `line` is split as a shell would split it, and a word that starts
    /// with `~/` is a path in the home directory.
    pub fn wp_command(&self, dir: impl AsRef<Path>, line: &str) -> Command {
        // Another user may be unable to reach the build directory, and so runs a copy in the home directory.
        let binary = if self.user.is_some() { self.home.join("work-package") } else { BINARY.into() };
        let mut command = self.command(binary, dir);
        for word in shlex::split(line).unwrap() {
            match word.strip_prefix("~/") {
                Some(rest) => command.arg(self.home.join(rest)),
                None => command.arg(word),
            };
        }
        command
    }

    /// Runs `work-package` in the main checkout.
    pub fn wp(&self, line: &str) -> CommandOutput {
        self.wp_in(&self.main, line)
    }

    /// Runs `work-package` in another directory.
    pub fn wp_in(&self, dir: impl AsRef<Path>, line: &str) -> CommandOutput {
        CommandOutput::new(line.to_owned(), self.wp_command(dir, line).output().unwrap())
    }

    /// Writes a file and returns its absolute path. A relative `name` is in the home directory.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> String {
        let file = self.home.join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, content).unwrap();
        file.display().to_string()
    }

    /// Writes `.agent/work-package.json`, and makes git ignore it so that the checkout stays clean.
    pub fn configure(&self, config: Value) {
        self.write(self.main.join(".agent/work-package.json"), config.to_string());
        self.sh("d=$(git rev-parse --git-common-dir)/info; mkdir -p \"$d\"; echo /.agent/ >> \"$d/exclude\"");
    }

    /// Writes the configuration and approves the commands in it.
    #[track_caller]
    pub fn configure_and_trust(&self, config: Value) {
        self.configure(config);
        self.wp("init --trust").ok();
    }

    /// Runs `script` in the main checkout and commits the result, which moves the target.
    #[track_caller]
    pub fn commit(&self, script: &str) {
        self.sh(&format!("{script}\ngit add -A; git commit -qm elsewhere"));
    }

    /// Describes the branch, the index and every file of the main checkout. Compare two descriptions to
    /// show that a command changed nothing.
    pub fn checkout_state(&self) -> String {
        self.sh("git rev-parse main; git ls-files --stage
             find . -name .git -prune -o -name .scratch -prune -o -type f -exec cksum {} + -o -print | sort")
    }

    /// Reads `base` into a temporary index, runs `script`, and returns the tree that the index then holds.
    #[track_caller]
    pub fn tree_after(&self, dir: impl AsRef<Path>, base: &str, script: &str) -> String {
        let use_temporary_index = r#"export GIT_INDEX_FILE="$(mktemp -u -p "$HOME")""#;
        self.sh_in(dir, &format!("{use_temporary_index}; git read-tree {base}; {script}; git write-tree"))
    }

    /// Asserts that neither `git fsck` nor `doctor` finds anything wrong.
    #[track_caller]
    pub fn assert_healthy(&self) {
        self.sh("git fsck --strict --no-dangling 2>&1 | grep -E '^(error|missing|broken|fatal)' && exit 1
             git fsck --no-dangling");
        let diagnosis = self.wp("doctor").ok();
        assert_eq!(diagnosis["healthy"], true, "{diagnosis}");
    }
}
