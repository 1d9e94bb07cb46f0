//! Runs the command that was parsed. Most commands run one operation and print its outcome. Those
//! that need more have a file here.

mod check;
mod completions;
mod diff;
mod drive;
mod exec;
mod handoff;
mod hook;
mod man;
mod mcp;
mod page;
mod status;

use std::process::ExitCode;

use super::{app::App, args::Command, format::FormatFlag};
use crate::Result;

pub fn run(app: &App, command: Command, format: Option<FormatFlag>) -> Result<ExitCode> {
    command.require_format(format)?;
    match command {
        Command::Create(request) => app.run_and_print(request),
        Command::Start(request) => app.run_and_print(request),
        Command::Review(request) => app.run_and_print(request),
        Command::Verdict(request) => app.run_and_print(request),
        Command::Verify(request) => app.run_and_print(request),
        Command::Record(request) => app.run_and_print(request),
        Command::Land(request) => app.run_and_print(request),
        Command::Clean(request) => app.run_and_print(request),
        Command::Scope(request) => app.run_and_print(request),
        Command::Rebase(request) => app.run_and_print(request),
        Command::Decide(request) => app.run_and_print(request),
        Command::Log(request) => app.run_and_print(request),
        Command::Plan(request) => app.run_and_print(request),
        Command::Next(request) => app.run_and_print(request),
        Command::Heartbeat(request) => app.run_and_print(request),
        Command::Transfer(request) => app.run_and_print(request),
        Command::Comment(request) => app.run_and_print(request),
        Command::Contract(request) => app.run_and_print(request),
        Command::Uat(request) => app.run_and_print(request),
        Command::Pool(request) => app.run_and_print(request),
        Command::Doctor(request) => app.run_and_print(request),
        Command::Init(request) => app.run_and_print(request),

        Command::Check(args) => check::run(app, args),
        Command::Completions { shell } => completions::run(shell),
        Command::Diff(request) => diff::run(app, request),
        Command::Drive(request) => drive::run(app, request),
        Command::Exec(request) => exec::run(app, request),
        Command::Handoff(request) => handoff::run(app, request),
        Command::Hook => Ok(hook::run(app)),
        Command::Man(args) => man::run(app, args),
        Command::Mcp { role } => Ok(mcp::run(app, role)),
        Command::Page(request) => page::run(app, request),
        Command::Status(request) => status::run(app, request, format),
    }
}
