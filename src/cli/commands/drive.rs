//! `drive`: prints each milestone on stderr as it happens, and a summary at the end.

use std::process::ExitCode;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::{
    Result,
    cli::{app::App, format::OutputFormat, signals},
    drive::{Drive, Milestone},
    render::Text,
};

pub fn run(app: &App, mut request: Drive) -> Result<ExitCode> {
    request.signals = signals::forward(&[SIGHUP, SIGINT, SIGTERM])?;
    let print_milestone = |milestone: &Milestone| app.narrator.print_line(&Text::of(milestone));
    let result = request.run_observed(&app.open_context()?, &print_milestone);
    app.narrator.finish();
    let driven = result?;

    let Some(incomplete) = driven.refusal() else { return app.output.print(&driven) };
    // In JSON, the error carries the summary. In text, the summary must be printed separately.
    if app.output.format == OutputFormat::Text {
        app.output.print(&driven)?;
    }
    let error_status = app.output.print_error(&incomplete);
    Ok(match driven.signal {
        // This is the status that a shell reports for a process that the signal ended.
        Some(number) => (128 + number as u8).into(),
        None => error_status,
    })
}
