//! The commands that serve agents and their hosts.

use std::process::ExitCode;

use super::{
    output::{Format, Output},
    session::Session,
};
use crate::{Result, ops};

#[derive(Debug, clap::Subcommand)]
pub enum Agents {
    Handoff(ops::handoff::Handoff),
    Init(ops::init::Init),
}

impl Agents {
    pub fn run(self, session: &Session) -> Result<ExitCode> {
        match self {
            Self::Handoff(request) => session.handoff(request),
            Self::Init(request) => session.answer(request),
        }
    }
}

impl Session {
    fn handoff(&self, request: ops::handoff::Handoff) -> Result<ExitCode> {
        let dispatch = self.perform(request)?;
        if self.output.chosen == Some(Format::Json) || std::io::IsTerminal::is_terminal(&std::io::stdout()) {
            return Output::new(self.output.chosen).outcome(&dispatch);
        }
        self.output.document(dispatch.text.as_bytes())
    }
}
