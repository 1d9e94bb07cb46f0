//! The command line: arguments, streams and exit codes. It decides nothing.

mod agents;
mod args;
mod output;
mod reviewing;
mod running;
mod session;
mod terminal;
mod upkeep;

use std::process::ExitCode;

use clap::Parser;

pub use self::args::Cli;
use self::{args::Command, output::Output, session::Session};

/// Runs the program with the process's arguments.
pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return Output::guessed().usage(&error),
    };
    let session = Session::new(cli.directory, cli.format);
    let status = match cli.command {
        Command::Create(request) => session.answer(request),
        Command::Start(request) => session.answer(request),
        Command::Review(request) => session.answer(request),
        Command::Verdict(request) => session.answer(request),
        Command::Verify(request) => session.answer(request),
        Command::Record(request) => session.answer(request),
        Command::Land(request) => session.answer(request),
        Command::Clean(request) => session.answer(request),
        Command::Check(request) => session.answer(request),
        Command::Scope(request) => session.answer(request),
        Command::Rebase(request) => session.answer(request),
        Command::Decide(request) => session.answer(request),
        Command::Status(request) => session.answer(request),
        Command::Reviewing(command) => command.run(&session),
        Command::Log(request) => session.answer(request),
        Command::Plan(request) => session.answer(request),
        Command::Next(request) => session.answer(request),
        Command::Running(command) => command.run(&session),
        Command::Transfer(request) => session.answer(request),
        Command::Comment(request) => session.answer(request),
        Command::Contract(request) => session.answer(request),
        Command::Uat(request) => session.answer(request),
        Command::Upkeep(command) => command.run(&session),
        Command::Agents(command) => command.run(&session),
    };
    status.unwrap_or_else(|error| session.output.failure(&error))
}
