//! Checks that the installed git is new enough.

use bstr::ByteSlice;

use super::{logged_output, not_installed};
use crate::{Code, Error, Result, os::process};

/// The major and minor version of the oldest git that the tests run against.
const OLDEST_SUPPORTED: (u32, u32) = (2, 39);

/// Fails if git is missing or too old. A git whose version we cannot parse is accepted.
pub fn check_version() -> Result<()> {
    let output = logged_output(process::command("git").arg("version")).map_err(not_installed)?;
    let version_line = output.stdout.trim().to_str_lossy();
    if parse_version(&version_line).is_none_or(|version| version >= OLDEST_SUPPORTED) {
        return Ok(());
    }
    let (major, minor) = OLDEST_SUPPORTED;
    Err(Error::new(
        Code::GitTooOld,
        format!("{version_line} is older than {major}.{minor}"),
        format!("Install git {major}.{minor} or later."),
    ))
}

/// The major and minor version in a line such as `git version 2.39.5 (Apple Git-154)`.
fn parse_version(line: &str) -> Option<(u32, u32)> {
    let mut numbers = line.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    Some((numbers.next()?, numbers.next()?))
}
