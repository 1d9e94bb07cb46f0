//! `handoff`: prints the prompt for an agent.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use crate::{
    Result,
    cli::{app::App, output::print_bytes},
    ops::handoff::Handoff,
};

pub fn run(app: &App, request: Handoff) -> Result<ExitCode> {
    let prompt = app.run(request)?;
    if app.output.json_was_requested() || io::stdout().is_terminal() {
        return app.output.print(&prompt);
    }
    // A pipe leads to the agent, which needs the prompt exactly as it is.
    print_bytes(prompt.text.as_bytes())
}
