//! `uat`: the user's acceptance items, and the plan that follows from the deferred ones.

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
    workflow::{input::non_blank, transaction},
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
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Acceptance {
    /// All of them.
    pub items: Vec<UatItem>,
    /// The follow-up plan, if one was written.
    pub followup_path: Option<PathBuf>,
}

impl Operation for Uat {
    type Outcome = Acceptance;

    fn run(self, context: &Context) -> Result<Acceptance> {
        let run = context.store().open(&self.who.run_id(context)?)?;
        let changes = [&self.fix_now, &self.defer, &self.resolve].iter().any(|items| !items.is_empty());
        let state = if changes {
            transaction::on_run(context, &self.who, |state| self.events(state))?
        } else {
            run.state()?
        };
        let followup_path = self.followup.as_ref().map(|named| match named {
            Some(file) => context.dir.join(file),
            None => run.dir.join("followup.json"),
        });
        if let Some(path) = &followup_path {
            self.who.author(context)?;
            write_followup(context, &state, path)?;
        }
        Ok(Acceptance { items: state.uat, followup_path })
    }
}

impl Uat {
    fn events(&self, state: &RunState) -> Result<Vec<RunEvent>> {
        let paths =
            if self.paths.is_empty() { Vec::new() } else { Scope::new(&self.paths)?.entries().to_vec() };
        let (mut state, mut events) = (state.clone(), Vec::new());
        for (texts, disposition) in [
            (&self.fix_now, Disposition::FixNow),
            (&self.defer, Disposition::Deferred),
            (&self.resolve, Disposition::Resolved),
        ] {
            for text in texts {
                let mut item = item_for(&state, text, disposition)?;
                if !paths.is_empty() {
                    item.paths = paths.clone();
                }
                if !state.uat.contains(&item) {
                    let event = RunEvent::Uat { item, reason: non_blank(self.reason.clone()) };
                    state.apply(&event);
                    events.push(event);
                }
            }
        }
        Ok(events)
    }
}

/// The item that `text` names or opens. The same words again are the same item, so that a retry adds none.
fn item_for(state: &RunState, text: &str, disposition: Disposition) -> Result<UatItem> {
    let words = text.trim();
    let known = state.uat.iter().find(|item| item.id.eq_ignore_ascii_case(words) || item.text == text);
    if let Some(known) = known {
        return Ok(UatItem { disposition, ..known.clone() });
    }
    let is_id = words.strip_prefix(['U', 'u']).is_some_and(|number| number.parse::<usize>().is_ok());
    if is_id || words.is_empty() || disposition == Disposition::Resolved {
        return Err(Error::usage(
            format!("there is no item {text:?}"),
            "`uat` alone lists the items with their ids.",
        ));
    }
    Ok(UatItem {
        id: format!("U{}", state.uat.len() + 1),
        text: text.to_owned(),
        disposition,
        paths: Vec::new(),
    })
}

fn write_followup(context: &Context, state: &RunState, path: &Path) -> Result<()> {
    let deferred: Vec<_> =
        state.uat.iter().filter(|item| item.disposition == Disposition::Deferred).collect();
    if deferred.is_empty() {
        return Err(Error::new(Code::NoChanges, "no item is deferred", "Add one with --defer TEXT."));
    }
    let unscoped: Vec<_> =
        deferred.iter().filter(|item| item.paths.is_empty()).map(|item| &item.id).collect();
    if !unscoped.is_empty() {
        context.progress().warn(&format!(
            "{} had no --path, and are planned as report-only until you give them `paths`",
            some_of(&unscoped)
        ));
    }
    let goal = |item: &&UatItem| match item.paths.is_empty() {
        true => json!({"id": item.id, "objective": item.text, "reportOnly": true}),
        false => json!({"id": item.id, "objective": item.text, "paths": item.paths}),
    };
    let plan = format!("{:#}\n", json!({"goals": deferred.iter().map(goal).collect::<Vec<_>>()}));
    match fs::read(path).if_exists(path)? {
        Some(found) if found == plan.as_bytes() => return Ok(()),
        Some(_) => {
            return Err(Error::usage(
                format!("{} exists, and may hold your edits", path.display()),
                "Remove it, or name another file.",
            ));
        }
        None => {
            fs::File::create_new(path).and_then(|mut file| file.write_all(plan.as_bytes())).with_path(path)?
        }
    }
    let mut batch = SyncBatch::default();
    batch.add(path.to_owned());
    batch.sync()
}
