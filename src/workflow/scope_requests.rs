//! Turns the `Needs scope:` lines of a worker's report into the reason for which its goal is paused.

use std::path::Path;

use crate::{
    formats::{
        commands::{self, command_for},
        report,
    },
    model::{
        event::Halt,
        goal::Goal,
        path::RepoPath,
        scope::Scope,
        text::{joined, one_line, shortened},
    },
};

/// The journal keeps the request for good, and a person has to read it.
const MOST_PATHS: usize = 50;
const LONGEST_REASON: usize = 2_000;

/// Why the goal has to wait, if `report` asks for a path that the scope lacks. `workspace` is where the
/// worker ran, since it may have named a file by its full path.
pub fn unmet_request(goal: &Goal, workspace: &Path, report: &str) -> Option<Halt> {
    let mut entries = Vec::new();
    let mut texts = Vec::new();
    for request in report::scope_requests(report) {
        // No command can grant a request with no path, or with a bad one, but a person should still see it.
        let mut is_unmet = request.paths.is_empty();
        let mut text = request.text.replace(&format!("{}/", workspace.display()), "");
        for path in &request.paths {
            let relative = Path::new(path).strip_prefix(workspace).ok().and_then(Path::to_str);
            match Scope::normalise(relative.unwrap_or(path)) {
                Ok(entry) if goal.spec.paths.contains(&RepoPath::new(&entry)) => continue,
                Ok(entry) if !entry.starts_with('!') && !entries.contains(&entry) => entries.push(entry),
                Ok(_) => {}
                Err(_) => text += " (which no scope can hold)",
            }
            is_unmet = true;
        }
        if is_unmet {
            texts.push(text);
        }
    }
    if texts.is_empty() {
        return None;
    }
    entries.truncate(if goal.spec.report_only { 0 } else { MOST_PATHS });
    let reason =
        format!("the worker needs scope: {}", shortened(&one_line(&joined(texts, "; ")), LONGEST_REASON));
    let next = (!entries.is_empty()).then(|| command_for(goal, &commands::grant_scope(&entries)));
    Some(Halt { reason, next, needs_scope: entries, ..Halt::default() })
}
