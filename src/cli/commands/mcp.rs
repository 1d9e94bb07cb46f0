//! `mcp`: starts the server. Stdout carries the protocol, so an error goes only to stderr.

use std::process::ExitCode;

use crate::{
    cli::{app::App, environment, output::print_error_on_stderr},
    mcp::{self, Audience},
};

pub fn run(app: &App, audience: Option<Audience>) -> ExitCode {
    let served = app
        .options()
        .and_then(|options| mcp::serve(app.directory.clone(), options, audience, environment::agent_role()));
    match served {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            print_error_on_stderr(&error);
            error.code().exit().into()
        }
    }
}
