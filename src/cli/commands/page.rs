//! `page`: the operation reads the run, and this renders the HTML and saves it.

use std::process::ExitCode;

use crate::{Result, cli::app::App, ops::page::Page, render};

pub fn run(app: &App, request: Page) -> Result<ExitCode> {
    let dossier = app.run(request)?;
    let saved = dossier.save(&render::page::html(&dossier))?;
    app.output.print(&saved)
}
