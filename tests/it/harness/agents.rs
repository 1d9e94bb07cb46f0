//! Runs `exec` and `drive` with shell scripts in place of agents.

use std::process::Command;

use super::{CommandOutput, TestRepo};

/// A reviewer that passes every round.
pub const APPROVING_REVIEWER: &str = r#"printf 'SPEC: PASS\nQUALITY: PASS\n' > "$WORK_PACKAGE_VERDICT""#;

/// A worker for a goal made by [`plan_goal`](super::plan_goal). It makes a different edit each time.
pub const WRITES_OWN_FILE: &str = r#"echo "$WORK_PACKAGE_INVOCATION" >> "$WORK_PACKAGE_GOAL""#;

/// The flag that runs agents unconfined, so that a test does not need bubblewrap.
pub const NO_SANDBOX: &str = "--no-sandbox";

/// The flag that lets a confined script write to the home directory, where the test looks for its files.
pub const WRITABLE_HOME: &str = "--writable ~/";

impl TestRepo {
    /// Builds an `exec` command that runs a shell script in the goal `g`.
    pub fn exec_command(&self, flags: &str, script: &str) -> Command {
        let mut command = self.wp_command(&self.main, &format!("exec --run r --goal g {flags} -- sh -ec"));
        command.arg(script);
        command
    }

    /// Runs a shell script in the goal `g`, through `exec`.
    pub fn exec(&self, flags: &str, script: &str) -> CommandOutput {
        CommandOutput::new(script.to_owned(), self.exec_command(flags, script).output().unwrap())
    }

    /// Like [`Self::exec`], and asserts that the script succeeds.
    #[track_caller]
    pub fn exec_ok(&self, flags: &str, script: &str) -> CommandOutput {
        let output = self.exec(flags, script);
        assert_eq!(output.exit, Some(0), "`{script}`: {}{}", output.stdout_text(), output.stderr);
        output
    }

    /// Builds a `drive` command for the run `r`. `worker` and `reviewer` are shell scripts.
    pub fn drive_command(&self, flags: &str, worker: &str, reviewer: &str) -> Command {
        let mut command = self.wp_command(&self.main, &format!("drive --run r {flags}"));
        if !flags.contains("--backoff") {
            command.args(["--backoff", "10ms"]);
        }
        command.args(["--worker", worker, "--reviewer", reviewer]);
        command
    }

    /// Runs [`Self::drive_command`] to its end.
    pub fn drive(&self, flags: &str, worker: &str, reviewer: &str) -> CommandOutput {
        let output = self.drive_command(flags, worker, reviewer).output().unwrap();
        CommandOutput::new(format!("drive {flags}"), output)
    }
}
