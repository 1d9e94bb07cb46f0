//! The command line: arguments, streams and exit codes. All decisions are made in the library.
//!
//! Each module uses only those on the lines below its own:
//!
//! - `commands` runs the command that was parsed.
//! - `app`, `help` and `logging` hold what the commands share.
//! - `args`, `environment`, `goal_lines`, `narrator`, `pager` and `signals` each deal with one part of the outside world.
//! - `output` writes results and errors, and `timing` measures phases.
//! - `format` and `value_enums` define the values of flags.

mod app;
mod args;
mod commands;
mod environment;
mod format;
mod goal_lines;
mod help;
mod logging;
mod narrator;
mod output;
mod pager;
mod signals;
mod timing;
mod value_enums;

use std::{process::ExitCode, time::Instant};

use clap::{Parser, error::ErrorKind};

use self::{app::App, args::Command, format::FormatFlag, output::Output};
use crate::Result;

pub use self::args::Cli;

/// Runs the program with the process's arguments.
pub fn main() -> ExitCode {
    let started = Instant::now();
    let cli = match parse_arguments() {
        Ok(cli) => cli,
        Err(error) => {
            let output = Output::new(FormatFlag::guess_from_raw_arguments());
            return output.print_clap_error(&with_full_help(error));
        }
    };
    let app = App::new(cli.directory.clone(), cli.format);
    let status = match start_logging(&cli, &app, started) {
        Ok(()) => commands::run(&app, cli.command, cli.format)
            .unwrap_or_else(|error| app.output.print_error(&error)),
        // The server's stdout is for the protocol alone.
        Err(error) if matches!(cli.command, Command::Mcp { .. }) => {
            output::print_error_on_stderr(&error);
            error.code().exit().into()
        }
        Err(error) => app.output.print_error(&error),
    };
    timing::log_whole_command(started);
    status
}

fn start_logging(cli: &Cli, app: &App, started: Instant) -> Result<()> {
    let filter = match logging::filter_from_environment() {
        // A hook that fails denies the edit, and a mistyped filter must not block an agent's work.
        Err(_) if matches!(cli.command, Command::Hook) => None,
        filter => filter?,
    };
    logging::install(app.narrator.clone(), started, cli.verbose, filter);
    Ok(())
}

fn parse_arguments() -> Result<Cli, clap::Error> {
    // Hosts run the hook before every edit, and building the parser would take a fifth of its time.
    if std::env::args_os().skip(1).eq(["hook"]) {
        return Ok(Cli { directory: None, format: None, verbose: false, command: Command::Hook });
    }
    crate::os::platform::limit_malloc_arenas();
    Cli::try_parse()
}

/// The groups and examples of the help text take time to build, so the first parse goes without them.
/// If the user asked for help, this parses the arguments again with them.
fn with_full_help(error: clap::Error) -> clap::Error {
    match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            help::command_with_full_help().try_get_matches().err().unwrap_or(error)
        }
        _ => error,
    }
}
