//! The formats and flags that serve CI.

use std::{process::ExitCode, sync::Arc};

use clap::ValueEnum;

use super::{
    args::Command,
    output::{Format, Output, Runner},
    session::Session,
    terminal::Narrator,
};
use crate::{
    Error, Progress, Result,
    model::ids::Digest,
    ops::{check::Check, status::Status},
    render::{
        Render, Text,
        ci::{Report, github},
    },
};

/// What `--format` takes. Every command has the first two.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum AnyFormat {
    /// One line of JSON
    Json,
    /// Text for people
    Text,
    /// Annotations for GitHub Actions (check, review)
    Github,
    /// A job summary (status)
    Markdown,
    /// A JUnit XML report (status)
    Junit,
}

impl AnyFormat {
    /// Refuses a format that `command` does not have.
    pub fn require_on(self, command: &Command) -> Result<()> {
        let (name, owners) = match (self, command) {
            (Self::Json | Self::Text, _)
            | (Self::Github, Command::Check(_) | Command::Review(_))
            | (Self::Markdown | Self::Junit, Command::Status(_)) => return Ok(()),
            (Self::Github, _) => ("github", "`check` and `review` have"),
            (Self::Markdown, _) => ("markdown", "`status` has"),
            (Self::Junit, _) => ("junit", "`status` has"),
        };
        let hint = format!("Only {owners} it. Pass --format json or --format text.");
        Err(Error::usage(format!("this command has no --format {name}"), hint))
    }
}

/// Check the scope, and change nothing
#[derive(Debug, clap::Args)]
pub struct CheckArgs {
    #[command(flatten)]
    request: Check,
    /// Print the scope's digest, for --scope-digest, and check nothing
    #[arg(long, conflicts_with_all = ["base", "head", "scope_digest"], help_heading = None::<&str>)]
    print_digest: bool,
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Pin {
    scope_digest: Digest,
}

impl Render for Pin {
    fn render(&self, text: &mut Text) {
        text.line(&self.scope_digest);
    }
}

impl CheckArgs {
    pub fn run(self, session: &Session) -> Result<ExitCode> {
        if !self.print_digest {
            return session.answer(self.request);
        }
        // It is bare in a pipe too, so that `$(…)` captures it.
        let output = Output::new(session.output.chosen.or(Some(Format::Text)));
        output.outcome(&Pin { scope_digest: self.request.digest(&session.context()?)? })
    }
}

impl Session {
    /// Runs `status`. A report is printed even when it refuses: that is when it is most wanted.
    pub fn status(&self, request: Status, format: Option<AnyFormat>) -> Result<ExitCode> {
        let write = match format {
            Some(AnyFormat::Markdown) => Report::markdown,
            Some(AnyFormat::Junit) => Report::junit,
            _ => return self.answer(request),
        };
        let result = self.perform(request);
        let printed = self.output.document(write(&Report::of(&result)).as_bytes());
        result.and(printed)
    }
}

/// Narration that a GitHub Actions runner reads.
pub struct RunnerProgress {
    pub narrator: Arc<Narrator>,
    pub runner: Runner,
}

impl Progress for RunnerProgress {
    fn warn(&self, message: &str) {
        match self.runner {
            Runner::Addressed => drop(Output::new(None).document(github::warning(message).as_bytes())),
            Runner::Listening | Runner::Absent => self.narrator.warn(&github::inert(message)),
        }
    }

    fn phase(&self, what: &str) {
        self.narrator.phase(what);
    }

    fn advance(&self, done: u64, total: u64) {
        self.narrator.advance(done, total);
    }
}
