//! Snapshots of what a person sees: the output of each command with `--format text`.
//!
//! Each test records a few commands in a [`Transcript`], and compares it with a file in `snapshots/`.
//! After changing a message, run `INSTA_UPDATE=always cargo test --test it text_output::` and read the diff.

mod goal;
mod maintenance;
mod plan;
mod refusals;

use std::{fmt::Write, path::Path};

use crate::harness::{CommandOutput, TestRepo};

/// Patterns for the parts of the output that vary between test runs or machines, and what replaces each.
const FILTERS: &[(&str, &str)] = &[
    (r"\b[0-9a-f]{64}\b", "[digest]"),
    (r"\b[0-9a-f]{7,40}\b", "[id]"),
    (r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9:.]+Z?", "[time]"),
    (r"\b[0-9]+ ms\b", "[duration]"),
    // A size in a table is padded to a fixed width, so the padding varies with it.
    (r" {2,}[0-9.]+ [kM]?B +", "  [size]  "),
    (r"\b[0-9.]+ [kM]?B\b", "[size]"),
    (r"\.spares/\S+", ".spares/[name]"),
    (r"\b(claude|codex|gemini|opencode|copilot) is (at|not) .*", "$1 [is installed or not]"),
    (r"(?m)^  sandbox .*(\n  remedy .*\n.*)*", "  sandbox   [works, or the cause and the remedies]"),
];

/// The commands that a test has shown so far, each with its exit status, stdout and stderr.
struct Transcript<'a> {
    repo: &'a TestRepo,
    text: String,
}

impl<'a> Transcript<'a> {
    fn new(repo: &'a TestRepo) -> Self {
        Self { repo, text: String::new() }
    }

    /// Runs `work-package` in the main checkout, and adds the result to the transcript.
    fn show(&mut self, line: &str) {
        let output = self.repo.wp(&format!("--format text {line}"));
        self.add(line, &output);
    }

    /// Adds a comment that tells the reader what happened between two commands.
    fn note(&mut self, description: &str) {
        writeln!(self.text, "# {description}\n").unwrap();
    }

    /// Runs a script in `dir`, and notes what it did.
    #[track_caller]
    fn meanwhile(&mut self, description: &str, dir: impl AsRef<Path>, script: &str) {
        self.repo.sh_in(dir, script);
        self.note(description);
    }

    fn add(&mut self, line: &str, output: &CommandOutput) {
        writeln!(self.text, "$ work-package {line}").unwrap();
        for (name, content) in [("stdout", &output.stdout_text()), ("stderr", &output.stderr)] {
            if content.is_empty() {
                continue;
            }
            write!(self.text, "--- {name}\n{content}").unwrap();
            if !content.ends_with('\n') {
                self.text.push_str("[no newline]\n");
            }
        }
        let exit = output.exit.expect("a signal ended the command");
        writeln!(self.text, "--- exit {exit}\n").unwrap();
    }

    /// Compares the transcript with `snapshots/<name>.snap`.
    fn assert_snapshot(self, name: &str) {
        let text = self.text.replace(self.repo.home.to_str().unwrap(), "[home]");
        let mut settings = insta::Settings::new();
        settings.set_filters(FILTERS.to_vec());
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        settings.bind(|| insta::assert_snapshot!(name, text));
    }
}

/// Makes the sample project, with the machine's own git settings switched off.
fn sample_repo() -> TestRepo {
    let mut repo = TestRepo::empty();
    repo.set_env("GIT_CONFIG_NOSYSTEM", 1);
    repo.set_env("GIT_ATTR_NOSYSTEM", 1);
    repo.init("", "")
}
