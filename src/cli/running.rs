//! The commands that keep agents running.

use std::process::ExitCode;

use super::session::Session;
use crate::{Result, ops};

#[derive(Debug, clap::Subcommand)]
pub enum Running {
    Heartbeat(ops::heartbeat::Heartbeat),
}

impl Running {
    pub fn run(self, session: &Session) -> Result<ExitCode> {
        match self {
            Self::Heartbeat(request) => session.answer(request),
        }
    }
}
