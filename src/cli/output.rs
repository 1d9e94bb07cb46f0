//! Prints outcomes on stdout, and errors on both streams.

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use serde::Serialize;

use super::format::{FormatFlag, OutputFormat};
use crate::{
    Error, Result,
    error::IoContext,
    model::text::{is_invisible, one_line},
    render::{self, Render, Text, ci::github},
};

/// A GitHub Actions runner reads our output, and obeys anything in it that looks like a workflow
/// command. This says how the output must allow for that.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ActionsMode {
    /// No runner is reading.
    Off,
    /// A runner is reading, so text that looks like a workflow command is escaped.
    Escape,
    /// `--format github`: text is escaped, and errors and warnings become annotations.
    Annotate,
}

/// Stdout and stderr, with the format to use on them.
pub struct Output {
    /// The format that `--format` asked for, if it was passed.
    pub requested: Option<OutputFormat>,
    /// The format in effect.
    pub format: OutputFormat,
    pub actions: ActionsMode,
}

impl Output {
    pub fn new(flag: Option<FormatFlag>) -> Self {
        let requested = flag.map(OutputFormat::from);
        let default = if io::stdout().is_terminal() { OutputFormat::Text } else { OutputFormat::Json };
        let actions = if flag == Some(FormatFlag::Github) {
            ActionsMode::Annotate
        } else if std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true") {
            ActionsMode::Escape
        } else {
            ActionsMode::Off
        };
        Self { requested, format: requested.unwrap_or(default), actions }
    }

    /// Whether the user passed `--format json`, as opposed to getting JSON because stdout is a pipe.
    pub fn json_was_requested(&self) -> bool {
        self.requested == Some(OutputFormat::Json)
    }

    /// Prints an outcome in the format in effect.
    pub fn print(&self, outcome: &(impl Serialize + Render)) -> Result<ExitCode> {
        match self.format {
            OutputFormat::Json => print_json(outcome),
            OutputFormat::Text => self.print_text(outcome),
        }
    }

    /// Prints an outcome as text, whatever the format in effect.
    pub fn print_text(&self, outcome: &impl Render) -> Result<ExitCode> {
        let text = self.escape_for_actions(Text::of(outcome));
        ignore_closed_pipe(anstream::stdout().lock().write_all(text.as_bytes()))
    }

    /// Prints an error, and returns its exit status.
    pub fn print_error(&self, error: &Error) -> ExitCode {
        let text = self.escape_for_actions(render::error_text(error));
        let _ = anstream::stderr().write_all(text.as_bytes());
        self.print_error_on_stdout(error);
        error.code().exit().into()
    }

    /// Prints why the arguments were rejected. Clap also reports `--help` and `--version` as errors.
    pub fn print_clap_error(&self, clap_error: &clap::Error) -> ExitCode {
        if !clap_error.use_stderr() {
            let _ = clap_error.print();
            return ExitCode::SUCCESS;
        }
        // Clap quotes the argument that it rejects, and that argument may hold control characters.
        let message = clap_error.render().to_string();
        let escaped = message.lines().map(|line| format!("{}\n", render::escape_invisible(line))).collect();
        let _ = io::stderr().write_all(self.escape_for_actions(escaped).as_bytes());

        let cause = message
            .strip_prefix("error: ")
            .and_then(|rest| rest.split("\n\n").next())
            .unwrap_or("no command is named");
        let error = Error::usage(one_line(cause), "Pass --help to see what the command takes.");
        self.print_error_on_stdout(&error);
        error.code().exit().into()
    }

    /// Keeps a runner from taking part of `text`, such as a file name, for a workflow command.
    pub fn escape_for_actions(&self, text: String) -> String {
        match self.actions {
            ActionsMode::Off => text,
            ActionsMode::Escape | ActionsMode::Annotate => github::escape_commands(&text),
        }
    }

    /// If a program is reading stdout, repeats the error there in the form that it understands.
    fn print_error_on_stdout(&self, error: &Error) {
        if self.actions == ActionsMode::Annotate {
            let _ = print_bytes(github::error_annotations(error).as_bytes());
        } else if self.format == OutputFormat::Json {
            let _ = print_json(&error.to_json());
        }
    }
}

/// Prints `bytes` on stdout with no escaping.
pub fn print_bytes(bytes: &[u8]) -> Result<ExitCode> {
    let mut stdout = io::stdout().lock();
    ignore_closed_pipe(stdout.write_all(bytes).and_then(|()| stdout.flush()))
}

/// Prints one line of JSON. A terminal or a runner may be reading it, so this also escapes the
/// invisible characters and the command marker that JSON itself would leave alone.
fn print_json(value: &impl Serialize) -> Result<ExitCode> {
    let json = serde_json::to_string(value).with_path("the result")?;
    let mut line = json.replace(github::LEGACY_COMMAND_MARKER, r"##\u005b");
    if line.contains(is_invisible) {
        let escape = |c: char| if is_invisible(c) { format!("\\u{:04x}", c as u32) } else { c.to_string() };
        line = line.chars().map(escape).collect();
    }
    line.push('\n');
    print_bytes(line.as_bytes())
}

/// Turns the result of writing to stdout into the command's result. A reader such as `head` closes
/// the pipe when it has seen enough, which is not a failure.
pub fn ignore_closed_pipe(written: io::Result<()>) -> Result<ExitCode> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).with_path("standard output"),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// Prints an error and leaves stdout alone, for the commands whose stdout carries a protocol.
pub fn print_error_on_stderr(error: &Error) {
    let _ = anstream::stderr().write_all(render::error_text(error).as_bytes());
}
