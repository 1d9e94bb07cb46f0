//! `log`: the timeline of a goal or a run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Detail, Error, Result,
    model::{
        event::Event,
        ids::{GoalId, RunId},
        journal::Entry,
        local::LocalFacts,
        run::RunEvent,
        verdict::Severity,
    },
    store::FileCheck,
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

/// What happened, oldest first.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeline {
    /// The run.
    pub run_id: RunId,
    /// Whether every file was checked.
    pub checked: bool,
    /// The events.
    pub events: Vec<Moment>,
}

/// One event of a timeline.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Moment {
    /// It happened to a goal.
    Goal {
        /// The goal.
        goal_id: GoalId,
        /// Its journal's entry.
        #[serde(flatten)]
        entry: Entry<Event>,
        /// The facts that go with the event and that only this machine has.
        #[serde(flatten)]
        local: Box<LocalFacts>,
        /// For a verdict, whether the round passed.
        #[serde(skip_serializing_if = "Option::is_none")]
        passed: Option<bool>,
        /// The severities that fail the goal's rounds.
        #[serde(skip)]
        blocking: Vec<Severity>,
    },
    /// It happened to the run.
    Run(Entry<RunEvent>),
}

impl Operation for Log {
    type Outcome = Timeline;

    fn run(self, context: &Context) -> Result<Timeline> {
        let run = context.store().open(&self.who.run_id(context)?)?;
        let only = self.who.goal_to_show(context, &run.id);
        let (mut events, mut faults) = (Vec::new(), Vec::new());
        if only.is_none() {
            events.extend(run.events()?.into_iter().map(Moment::Run));
            faults = run.damage_to_own_files()?;
        }
        for id in only.clone().map_or_else(|| run.goal_ids(), |goal| Ok(vec![goal]))? {
            let (package, damage) =
                run.inspect(&id, if self.check { FileCheck::All } else { FileCheck::Current })?;
            let blocking = package.goal.spec.policy.blocking;
            for entry in package.entries {
                let passed = match &entry.event {
                    Event::Judged { verdict, .. } => Some(verdict.passes(&blocking)),
                    _ => None,
                };
                let local = Box::new(context.store().local().read_facts(&run.id, entry.local.as_ref())?);
                events.push(Moment::Goal {
                    goal_id: id.clone(),
                    entry,
                    local,
                    passed,
                    blocking: blocking.clone(),
                });
            }
            faults.extend(damage);
        }
        // The timeline comes from the seal, so one damaged goal need not hide a whole run's.
        match faults.first() {
            Some(first) if self.check || only.is_some() => {
                return Err(Error::tampered(first).with_detail(Detail::DamagedFiles(faults.clone())));
            }
            _ => faults.iter().for_each(|fault| context.progress().warn(fault)),
        }
        if only.is_none() {
            events.sort_by_key(|moment| match moment {
                Moment::Goal { entry, .. } => entry.at,
                Moment::Run(entry) => entry.at,
            });
        }
        Ok(Timeline { run_id: run.id, checked: self.check, events })
    }
}
