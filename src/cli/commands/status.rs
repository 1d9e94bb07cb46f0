//! `status`, which can also print a report for CI.

use std::process::ExitCode;

use crate::{
    Result,
    cli::{app::App, format::FormatFlag, output::print_bytes},
    ops::status::ShowStatus,
    render::ci::StatusReport,
};

pub fn run(app: &App, request: ShowStatus, format: Option<FormatFlag>) -> Result<ExitCode> {
    let render = match format {
        Some(FormatFlag::Markdown) => StatusReport::markdown,
        Some(FormatFlag::Junit) => StatusReport::junit,
        _ => return app.run_and_print(request),
    };
    // The report is printed even if `status` fails, because that is when it is most needed.
    let result = app.run(request);
    let printed = print_bytes(render(&StatusReport::of(&result)).as_bytes());
    result.and(printed)
}
