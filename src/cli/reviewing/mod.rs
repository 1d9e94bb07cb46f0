//! The commands that show work to a reviewer.

mod pager;

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use super::{
    output::{Format, Output},
    session::Session,
};
use crate::{
    Result,
    ops::{
        diff::{Diff, Diffed},
        page::Page,
    },
    render::{self, Text},
};

#[derive(Debug, clap::Subcommand)]
pub enum Reviewing {
    Diff(Diff),
    Page(Page),
}

impl Reviewing {
    pub fn run(self, session: &Session) -> Result<ExitCode> {
        match self {
            Self::Diff(request) => session.diff(request),
            Self::Page(request) => session.page(request),
        }
    }
}

impl Session {
    fn diff(&self, request: Diff) -> Result<ExitCode> {
        let diffed = self.perform(request)?;
        if self.output.chosen == Some(Format::Json) {
            return self.output.outcome(&diffed);
        }
        match (&diffed, io::stdout().is_terminal()) {
            (Diffed::Patch(patch), false) => self.output.document(patch),
            (Diffed::Files(_), false) => Output::new(Some(Format::Text)).outcome(&diffed),
            (Diffed::Patch(patch), true) => pager::show(&self.context()?, || render::diff::coloured(patch)),
            (Diffed::Files(_), true) => pager::show(&self.context()?, || [Text::of(&diffed)]),
        }
    }

    fn page(&self, request: Page) -> Result<ExitCode> {
        let dossier = self.perform(request)?;
        self.output.outcome(&dossier.save(&render::page::html(&dossier))?)
    }
}
