//! Checks that bubblewrap works on this machine, and uses it for mounts that confine nothing.

use std::{ffi::OsString, fmt::Display, path::Path};

use super::Cover;
use crate::{
    Code, Error, Result,
    model::text::one_line,
    os::process::{self, BUBBLEWRAP},
};

const PROGRAM: &str = "bwrap";
const DO_NOTHING: [&str; 3] = ["sh", "-c", ":"];

/// Fails unless bubblewrap can confine a command on this machine.
pub fn require_bubblewrap() -> Result<()> {
    let options = BUBBLEWRAP.split(' ').skip(1);
    let output = process::command(PROGRAM)
        .args(options)
        .args(DO_NOTHING)
        .output()
        .map_err(|error| unavailable(format!("{PROGRAM} cannot be run: {error}")))?;
    if !output.status.success() {
        return Err(unavailable(one_line(&String::from_utf8_lossy(&output.stderr))));
    }
    Ok(())
}

/// The error for a machine on which a command cannot be confined.
pub fn unavailable(cause: impl Display) -> Error {
    let hint = "Confinement needs Linux, bubblewrap (`apt install bubblewrap`, `dnf install bubblewrap`) and the \
                right to make user namespaces. `work-package doctor` gives the remedy. To run the command \
                unconfined, pass --no-sandbox.";
    Error::new(Code::NoSandbox, format!("the command cannot be confined: {cause}"), hint)
}

/// Returns a wrapper: a program and its arguments, to put before a command. This wrapper mounts the
/// `covers` and makes one directory read-only. It does not confine the command in any other way.
pub fn mount_only_wrapper(covers: &[Cover], read_only: Option<&Path>) -> Vec<OsString> {
    let mut wrapper: Vec<_> = [PROGRAM, "--dev-bind", "/", "/"].map(OsString::from).into();
    for Cover { dir, view, holes } in covers {
        wrapper.extend(["--ro-bind".into(), view.into(), dir.into()]);
        for hole in holes {
            wrapper.extend(["--bind".into(), hole.into(), hole.into()]);
        }
    }
    if let Some(dir) = read_only {
        wrapper.extend(["--ro-bind".into(), dir.into(), dir.into()]);
    }
    wrapper.push("--".into());
    wrapper
}

/// Whether `wrapper` can start a command on this machine.
pub fn wrapper_works(wrapper: &[OsString]) -> bool {
    let output = process::command(&wrapper[0]).args(&wrapper[1..]).args(DO_NOTHING).output();
    output.is_ok_and(|output| output.status.success())
}
