//! Answers on stdout, and failures on both streams.

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use serde::Serialize;

use super::ci::AnyFormat;
use crate::{
    Error, Result,
    error::IoContext,
    model::text::is_invisible,
    render::{self, Render, Text, ci::github},
};

/// The form of a result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Text,
}

/// Whether a GitHub Actions runner reads our output, and obeys what looks like a command in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Runner {
    Absent,
    /// It reads, and is told nothing.
    Listening,
    /// It is told of refusals and warnings, as annotations.
    Addressed,
}

pub struct Output {
    /// What `--format` said.
    pub chosen: Option<Format>,
    pub format: Format,
    pub runner: Runner,
}

impl Output {
    pub fn new(chosen: Option<Format>) -> Self {
        let in_actions = std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true");
        Self {
            chosen,
            runner: if in_actions { Runner::Listening } else { Runner::Absent },
            format: chosen.unwrap_or(if io::stdout().is_terminal() { Format::Text } else { Format::Json }),
        }
    }

    /// The output for a `--format`. Whatever goes beside a CI format is text.
    pub fn asked(format: Option<AnyFormat>) -> Self {
        match format {
            None => Self::new(None),
            Some(AnyFormat::Json) => Self::new(Some(Format::Json)),
            Some(AnyFormat::Github) => Self { runner: Runner::Addressed, ..Self::new(Some(Format::Text)) },
            Some(AnyFormat::Text | AnyFormat::Markdown | AnyFormat::Junit) => Self::new(Some(Format::Text)),
        }
    }

    /// The output that arguments which could not be parsed seem to ask for.
    pub fn guessed() -> Self {
        let words: Vec<_> = std::env::args_os()
            .flat_map(|word| word.to_string_lossy().splitn(2, '=').map(str::to_owned).collect::<Vec<_>>())
            .collect();
        let named = words.windows(2).find(|pair| pair[0] == "--format");
        Self::asked(named.and_then(|pair| clap::ValueEnum::from_str(&pair[1], false).ok()))
    }

    pub fn outcome(&self, outcome: &(impl Serialize + Render)) -> Result<ExitCode> {
        match self.format {
            Format::Json => self.document(json_line(outcome)?.as_bytes()),
            Format::Text => {
                finished(anstream::stdout().lock().write_all(self.safe(Text::of(outcome)).as_bytes()))
            }
        }
    }

    /// Prints bytes as they are.
    pub fn document(&self, bytes: &[u8]) -> Result<ExitCode> {
        let mut stdout = io::stdout().lock();
        finished(stdout.write_all(bytes).and_then(|()| stdout.flush()))
    }

    pub fn failure(&self, error: &Error) -> ExitCode {
        let _ = anstream::stderr().write_all(self.safe(render::error(error)).as_bytes());
        self.conclude(error)
    }

    /// Prints the help that was asked for, or why the arguments make no sense.
    pub fn usage(&self, error: &clap::Error) -> ExitCode {
        if !error.use_stderr() {
            let _ = error.print();
            return ExitCode::SUCCESS;
        }
        // Clap quotes the argument that it refuses, so its text is not all its own.
        let said = error.render().to_string();
        let shown = said.lines().map(|line| format!("{}\n", render::visible(line))).collect();
        let _ = io::stderr().write_all(self.safe(shown).as_bytes());
        let cause = said
            .strip_prefix("error: ")
            .and_then(|rest| rest.split("\n\n").next())
            .unwrap_or("no command is named");
        self.conclude(&Error::usage(
            crate::model::text::one_line(cause),
            "Pass --help to see what the command takes.",
        ))
    }

    /// Text in which a file's name cannot pass for a workflow command.
    fn safe(&self, text: String) -> String {
        if self.runner == Runner::Absent { text } else { github::inert(&text) }
    }

    /// Tells the program that reads stdout of a failure, and gives the exit status.
    fn conclude(&self, error: &Error) -> ExitCode {
        if self.runner == Runner::Addressed {
            let _ = self.document(github::refusal(error).as_bytes());
        } else if self.format == Format::Json {
            let _ = json_line(&error.to_json()).and_then(|line| self.document(line.as_bytes()));
        }
        error.code().exit().into()
    }
}

/// JSON escapes only some control characters by itself, and a terminal or a runner may still be reading.
fn json_line(value: &impl Serialize) -> Result<String> {
    let line = serde_json::to_string(value).with_path("the result")?.replace(github::OLD_MARK, r"##\u005b");
    let escape = |c: char| if is_invisible(c) { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    Ok(if line.contains(is_invisible) { line.chars().map(escape).collect() } else { line } + "\n")
}

/// A reader that has seen enough and closed the pipe is no failure.
pub fn finished(written: io::Result<()>) -> Result<ExitCode> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).with_path("standard output"),
        _ => Ok(ExitCode::SUCCESS),
    }
}
