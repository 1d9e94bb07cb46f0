//! `page`: the operation reads the run, and this renders the HTML and saves it.

use std::process::ExitCode;

use crate::{Result, cli::app::App, ops::page::Page, render};

pub fn run(app: &App, request: Page) -> Result<ExitCode> {
    let content = app.run(request)?;
    let saved = content.save(&render::page::html(&content))?;
    app.output.print(&saved)
}
