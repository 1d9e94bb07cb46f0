//! The commands that show work to a reviewer.

use std::process::ExitCode;

use super::output::{Format, Output};
use super::session::Session;
use crate::{Result, ops};
use ops::diff::{Diff, Diffed};

#[derive(Debug, clap::Subcommand)]
pub enum Reviewing {
    Diff(Diff),
}

impl Reviewing {
    pub fn run(self, session: &Session) -> Result<ExitCode> {
        match self {
            Self::Diff(request) => session.diff(request),
        }
    }
}

impl Session {
    pub fn diff(&self, request: Diff) -> Result<ExitCode> {
        match self.perform(request)? {
            Diffed::Patch(patch) if self.output.chosen != Some(Format::Json) => self.output.document(&patch),
            diffed => Output::new(self.output.chosen.or(Some(Format::Text))).outcome(&diffed),
        }
    }
}
