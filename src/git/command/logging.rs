//! Logs each git process when it ends. All code that starts git goes through this module.
//!
//! People paste logs into bug reports. So an event never has git's input, output or environment,
//! and its arguments are cleared of what could be a credential.

use std::{
    ffi::OsStr,
    io,
    path::Path,
    process::{Command, ExitStatus, Output},
    time::Instant,
};

/// Runs `git` as [`Command::output`] does, and logs it.
pub fn logged_output(git: &mut Command) -> io::Result<Output> {
    let started = Instant::now();
    let output = git.output();
    log_exit(git, output.as_ref().map(|output| output.status), started);
    output
}

/// Logs how `git` ended, or the error that kept it from running.
pub(super) fn log_exit(git: &Command, status: Result<ExitStatus, &io::Error>, started: Instant) {
    tracing::debug!(
        target: "work_package::git",
        args = %printable_arguments(git.get_args()),
        dir = %git.get_current_dir().unwrap_or(Path::new(".")).display(),
        status = %describe_status(status),
        ms = started.elapsed().as_millis(),
        "ran git"
    );
}

fn describe_status(status: Result<ExitStatus, &io::Error>) -> String {
    match status {
        Ok(status) => match status.code() {
            Some(code) => code.to_string(),
            // This names the signal that killed git.
            None => status.to_string(),
        },
        Err(error) => error.to_string(),
    }
}

/// Joins the arguments into one line, without the `-c` settings. A setting's value could be a
/// credential, and so could its key, as in `url.<URL>.insteadOf`.
fn printable_arguments<'a>(mut args: impl Iterator<Item = &'a OsStr>) -> String {
    let mut words = Vec::new();
    while let Some(arg) = args.next() {
        if arg == "-c" {
            args.next();
            continue;
        }
        let word = hide_credentials(&arg.to_string_lossy());
        if word.is_empty() || word.contains(|c: char| c.is_whitespace() || c.is_control()) {
            words.push(format!("{word:?}"));
        } else {
            words.push(word);
        }
    }
    words.join(" ")
}

/// Replaces the user part and the query of a URL with `***`. Where in doubt, it hides too much.
fn hide_credentials(arg: &str) -> String {
    let Some((scheme, rest)) = arg.split_once("://") else {
        // Git also accepts `user@host:path`.
        return match arg.rsplit_once('@') {
            Some((_, location)) if location.contains(':') => format!("***@{location}"),
            _ => arg.to_owned(),
        };
    };
    // A password may contain any character, so the user part runs to the last `@`.
    let (user, location) = rest.rsplit_once('@').unwrap_or(("", rest));
    if user.contains('?') {
        // The `@` may be inside the query, and then what follows it is secret too.
        return format!("{scheme}://***");
    }
    let user = if user.is_empty() { "" } else { "***@" };
    match location.split_once('?') {
        Some((location, _query)) => format!("{scheme}://{user}{location}?***"),
        None => format!("{scheme}://{user}{location}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(args: &[&str]) -> String {
        printable_arguments(args.iter().map(OsStr::new))
    }

    #[test]
    fn settings_are_left_out() {
        assert_eq!(printed(&["-c", "http.extraHeader=Authorization: x", "fetch", "-q"]), "fetch -q");
    }

    #[test]
    fn the_user_part_of_a_url_is_hidden() {
        assert_eq!(printed(&["https://me:p@s/s@example.com/a.git"]), "https://***@example.com/a.git");
        assert_eq!(printed(&["token@example.com:a.git"]), "***@example.com:a.git");
    }

    #[test]
    fn the_query_of_a_url_is_hidden() {
        assert_eq!(printed(&["https://example.com/a?token=x"]), "https://example.com/a?***");
        assert_eq!(printed(&["https://example.com/a?me=a@b&token=x"]), "https://***");
    }

    #[test]
    fn other_arguments_stay_readable_on_one_line() {
        assert_eq!(printed(&["add", "/a@b/c", "two\nlines", ""]), r#"add /a@b/c "two\nlines" """#);
    }
}
