//! `diff`: a coloured patch in a pager on a terminal, and the exact patch in a pipe.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use crate::{
    Result,
    cli::{app::App, output::print_bytes, pager},
    ops::diff::{Diff, Diffed},
    render::{self, Text},
};

pub fn run(app: &App, request: Diff) -> Result<ExitCode> {
    let diffed = app.run(request)?;
    if app.output.json_was_requested() {
        return app.output.print(&diffed);
    }
    if !io::stdout().is_terminal() {
        return match &diffed {
            Diffed::Patch(patch) => print_bytes(patch),
            Diffed::Files(_) => app.output.print_text(&diffed),
        };
    }
    let context = app.open_context()?;
    match &diffed {
        Diffed::Patch(patch) => pager::show(&context, || render::diff::coloured(patch)),
        Diffed::Files(_) => pager::show(&context, || [Text::of(&diffed)]),
    }
}
