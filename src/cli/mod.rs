//! The command line: arguments, streams and exit codes. It decides nothing.

mod agents;
mod args;
mod choices;
mod ci;
mod help;
mod manual;
mod output;
mod reviewing;
mod running;
mod session;
mod terminal;
mod upkeep;

use std::process::ExitCode;

use clap::{Parser, error::ErrorKind};

use self::{args::Command, ci::AnyFormat, output::Output, session::Session};
use crate::Result;

pub use self::args::Cli;

/// Runs the program with the process's arguments.
pub fn main() -> ExitCode {
    // Hosts run this before every edit, and building the parser would be a fifth of its time.
    if std::env::args_os().skip(1).eq(["hook"]) {
        return Session::new(None, None).hook();
    }
    crate::os::platform::limit_malloc_arenas();
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return Output::guessed().usage(&with_full_help(error)),
    };
    let session = Session::new(cli.directory, cli.format);
    run(cli.command, cli.format, &session).unwrap_or_else(|error| session.output.failure(&error))
}

/// Groups and examples take time to build, so only a call for help is parsed again with them.
fn with_full_help(error: clap::Error) -> clap::Error {
    match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            help::for_terminal().try_get_matches().err().unwrap_or(error)
        }
        _ => error,
    }
}

fn run(command: Command, format: Option<AnyFormat>, session: &Session) -> Result<ExitCode> {
    format.map(|format| format.require_on(&command)).transpose()?;
    match command {
        Command::Create(request) => session.answer(request),
        Command::Start(request) => session.answer(request),
        Command::Review(request) => session.answer(request),
        Command::Verdict(request) => session.answer(request),
        Command::Verify(request) => session.answer(request),
        Command::Record(request) => session.answer(request),
        Command::Land(request) => session.answer(request),
        Command::Clean(request) => session.answer(request),
        Command::Check(args) => args.run(session),
        Command::Scope(request) => session.answer(request),
        Command::Rebase(request) => session.answer(request),
        Command::Decide(request) => session.answer(request),
        Command::Status(request) => session.status(request, format),
        Command::Reviewing(command) => command.run(session),
        Command::Log(request) => session.answer(request),
        Command::Plan(request) => session.answer(request),
        Command::Next(request) => session.answer(request),
        Command::Running(command) => command.run(session),
        Command::Transfer(request) => session.answer(request),
        Command::Comment(request) => session.answer(request),
        Command::Contract(request) => session.answer(request),
        Command::Uat(request) => session.answer(request),
        Command::Upkeep(command) => command.run(session),
        Command::Agents(command) => command.run(session),
        Command::Manual(command) => command.run(session),
    }
}
