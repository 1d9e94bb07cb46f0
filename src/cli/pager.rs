//! Shows long text in the pager that git would use.

use std::{
    env,
    ffi::OsStr,
    io::{self, Write},
    process::{ExitCode, ExitStatus, Stdio},
    sync::Arc,
};

use anstream::{AutoStream, ColorChoice, adapter::strip_str};
use signal_hook::consts::{SIGINT, SIGQUIT};

use super::output::ignore_closed_pipe;
use crate::{Result, ops::Context, os::process};

/// Git sets these variables unless the user has. They tell `less` and `lv` to pass colour through,
/// and not to page text that fits on one screen.
const DEFAULT_VARIABLES: [(&str, &str); 2] = [("LESS", "FRX"), ("LV", "-c")];

/// Pages the pieces of text that `render` returns. If the pager cannot be run, this calls `render`
/// again and writes to the terminal.
pub fn show<T: IntoIterator<Item = String>>(context: &Context, render: impl Fn() -> T) -> Result<ExitCode> {
    if let Some(pager) = context.pager() {
        // The shell exits with 126 or 127 when it cannot start a command.
        if run_pager(&pager, render()).is_ok_and(|status| !matches!(status.code(), Some(126 | 127))) {
            return Ok(ExitCode::SUCCESS);
        }
        context.progress().warn(&format!("git's pager `{}` could not be run", pager.display()));
    }
    ignore_closed_pipe(write_pieces(io::stdout().lock(), render()))
}

fn run_pager(pager: &OsStr, pieces: impl IntoIterator<Item = String>) -> io::Result<ExitStatus> {
    let defaults = DEFAULT_VARIABLES.into_iter().filter(|(name, _)| env::var_os(name).is_none());
    let mut child =
        process::command("sh").arg("-c").arg(pager).envs(defaults).stdin(Stdio::piped()).spawn()?;
    // Leave Ctrl-C to the pager. If it ended this process, the shell and the pager would both try
    // to use the terminal.
    for signal in [SIGINT, SIGQUIT] {
        let _ = signal_hook::flag::register(signal, Arc::default());
    }
    if let Some(stdin) = child.stdin.take() {
        // The write fails if the user quits the pager before the end, which is fine.
        let _ = write_pieces(stdin, pieces);
    }
    child.wait()
}

/// Keeps colour only if the terminal behind the pager supports it and `NO_COLOR` is not set.
fn write_pieces(mut out: impl Write, pieces: impl IntoIterator<Item = String>) -> io::Result<()> {
    let strip_colour = AutoStream::choice(&io::stdout()) == ColorChoice::Never;
    for piece in pieces {
        let piece = if strip_colour { strip_str(&piece).to_string() } else { piece };
        out.write_all(piece.as_bytes())?;
    }
    out.flush()
}
