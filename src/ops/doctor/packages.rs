//! Checks the run directory against the seals, and restores it.

use std::path::Path;

use super::{Diagnosis, Examination};
use crate::{
    Code, Result,
    git::Binaries,
    model::{
        event::Event,
        files,
        goal::Goal,
        ids::{GoalId, RunId},
        problem::{Problem, ProblemKind},
    },
    ops::{Context, Who},
    os::disk::{self, SyncBatch},
    store::{FileCheck, Run},
    workflow::{patches, transaction},
};

impl Examination<'_> {
    /// Examines every package, and gives the goals whose seals can be read.
    pub(super) fn packages(&mut self) -> Result<Vec<Goal>> {
        let (context, store) = (self.context, self.context.store());
        let folders = disk::list(&store.root())?
            .into_iter()
            .filter_map(|path| path.file_name()?.to_str()?.parse().ok());
        let mut ids: Vec<RunId> =
            store.runs()?.into_iter().chain(folders).filter(|id| self.covers(id.as_str())).collect();
        ids.sort();
        ids.dedup();
        if let Some(named) = self.request.who.run.as_ref().filter(|_| ids.is_empty()) {
            store.open(named)?;
        }
        let mut goals = Vec::new();
        for id in ids {
            let run = match store.find(&id) {
                Ok(Some(run)) => run,
                Err(error) if error.code() != Code::ForeignRun => {
                    self.found.problems.push(error.about(format!("run {id}")).into());
                    self.unreadable.insert(id);
                    continue;
                }
                _ => continue,
            };
            let damage = |faults: Vec<String>| {
                faults.into_iter().map(|fault| Problem::repairable(ProblemKind::Damage, fault)).collect()
            };
            self.treat(damage(run.damage_to_own_files()?), |_| store.repair(&id, &[]));
            for goal in run.goal_ids()? {
                match run.inspect(&goal, FileCheck::All) {
                    Err(error) => {
                        self.found.problems.push(error.about(format!("{id}/{goal}")).into());
                        self.unreadable.insert(id.clone());
                    }
                    Ok((package, faults)) => {
                        let who = Who { actor: self.request.who.actor.clone(), ..Who::goal(&id, &goal) };
                        self.treat(damage(faults), |found| restore(context, &who, &id, &goal, found));
                        goals.push(package.goal);
                    }
                }
            }
            self.measure("run", run.dir);
        }
        Ok(goals)
    }
}

fn restore(context: &Context, who: &Who, id: &RunId, goal: &GoalId, found: &mut Diagnosis) -> Result<()> {
    let (store, _lock) = (context.store(), context.store().local().lock_goal(id, goal)?);
    let run = store.open(id)?;
    let mut package = run.sealed_package(goal)?;
    let pinned = package.read_only_files();

    // An edit to a pinned file may be somebody's work, however misplaced.
    let (aside, mut batch) = (store.local().new_rescue(id, goal)?, SyncBatch::default());
    let mut lost = Vec::new();
    for (name, digest) in &pinned {
        let path = package.path(name);
        if disk::has_digest(&path, digest, package.size_limit(name))? != Some(true) {
            set_aside(&path, &aside.join(name), &mut batch)?;
            lost.extend(
                (name != files::JOURNAL && run.content(&package.goal, name)?.is_none()).then_some(name),
            );
        }
    }
    batch.sync()?;
    found.rescued_paths.extend(aside.exists().then_some(aside));
    store.repair(id, std::slice::from_ref(goal))?;
    if lost.is_empty() {
        return Ok(());
    }
    for name in &lost {
        let stand_in = stand_in(context, &run, &package.goal, name)?;
        package.attach(&[name], stand_in);
    }
    let text = format!(
        "doctor replaced files of which no copy was left: {}",
        crate::model::text::joined(lost, ", ")
    );
    transaction::add_note(context, who, package, Event::Commented { text })
}

fn set_aside(path: &Path, to: &Path, batch: &mut SyncBatch) -> Result<()> {
    if disk::exists(path)? { batch.copy_tree(path, to) } else { Ok(()) }
}

/// What takes the place of a file that the seal has only the digest of. A patch can be made again.
fn stand_in(context: &Context, run: &Run, goal: &Goal, name: &str) -> Result<Vec<u8>> {
    let digest = &goal.files[name];
    match goal.rounds.iter().find(|round| round.frozen.patch_digest == *digest) {
        Some(round) => {
            patches::of_round(&context.repo, &round.frozen, Binaries::Included).map(patches::text_of)
        }
        None => {
            Ok(format!("This file of {}/{} was lost. Its SHA-256 was {digest}.\n", run.id, goal.id)
                .into_bytes())
        }
    }
}
