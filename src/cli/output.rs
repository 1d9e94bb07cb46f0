//! Answers on stdout, and failures on both streams.

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use serde::Serialize;

use crate::{
    Error, Result,
    error::At,
    model::text::is_invisible,
    render::{self, Render, Text},
};

/// The form of a result.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// One line of JSON
    Json,
    /// Text for people
    Text,
}

pub struct Output {
    /// What `--format` said.
    pub chosen: Option<Format>,
    pub format: Format,
}

impl Output {
    pub fn new(chosen: Option<Format>) -> Self {
        Self {
            chosen,
            format: chosen.unwrap_or(if io::stdout().is_terminal() { Format::Text } else { Format::Json }),
        }
    }

    /// The output that arguments which could not be parsed seem to ask for.
    pub fn guessed() -> Self {
        let words: Vec<_> = std::env::args_os()
            .flat_map(|word| word.to_string_lossy().splitn(2, '=').map(str::to_owned).collect::<Vec<_>>())
            .collect();
        let named = words.windows(2).find(|pair| pair[0] == "--format");
        Self::new(named.and_then(|pair| clap::ValueEnum::from_str(&pair[1], false).ok()))
    }

    pub fn outcome(&self, outcome: &(impl Serialize + Render)) -> Result<ExitCode> {
        match self.format {
            Format::Json => self.document(json_line(outcome)?.as_bytes()),
            Format::Text => finished(anstream::stdout().lock().write_all(Text::of(outcome).as_bytes())),
        }
    }

    /// Prints bytes as they are.
    pub fn document(&self, bytes: &[u8]) -> Result<ExitCode> {
        let mut stdout = io::stdout().lock();
        finished(stdout.write_all(bytes).and_then(|()| stdout.flush()))
    }

    pub fn failure(&self, error: &Error) -> ExitCode {
        let _ = anstream::stderr().write_all(render::error(error).as_bytes());
        self.failure_as_json(error)
    }

    /// Prints the help that was asked for, or why the arguments make no sense.
    pub fn usage(&self, error: &clap::Error) -> ExitCode {
        if !error.use_stderr() {
            let _ = error.print();
            return ExitCode::SUCCESS;
        }
        // Clap quotes the argument that it refuses, so its text is not all its own.
        let said = error.render().to_string();
        let _ = said.lines().try_for_each(|line| writeln!(io::stderr(), "{}", render::visible(line)));
        let cause = said
            .strip_prefix("error: ")
            .and_then(|rest| rest.split("\n\n").next())
            .unwrap_or("no command is named");
        self.failure_as_json(&Error::usage(
            crate::model::text::one_line(cause),
            "Pass --help to see what the command takes.",
        ))
    }

    fn failure_as_json(&self, error: &Error) -> ExitCode {
        if self.format == Format::Json {
            let _ = json_line(&error.to_json()).and_then(|line| self.document(line.as_bytes()));
        }
        error.code().exit().into()
    }
}

/// JSON escapes only some control characters by itself, and a terminal may still be reading.
fn json_line(value: &impl Serialize) -> Result<String> {
    let line = serde_json::to_string(value).at("the result")?;
    let escape = |c: char| if is_invisible(c) { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    Ok(if line.contains(is_invisible) { line.chars().map(escape).collect() } else { line } + "\n")
}

/// A reader that has seen enough and closed the pipe is no failure.
pub fn finished(written: io::Result<()>) -> Result<ExitCode> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).at("standard output"),
        _ => Ok(ExitCode::SUCCESS),
    }
}
