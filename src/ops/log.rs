//! `log`: returns the timeline of a goal or a run.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Detail, Error, Result,
    model::{
        event::Event,
        ids::{GoalId, RunId},
        journal::Entry,
        local::LocalWorkspace,
        run::RunEvent,
        verdict::Severity,
    },
    store::{FileCheck, Package},
};

/// Show what happened to a goal, or to a whole run
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Log {
    /// Check each journal against its seal, and every file that it names
    #[arg(long)]
    pub check: bool,
    /// The run, and the goal if it is one.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// What happened to a goal or a run.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Timeline {
    /// The run that the events belong to.
    pub run_id: RunId,
    /// Whether `--check` compared every file with the seal.
    pub checked: bool,
    /// The events, oldest first.
    #[schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")]
    pub events: Vec<TimelineEvent>,
}

/// One event of a timeline.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum TimelineEvent {
    /// An event in a goal's journal.
    Goal {
        /// The goal that it happened to.
        goal_id: GoalId,
        /// The event, with its time and actor.
        #[serde(flatten)]
        entry: Entry<Event>,
        /// For `started` and `set-up`, the workspace, if it is on this machine.
        #[serde(rename = "place", skip_serializing_if = "Option::is_none")]
        workspace: Option<Box<LocalWorkspace>>,
        /// For `released`, where the worktree's ignored files were copied, if any were.
        #[serde(skip_serializing_if = "Option::is_none")]
        rescued_path: Option<Option<PathBuf>>,
        /// For a verdict, whether the round passed.
        #[serde(skip_serializing_if = "Option::is_none")]
        passed: Option<bool>,
        /// The severities that fail the goal's rounds.
        #[serde(skip)]
        blocking: Vec<Severity>,
    },
    /// An event in the run's own journal.
    Run(Entry<RunEvent>),
}

impl Operation for Log {
    type Outcome = Timeline;

    fn run(self, context: &Context) -> Result<Timeline> {
        let run = context.store().open(&self.who.run_id(context)?)?;
        let single_goal = self.who.goal_to_show(context, &run.id);
        let is_whole_run = single_goal.is_none();

        let mut events = Vec::new();
        let mut damage = Vec::new();
        if is_whole_run {
            events.extend(run.events()?.into_iter().map(TimelineEvent::Run));
            damage.extend(run.damage_to_own_files()?);
        }
        let goal_ids = match single_goal {
            Some(goal_id) => vec![goal_id],
            None => run.goal_ids()?,
        };
        for goal_id in goal_ids {
            let file_check = if self.check { FileCheck::All } else { FileCheck::Current };
            let (package, damage_to_package) = run.inspect(&goal_id, file_check)?;
            events.extend(goal_events(context, package)?);
            damage.extend(damage_to_package);
        }

        // The events come from the seal, so damaged files do not affect them. A whole run's timeline is
        // therefore shown with warnings, unless `--check` was given.
        if !damage.is_empty() && (self.check || !is_whole_run) {
            return Err(Error::tampered(&damage[0]).with_detail(Detail::DamagedFiles(damage)));
        }
        for message in &damage {
            context.progress().warn(message);
        }
        if is_whole_run {
            events.sort_by_key(|event| match event {
                TimelineEvent::Goal { entry, .. } => entry.at,
                TimelineEvent::Run(entry) => entry.at,
            });
        }
        Ok(Timeline { run_id: run.id, checked: self.check, events })
    }
}

/// The entries of a goal's journal, each with this machine's facts about it.
fn goal_events(context: &Context, package: Package) -> Result<Vec<TimelineEvent>> {
    let goal = &package.goal;
    let blocking = &goal.spec.policy.blocking;
    let mut events = Vec::new();
    for entry in package.entries {
        let passed = match &entry.event {
            Event::Judged { verdict, .. } => Some(verdict.passes(blocking)),
            _ => None,
        };
        let local = context.store().local().read_facts(&goal.run, entry.local.as_ref())?;
        let is_release = matches!(entry.event, Event::Released { .. });
        events.push(TimelineEvent::Goal {
            goal_id: goal.id.clone(),
            entry,
            workspace: local.workspace.map(Box::new),
            rescued_path: is_release.then_some(local.rescued_path),
            passed,
            blocking: blocking.clone(),
        });
    }
    Ok(events)
}
