//! `record --status ready`: puts a goal back in the queue, perhaps with a new brief.

use std::{collections::HashSet, path::Path};

use crate::{
    Code, Error, Result,
    formats::brief::Brief,
    model::{
        event::{Event, Spec},
        files,
        gates::Step,
        goal::Status,
        ids::Digest,
    },
    os::disk,
    workflow::{input, new_goal, transaction::GoalTransaction},
};

pub fn requeue(tx: &mut GoalTransaction, brief_file: Option<&Path>, reason: Option<String>) -> Result<()> {
    let new_brief = match brief_file {
        Some(file) => read_if_different(tx, file)?,
        None => None,
    };
    let is_ready = tx.goal().status == Status::Ready;
    if is_ready && new_brief.is_none() {
        return Ok(());
    }
    tx.require(Step::RecordReady { new_brief: new_brief.as_ref().map(Digest::of) })?;
    if let Some(brief) = new_brief {
        let spec = respecified(&tx.goal().spec, Brief::parse(&brief))?;
        new_goal::record_respecified(&mut tx.package, &tx.author, spec, &brief, "a new brief")?;
    }
    if !is_ready {
        tx.record(Event::Requeued { reason })?;
    }
    Ok(())
}

/// The brief in `file`, unless it differs from the goal's only in white space.
fn read_if_different(tx: &GoalTransaction, file: &Path) -> Result<Option<String>> {
    let new = input::read_brief(tx.context, file)?;
    let old = disk::read_regular(&tx.package.path(files::BRIEF))?.unwrap_or_default();
    let is_same = new.split_whitespace().eq(String::from_utf8_lossy(&old).split_whitespace());
    Ok(if is_same { None } else { Some(new) })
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
