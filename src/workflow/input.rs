//! Reads the files and checks the arguments that several verbs take.

use std::{fs::File, path::Path};

use super::context::Context;
use crate::{
    Code, Error, Result,
    error::IoContext,
    formats::{commands::command_for, encoding},
    model::{
        goal::Goal,
        limits::{self, Limit},
        scope::Scope,
    },
    os::disk,
};

/// Reads a file that the caller has named.
pub fn read(context: &Context, path: &Path, limit: Limit) -> Result<Vec<u8>> {
    let file = File::open(context.dir.join(path)).with_path(path);
    match file.and_then(|file| disk::read_open_file(file, path, limit)) {
        // The fault is in the request, not in the machine.
        Err(error) if error.code() == Code::Io => {
            let hint = format!(
                "Name a file that can be read. A relative path starts from {}.",
                context.dir.display()
            );
            Err(error.with_code(Code::BadInput).with_hint(hint))
        }
        other => other,
    }
}

pub fn read_text(context: &Context, path: &Path, limit: Limit) -> Result<String> {
    encoding::decode(&read(context, path, limit)?).map_err(|error| error.about(path.display()))
}

pub fn read_brief(context: &Context, path: &Path) -> Result<String> {
    non_blank(Some(read_text(context, path, limits::BRIEF)?)).ok_or_else(|| {
        Error::new(
            Code::BadInput,
            format!("{}: the brief is empty", path.display()),
            "Say in it what the worker is to do.",
        )
    })
}

/// The entries in the scope file, if one is named, followed by `more`.
pub fn scope_entries(context: &Context, file: Option<&Path>, more: &[String]) -> Result<Vec<String>> {
    let mut entries = Vec::new();
    if let Some(file) = file {
        let text = read_text(context, file, limits::SCOPE_FILE)?;
        entries = Scope::entries_from_json(&text).map_err(|error| error.about(file.display()))?;
    }
    entries.extend_from_slice(more);
    Ok(entries)
}

/// Refuses a scope that a caller passes and that is not the goal's own.
pub fn require_same_scope(goal: &Goal, entries: &[String]) -> Result<()> {
    if (entries.is_empty() && goal.spec.report_only) || Scope::new(entries)? == goal.spec.paths {
        return Ok(());
    }
    let hint = format!(
        "Leave it out, or amend the scope with `{}`.",
        command_for(goal, "scope --add PATH --reason TEXT")
    );
    Err(Error::new(Code::Tampered, format!("the scope given is not the one pinned for {}", goal.id), hint))
}

/// Blank text counts as none.
pub fn non_blank(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}

/// The `--reason` of a change that needs one. `what` names the change.
pub fn require_reason(text: Option<String>, what: &str) -> Result<String> {
    non_blank(text).ok_or_else(|| {
        Error::usage(format!("{what} needs a reason"), "Pass --reason TEXT. It goes on the record.")
    })
}
