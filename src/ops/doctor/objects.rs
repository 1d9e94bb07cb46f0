//! Finds our refs whose objects are gone. One of those is enough to stop `git gc`, `git fetch` and `git log --all`.

use std::{collections::BTreeMap, path::PathBuf};

use super::Examination;
use crate::{
    Result,
    git::RefEdit,
    model::{
        event::Event,
        files,
        ids::{ObjectId, RunId},
        problem::{Problem, ProblemKind},
    },
    ops::Context,
    os::disk::{self, SyncBatch},
    store::{self},
};

impl Examination<'_> {
    pub(super) fn objects(&mut self) -> Result<()> {
        let context = self.context;
        // An empty file hides that its object is gone, and keeps git from storing it again.
        let empty = context.repo.empty_object_files()?;
        let problem = |file: &PathBuf| {
            Problem::repairable(ProblemKind::Damage, format!("the object {} is empty", file.display()))
        };
        self.treat(empty.iter().map(problem).collect(), |_| {
            empty.iter().try_for_each(|file| disk::remove_file(file))
        });

        let mut by_run = BTreeMap::<RunId, Vec<_>>::new();
        for store::RunRef { run, name, commit } in context.store().own_refs()? {
            by_run.entry(run).or_default().push((name, commit));
        }
        by_run.retain(|run, _| self.covers(run.as_str()));
        for (run, mut refs) in by_run {
            if self.request.repair && context.store().restore_lfs_content(&run)? {
                let pruned = format!("Git LFS had pruned content of run {run}");
                self.found.repaired.push(Problem::repairable(ProblemKind::Damage, pruned));
            }
            if context.repo.is_whole(&refs.iter().map(|(_, commit)| *commit).collect::<Vec<_>>()) {
                continue;
            }
            refs.retain(|(_, commit)| !context.repo.is_whole(&[*commit]));
            let hint = format!(
                "Run `work-package doctor --repair`, which believes the run directory, or `work-package doctor --remove-run {run} --force`."
            );
            let problem = |(name, _): &(String, _)| {
                Problem::new(ProblemKind::Damage, format!("objects of {name} are gone"), &hint)
            };
            self.treat(refs.iter().map(problem).collect(), |_| recover(context, &run, &refs));
        }
        Ok(())
    }
}

/// Makes rounds again from their patches, and the seal from the run directory. Any other broken ref is deleted.
fn recover(context: &Context, run: &RunId, broken: &[(String, ObjectId)]) -> Result<()> {
    let (repo, store) = (&context.repo, context.store());
    let packages = store.unsealed_packages(run)?;
    for package in &packages {
        for entry in &package.entries {
            let Event::Frozen { round, frozen, .. } = &entry.event else { continue };
            let patch = package.round_path(*round, files::PATCH);
            if !repo.is_whole(&[frozen.commit])
                && repo.apply_patch(frozen.base_commit, &patch).is_ok_and(|tree| tree == frozen.tree)
            {
                repo.commit_again(
                    frozen.commit,
                    frozen.tree,
                    frozen.base_commit,
                    &package.goal.round_message(*round),
                    entry.at,
                )?;
            }
        }
    }
    for (name, commit) in broken.iter().filter(|(_, commit)| !repo.is_whole(&[*commit])) {
        if *name == store::seal_ref(run) {
            store.reseal(run, *commit, &packages, context.now())?;
        } else {
            let lock = store.local().lock_run(run)?;
            repo.update_refs(
                &[RefEdit::Delete(name.clone(), *commit)],
                "work-package: doctor",
                SyncBatch::default(),
                &lock,
            )?;
            context.progress().warn(&format!("{name} could not be made again, and is deleted"));
        }
    }
    Ok(())
}
