//! `drive`: prints each milestone on stderr as it happens, and a summary at the end.

use std::{cell::RefCell, process::ExitCode};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::{
    Result,
    cli::{app::App, args::DriveArgs, format::OutputFormat, goal_lines::GoalLines, signals},
    drive::{Drain, Milestone},
    render::Text,
};

pub fn run(app: &App, DriveArgs { mut request, drain }: DriveArgs) -> Result<ExitCode> {
    if drain {
        return app.run_and_print(Drain { who: request.who });
    }
    request.signals = signals::forward(&[SIGHUP, SIGINT, SIGTERM])?;
    let goal_lines = app.narrator.live_display().map(|display| RefCell::new(GoalLines::new(display)));
    let show = |milestone: &Milestone| {
        if let Some(lines) = &goal_lines {
            lines.borrow_mut().show(milestone);
        }
        if milestone.is_lasting() {
            app.narrator.print_line(&app.output.escape_for_actions(Text::of(milestone)));
        }
    };
    let result = request.run_observed(&app.open_context()?, &show);
    drop(goal_lines);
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
