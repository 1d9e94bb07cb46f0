//! Finds our refs whose objects are gone. A single one stops `git gc`, `git fetch` and `git log --all`.

use std::{collections::BTreeMap, path::PathBuf};

use super::{Diagnosis, Doctor, report_or_repair};
use crate::{
    Result,
    git::{RefEdit, Repo},
    model::{
        event::Event,
        files,
        ids::RunId,
        problem::{Problem, ProblemKind},
    },
    ops::Context,
    os::disk::{self, SyncBatch},
    store::{self, Package, RunRef},
};

pub(super) fn examine(context: &Context, request: &Doctor, diagnosis: &mut Diagnosis) -> Result<()> {
    examine_empty_objects(context, request, diagnosis)?;

    let mut refs_by_run = BTreeMap::<RunId, Vec<RunRef>>::new();
    for run_ref in context.store().own_refs()? {
        if request.covers_run(run_ref.run.as_str()) {
            refs_by_run.entry(run_ref.run.clone()).or_default().push(run_ref);
        }
    }
    for (run, refs) in refs_by_run {
        if request.repair && context.store().restore_lfs_content(&run)? {
            let message = format!("Git LFS had pruned content of run {run}");
            diagnosis.repaired.push(Problem::repairable(ProblemKind::Damage, message));
        }
        examine_refs(context, request, diagnosis, &run, refs);
    }
    Ok(())
}

/// An empty object file hides that the object is gone, and keeps git from storing it again.
fn examine_empty_objects(context: &Context, request: &Doctor, diagnosis: &mut Diagnosis) -> Result<()> {
    let empty_files = context.repo.empty_object_files()?;
    let to_problem = |file: &PathBuf| {
        Problem::repairable(ProblemKind::Damage, format!("the object {} is empty", file.display()))
    };
    let problems = empty_files.iter().map(to_problem).collect();
    report_or_repair(request, diagnosis, problems, |_| {
        empty_files.iter().try_for_each(|file| disk::remove_file(file))
    });
    Ok(())
}

fn examine_refs(
    context: &Context,
    request: &Doctor,
    diagnosis: &mut Diagnosis,
    run: &RunId,
    refs: Vec<RunRef>,
) {
    // Usually nothing is missing, and one check of all the refs together shows that.
    let commits: Vec<_> = refs.iter().map(|run_ref| run_ref.commit).collect();
    if context.repo.has_all_objects(&commits) {
        return;
    }
    let broken: Vec<_> =
        refs.into_iter().filter(|run_ref| !context.repo.has_all_objects(&[run_ref.commit])).collect();
    let hint = format!(
        "Run `work-package doctor --repair`, which believes the run directory, or `work-package doctor --remove-run {run} --force`."
    );
    let to_problem = |run_ref: &RunRef| {
        Problem::new(ProblemKind::Damage, format!("objects of {} are gone", run_ref.name), &hint)
    };
    let problems = broken.iter().map(to_problem).collect();
    report_or_repair(request, diagnosis, problems, |_| repair_refs(context, run, &broken));
}

/// Rebuilds rounds from their patches, and the seal from the run directory. Any ref that is still broken
/// after that is deleted.
fn repair_refs(context: &Context, run: &RunId, broken: &[RunRef]) -> Result<()> {
    let repo = &context.repo;
    let store = context.store();
    let packages = store.unsealed_packages(run)?;
    for package in &packages {
        rebuild_rounds(repo, package)?;
    }
    for RunRef { name, commit, .. } in broken {
        if repo.has_all_objects(&[*commit]) {
            continue;
        }
        if *name == store::seal_ref(run) {
            store.reseal(run, *commit, &packages, context.now())?;
        } else {
            let lock = store.local().lock_run(run)?;
            let delete = [RefEdit::Delete(name.clone(), *commit)];
            repo.update_refs(&delete, "work-package: doctor", SyncBatch::default(), &lock)?;
            context.progress().warn(&format!("{name} could not be made again, and is deleted"));
        }
    }
    Ok(())
}

/// Stores the objects of each damaged round again, if its patch still produces the frozen tree.
fn rebuild_rounds(repo: &Repo, package: &Package) -> Result<()> {
    for entry in &package.entries {
        let Event::Frozen { round, frozen, .. } = &entry.event else { continue };
        if repo.has_all_objects(&[frozen.commit]) {
            continue;
        }
        let patch = package.round_path(*round, files::PATCH);
        if repo.apply_patch(frozen.base_commit, &patch).is_ok_and(|tree| tree == frozen.tree) {
            let message = package.goal.round_message(*round);
            repo.rebuild_commit(frozen.commit, frozen.tree, frozen.base_commit, &message, entry.at)?;
        }
    }
    Ok(())
}
