//! The commands that serve agents and their hosts.

use std::process::ExitCode;

use super::session::Session;
use crate::{Result, ops};

#[derive(Debug, clap::Subcommand)]
pub enum Agents {
    Init(ops::init::Init),
}

impl Agents {
    pub fn run(self, session: &Session) -> Result<ExitCode> {
        match self {
            Self::Init(request) => session.answer(request),
        }
    }
}
