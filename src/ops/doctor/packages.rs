//! Checks each run's directory against its seal, and restores the files that differ.

use std::collections::HashSet;

use super::{Diagnosis, Doctor, report_or_repair};
use crate::{
    Code, Result,
    git::BinaryFiles,
    model::{
        event::Event,
        files,
        goal::Goal,
        ids::{GoalId, RunId},
        problem::{Problem, ProblemKind},
        text::joined,
    },
    ops::Context,
    os::disk::{self, SyncBatch},
    store::{FileCheck, Run},
    workflow::{patches, transaction},
};

/// The goals that the seals know about.
#[derive(Default)]
pub(super) struct KnownGoals {
    pub goals: Vec<Goal>,
    /// The runs that could not be read in full. They may have more goals, so there is no telling which
    /// worktrees and branches are theirs.
    pub unreadable_runs: HashSet<RunId>,
}

/// Examines every package, and returns the goals that it could read.
pub(super) fn examine(context: &Context, request: &Doctor, diagnosis: &mut Diagnosis) -> Result<KnownGoals> {
    let mut known = KnownGoals::default();
    for run_id in runs_to_examine(context, request)? {
        match context.store().find(&run_id) {
            Ok(Some(run)) => examine_run(context, request, diagnosis, run, &mut known)?,
            Ok(None) => {}
            Err(error) if error.code() == Code::ForeignRun => {}
            Err(error) => {
                diagnosis.problems.push(error.about(format!("run {run_id}")).into());
                known.unreadable_runs.insert(run_id);
            }
        }
    }
    Ok(known)
}

/// The runs that the request covers, and that have a seal or a directory.
fn runs_to_examine(context: &Context, request: &Doctor) -> Result<Vec<RunId>> {
    let store = context.store();
    let dirs = disk::list(&store.root())?;
    let mut run_ids = store.runs()?;
    run_ids.extend(dirs.iter().filter_map(|dir| dir.file_name()?.to_str()?.parse::<RunId>().ok()));
    run_ids.retain(|id| request.covers_run(id.as_str()));
    run_ids.sort();
    run_ids.dedup();
    if run_ids.is_empty()
        && let Some(named) = &request.who.run
    {
        // This fails with the usual error for an unknown run.
        store.open(named)?;
    }
    Ok(run_ids)
}

fn examine_run(
    context: &Context,
    request: &Doctor,
    diagnosis: &mut Diagnosis,
    run: Run,
    known: &mut KnownGoals,
) -> Result<()> {
    let problems = to_problems(run.damage_to_own_files()?);
    report_or_repair(request, diagnosis, problems, |_| context.store().repair(&run.id, &[]));
    for goal_id in run.goal_ids()? {
        match run.inspect(&goal_id, FileCheck::All) {
            Ok((package, damage)) => {
                report_or_repair(request, diagnosis, to_problems(damage), |diagnosis| {
                    restore_package(context, request, diagnosis, &run.id, &goal_id)
                });
                known.goals.push(package.goal);
            }
            Err(error) => {
                diagnosis.problems.push(error.about(format!("{}/{goal_id}", run.id)).into());
                known.unreadable_runs.insert(run.id.clone());
            }
        }
    }
    diagnosis.add_disk_use("run", run.dir);
    Ok(())
}

fn to_problems(damage: Vec<String>) -> Vec<Problem> {
    damage.into_iter().map(|message| Problem::repairable(ProblemKind::Damage, message)).collect()
}

/// Restores a goal's package from the seal.
fn restore_package(
    context: &Context,
    request: &Doctor,
    diagnosis: &mut Diagnosis,
    run_id: &RunId,
    goal_id: &GoalId,
) -> Result<()> {
    let store = context.store();
    let _lock = store.local().lock_goal(run_id, goal_id)?;
    let run = store.open(run_id)?;
    let mut package = run.sealed_package(goal_id)?;

    // An edit to a read-only file may be somebody's work, however misplaced. So a copy is rescued first.
    let rescue_dir = store.local().new_rescue(run_id, goal_id)?;
    let mut batch = SyncBatch::default();
    let mut lost_files = Vec::new();
    for (name, digest) in package.read_only_files() {
        let path = package.path(&name);
        if disk::has_digest(&path, &digest, package.size_limit(&name))? == Some(true) {
            continue;
        }
        if disk::exists(&path)? {
            batch.copy_tree(&path, &rescue_dir.join(&name))?;
        }
        if name != files::JOURNAL && run.content(&package.goal, &name)?.is_none() {
            lost_files.push(name);
        }
    }
    batch.sync()?;
    if rescue_dir.exists() {
        diagnosis.rescued_paths.push(rescue_dir);
    }
    store.repair(run_id, std::slice::from_ref(goal_id))?;
    if lost_files.is_empty() {
        return Ok(());
    }

    // For these files the seal has only a digest. They are replaced, and the journal records that.
    for name in &lost_files {
        let content = replacement_content(context, &run, &package.goal, name)?;
        package.attach(&[name], content);
    }
    let text = format!("doctor replaced files of which no copy was left: {}", joined(lost_files, ", "));
    transaction::add_note(context, &request.who.on_goal(run_id, goal_id), package, Event::Commented { text })
}

/// The new content of a lost file. A round's patch is made again from its trees. Any other file becomes
/// a notice that it was lost.
fn replacement_content(context: &Context, run: &Run, goal: &Goal, name: &str) -> Result<Vec<u8>> {
    let digest = &goal.files[name];
    if let Some(round) = goal.rounds.iter().find(|round| round.frozen.patch_digest == *digest) {
        let patch = patches::of_round(&context.repo, &round.frozen, BinaryFiles::Included)?;
        return Ok(patches::text_of(patch));
    }
    let notice = format!("This file of {}/{} was lost. Its SHA-256 was {digest}.\n", run.id, goal.id);
    Ok(notice.into_bytes())
}
