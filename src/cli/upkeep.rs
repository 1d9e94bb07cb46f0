//! The commands that look after the repository.

use std::process::ExitCode;

use super::session::Session;
use crate::{Result, ops};

#[derive(Debug, clap::Subcommand)]
pub enum Upkeep {
    Pool(ops::pool::Pool),
    Doctor(ops::doctor::Doctor),
}

impl Upkeep {
    pub fn run(self, session: &Session) -> Result<ExitCode> {
        match self {
            Self::Pool(request) => session.answer(request),
            Self::Doctor(request) => session.answer(request),
        }
    }
}
