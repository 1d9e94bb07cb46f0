//! `uat`: records what the user found in acceptance testing, and writes a plan for the deferred items.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Context, Operation, Who};
use crate::{
    Code, Error, Result,
    error::IoContext,
    model::{
        run::{Disposition, RunEvent, RunState, UatItem},
        scope::Scope,
        text::some_of,
    },
    os::disk::SyncBatch,
    workflow::{input::non_blank, transaction, who},
};

/// Show or record what the user found when trying the result
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Uat {
    /// Add an item that keeps the run incomplete until it is resolved; may be repeated
    #[arg(long, value_name = "TEXT")]
    pub fix_now: Vec<String>,
    /// Add an item for a follow-up plan, or defer the item with this id; may be repeated
    #[arg(long, visible_alias = "deferred", value_name = "TEXT|ID")]
    pub defer: Vec<String>,
    /// Mark an item as dealt with; may be repeated
    #[arg(long, value_name = "ID")]
    pub resolve: Vec<String>,
    /// An entry of the scope that these items' goals will have; may be repeated
    #[arg(long = "path", value_name = "PATH")]
    pub paths: Vec<String>,
    /// How an item was resolved, or why it is deferred
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    /// Write a plan of the deferred items to a new file [default: followup.json in the run's directory]
    #[arg(long, value_name = "FILE", num_args = 0..=1)]
    pub followup: Option<Option<PathBuf>>,
    /// The run.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// A run's acceptance items.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Acceptance {
    /// Every item, whether it is open, deferred or resolved.
    pub items: Vec<UatItem>,
    /// The follow-up plan, if one was written.
    pub followup_path: Option<PathBuf>,
}

impl Operation for Uat {
    type Outcome = Acceptance;

    fn run(self, context: &Context) -> Result<Acceptance> {
        let run = context.store().open(&self.who.run_id(context)?)?;
        let changes_items = !self.fix_now.is_empty() || !self.defer.is_empty() || !self.resolve.is_empty();
        let state = if changes_items {
            transaction::on_run(context, &self.who, |state| events_to_record(&self, state))?
        } else {
            run.state()?
        };

        let followup_path = match &self.followup {
            None => None,
            Some(None) => Some(run.dir.join("followup.json")),
            Some(Some(file)) => Some(context.dir.join(file)),
        };
        if let Some(path) = &followup_path {
            who::require_unconfined(context)?;
            write_new_file(path, &followup_plan(context, &state)?)?;
        }
        Ok(Acceptance { items: state.uat, followup_path })
    }
}

/// One event for each item that the request adds or changes.
fn events_to_record(request: &Uat, state: &RunState) -> Result<Vec<RunEvent>> {
    let paths =
        if request.paths.is_empty() { Vec::new() } else { Scope::new(&request.paths)?.entries().to_vec() };
    // Each event is applied to a copy of the state, so that the next new item gets the next id.
    let mut state = state.clone();
    let mut events = Vec::new();
    for (arguments, disposition) in [
        (&request.fix_now, Disposition::FixNow),
        (&request.defer, Disposition::Deferred),
        (&request.resolve, Disposition::Resolved),
    ] {
        for id_or_text in arguments {
            let mut item = find_or_create_item(&state, id_or_text, disposition)?;
            if !paths.is_empty() {
                item.paths = paths.clone();
            }
            if !state.uat.contains(&item) {
                let event = RunEvent::Uat { item, reason: non_blank(request.reason.clone()) };
                state.apply(&event);
                events.push(event);
            }
        }
    }
    Ok(events)
}

/// Returns the item with this id or text, or else a new item, in either case with the given `disposition`.
/// Items are matched by text so that repeating a command adds nothing.
fn find_or_create_item(state: &RunState, id_or_text: &str, disposition: Disposition) -> Result<UatItem> {
    let trimmed = id_or_text.trim();
    let existing =
        state.uat.iter().find(|item| item.id.eq_ignore_ascii_case(trimmed) || item.text == id_or_text);
    if let Some(existing) = existing {
        return Ok(UatItem { disposition, ..existing.clone() });
    }
    let looks_like_id =
        trimmed.strip_prefix(['U', 'u']).is_some_and(|number| number.parse::<usize>().is_ok());
    if looks_like_id || trimmed.is_empty() || disposition == Disposition::Resolved {
        return Err(Error::usage(
            format!("there is no item {id_or_text:?}"),
            "`uat` alone lists the items with their ids.",
        ));
    }
    let id = format!("U{}", state.uat.len() + 1);
    Ok(UatItem { id, text: id_or_text.to_owned(), disposition, paths: Vec::new() })
}

/// The text of a plan that has one goal for each deferred item.
fn followup_plan(context: &Context, state: &RunState) -> Result<String> {
    let mut goals = Vec::new();
    let mut without_scope = Vec::new();
    for item in state.uat.iter().filter(|item| item.disposition == Disposition::Deferred) {
        if item.paths.is_empty() {
            without_scope.push(&item.id);
            goals.push(json!({"id": item.id, "objective": item.text, "reportOnly": true}));
        } else {
            goals.push(json!({"id": item.id, "objective": item.text, "paths": item.paths}));
        }
    }
    if goals.is_empty() {
        return Err(Error::new(Code::NoChanges, "no item is deferred", "Add one with --defer TEXT."));
    }
    if !without_scope.is_empty() {
        context.progress().warn(&format!(
            "{} had no --path, and are planned as report-only until you give them `paths`",
            some_of(&without_scope)
        ));
    }
    Ok(format!("{:#}\n", json!({"goals": goals})))
}

/// Writes and syncs a new file. An existing file is never replaced, and is accepted only if it already
/// has this `content`.
fn write_new_file(path: &Path, content: &str) -> Result<()> {
    if let Some(existing) = fs::read(path).if_exists(path)? {
        if existing == content.as_bytes() {
            return Ok(());
        }
        return Err(Error::usage(
            format!("{} exists, and may hold your edits", path.display()),
            "Remove it, or name another file.",
        ));
    }
    fs::File::create_new(path).and_then(|mut file| file.write_all(content.as_bytes())).with_path(path)?;
    let mut batch = SyncBatch::default();
    batch.add(path.to_owned());
    batch.sync()
}
