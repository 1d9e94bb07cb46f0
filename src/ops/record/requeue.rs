//! `record --status ready`: puts a goal back in the queue, perhaps with a new brief.

use std::{collections::HashSet, path::Path};

use crate::{
    Code, Error, Result,
    formats::{brief::Brief, plan::Resolved},
    model::{
        event::{Event, Spec},
        files,
        gates::{Attempt, Step},
        goal::Status,
        ids::Digest,
    },
    ops::{create::specify, held::GoalTransaction},
    os::disk,
};

impl GoalTransaction<'_> {
    pub(super) fn requeue(&mut self, brief: Option<&Path>, reason: Option<String>) -> Result<()> {
        let brief = brief.map(|path| self.changed_brief(path)).transpose()?.flatten();
        let is_queued = self.goal().status == Status::Ready;
        if is_queued && brief.is_none() {
            return Ok(());
        }
        self.pass(Step::Requeue, Attempt { brief: brief.as_ref().map(Digest::of), ..Attempt::default() })?;
        if let Some(brief) = brief {
            let spec = respecified(&self.goal().spec, Brief::parse(&brief))?;
            let goal = Resolved { id: self.goal().id.clone(), spec, brief };
            specify(&mut self.package, &self.author, goal, Some("a new brief"))?;
        }
        if is_queued { Ok(()) } else { self.record(Event::Requeued { reason }) }
    }

    /// The text of the brief at `path`, unless it has the same words as the goal's.
    fn changed_brief(&self, path: &Path) -> Result<Option<String>> {
        let new = self.context.read_brief(path)?;
        let old = disk::read_regular(&self.package.path(files::BRIEF))?.unwrap_or_default();
        let is_same = new.split_whitespace().eq(String::from_utf8_lossy(&old).split_whitespace());
        Ok((!is_same).then_some(new))
    }
}

/// `spec` under a new brief, whose headers may not change the goal's place in the run.
fn respecified(spec: &Spec, declared: Brief) -> Result<Spec> {
    let hint = "A new brief keeps the goal's dependencies and UI role. To change those, import the plan again if the goal has never started, or else create a new goal.";
    let refuse = |cause: String| Err(Error::new(Code::BadInput, cause, hint));
    if let Some((header, cause)) = declared.faults.first() {
        return refuse(format!("{header}: {cause}"));
    }
    let known: HashSet<_> = spec.after.iter().collect();
    if let Some(added) = declared.after.iter().find(|id| !known.contains(id)) {
        return refuse(format!("the brief adds the dependency {added}"));
    }
    if declared.ui.role.is_some() && declared.ui.resolve().ok().as_ref() != Some(&spec.ui) {
        return refuse("the brief changes the UI delivery headers".to_owned());
    }
    Ok(Spec { title: declared.title, holds: declared.holds, ..spec.clone() })
}
