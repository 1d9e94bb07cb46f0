//! Long text on a terminal, paged as git pages its own.

use std::{
    env,
    ffi::OsStr,
    io::{self, Write},
    process::{ExitCode, ExitStatus, Stdio},
    sync::Arc,
};

use anstream::{AutoStream, ColorChoice, adapter::strip_str};
use signal_hook::consts::{SIGINT, SIGQUIT};

use crate::{Result, cli::output::finished, ops::Context, os::process};

/// What git tells `less` and `lv` unless the user has: pass colour on, and do not page one screen.
const DEFAULTS: [(&str, &str); 2] = [("LESS", "FRX"), ("LV", "-c")];

/// Shows the pieces that `text` gives. If the pager cannot be run, they go to the terminal.
pub fn show<T: IntoIterator<Item = String>>(context: &Context, text: impl Fn() -> T) -> Result<ExitCode> {
    if let Some(pager) = context.pager() {
        // 126 and 127 are the shell's words for a command that it could not start.
        if page(&pager, text()).is_ok_and(|status| !matches!(status.code(), Some(126 | 127))) {
            return Ok(ExitCode::SUCCESS);
        }
        context.progress().warn(&format!("git's pager `{}` could not be run", pager.display()));
    }
    finished(write(io::stdout().lock(), text()))
}

fn page(pager: &OsStr, text: impl IntoIterator<Item = String>) -> io::Result<ExitStatus> {
    let unset = DEFAULTS.into_iter().filter(|(name, _)| env::var_os(name).is_none());
    let mut child = process::command("sh").arg("-c").arg(pager).envs(unset).stdin(Stdio::piped()).spawn()?;
    // Ctrl-C is the pager's. If it ended us, the shell and the pager would fight for the terminal.
    for signal in [SIGINT, SIGQUIT] {
        let _ = signal_hook::flag::register(signal, Arc::default());
    }
    if let Some(input) = child.stdin.take() {
        // This fails when the reader quits before the end, which is no failure.
        let _ = write(input, text);
    }
    child.wait()
}

/// Colour depends on the terminal behind the pager, and on `NO_COLOR`.
fn write(mut out: impl Write, text: impl IntoIterator<Item = String>) -> io::Result<()> {
    let plain = AutoStream::choice(&io::stdout()) == ColorChoice::Never;
    for piece in text {
        let piece = if plain { strip_str(&piece).to_string() } else { piece };
        out.write_all(piece.as_bytes())?;
    }
    out.flush()
}
