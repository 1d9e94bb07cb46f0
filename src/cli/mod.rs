//! The command line: arguments, streams and exit codes. All decisions are made in the library.
//!
//! Each module uses only those on the lines below its own:
//!
//! - `commands` runs the command that was parsed.
//! - `app` and `help` hold what the commands share.
//! - `args`, `environment`, `narrator`, `pager` and `signals` each deal with one part of the outside world.
//! - `output` writes results and errors.
//! - `format` and `value_enums` define the values of flags.

mod app;
mod args;
mod commands;
mod environment;
mod format;
mod help;
mod narrator;
mod output;
mod pager;
mod signals;
mod value_enums;

use std::process::ExitCode;

use clap::{Parser, error::ErrorKind};

use self::{app::App, args::Command, format::FormatFlag, output::Output};

pub use self::args::Cli;

/// Runs the program with the process's arguments.
pub fn main() -> ExitCode {
    let cli = match parse_arguments() {
        Ok(cli) => cli,
        Err(error) => {
            let output = Output::new(FormatFlag::guess_from_raw_arguments());
            return output.print_clap_error(&with_full_help(error));
        }
    };
    let app = App::new(cli.directory, cli.format);
    commands::run(&app, cli.command, cli.format).unwrap_or_else(|error| app.output.print_error(&error))
}

fn parse_arguments() -> Result<Cli, clap::Error> {
    // Hosts run the hook before every edit, and building the parser would take a fifth of its time.
    if std::env::args_os().skip(1).eq(["hook"]) {
        return Ok(Cli { directory: None, format: None, command: Command::Hook });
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
