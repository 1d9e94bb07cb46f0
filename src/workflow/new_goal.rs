//! What `create` and `plan` both do for a new goal.

use super::{context::Context, project};
use crate::{
    Code, Error, Result,
    formats::forms,
    model::{
        event::{Event, Spec},
        files,
        ids::{Branch, GoalId, RunId},
        policy::{Policy, PolicyKeys},
    },
    store::{Author, Package, Run},
};

/// The parts of a spec that the repository and the configuration give every new goal. `policy` overrides the configuration's.
pub fn default_spec(context: &Context, onto: Option<Branch>, policy: &PolicyKeys) -> Result<Spec> {
    let repo = &context.repo;
    // In a goal's worktree, HEAD is the worker's branch, which nothing should land on.
    let head = match (&context.owner, project::scheduler_checkout(context)?) {
        (Some(_), Some(scheduler)) => scheduler.head()?,
        _ => repo.head()?,
    };
    let onto_tip = onto.as_ref().map(|branch| repo.tip(branch)).transpose()?.flatten();
    let commit = head.commit.or(onto_tip).ok_or_else(|| {
        Error::new(
            Code::NoCommit,
            "the branch has no commit yet",
            "Make a first commit, then repeat the command.",
        )
    })?;
    let config = context.config()?;
    let policy = Policy::resolve(&[&config.policy, policy])
        .map_err(|message| Error::new(Code::BadConfig, message, "Set it under `policy`."))?;
    Ok(Spec {
        target: onto.or(head.branch),
        created_at_commit: Some(commit),
        default_verify: config.verify.clone(),
        policy,
        ..Spec::default()
    })
}

/// Gives an empty package its spec, its brief, its scope and a blank report.
pub fn record_created(package: &mut Package, author: &Author, spec: Spec, brief: &str) -> Result<()> {
    package.attach(&[files::BRIEF], brief);
    package.attach_scope(&spec.paths);
    package.attach(&[files::REPORT], forms::REPORT_FORM);
    package.record(author, Event::Created { spec: Box::new(spec) })
}

/// Gives an existing goal another spec and brief.
pub fn record_respecified(
    package: &mut Package,
    author: &Author,
    spec: Spec,
    brief: &str,
    reason: &str,
) -> Result<()> {
    package.attach(&[files::BRIEF], brief);
    package.attach_scope(&spec.paths);
    package.record(author, Event::Respecified { spec: Box::new(spec), reason: reason.to_owned() })
}

/// Refuses a run id that differs from another only in case. On some file systems the two would share a directory.
pub fn require_distinct_run_id(context: &Context, id: &RunId) -> Result<()> {
    let runs = context.store().runs()?;
    match runs.iter().find(|other| *other != id && other.as_str().eq_ignore_ascii_case(id.as_str())) {
        Some(other) => Err(differs_only_in_case(id.as_str(), other.as_str())),
        None => Ok(()),
    }
}

/// The same for a goal's id within its run.
pub fn require_distinct_goal_id(run: &Run, id: &GoalId) -> Result<()> {
    match run.same_id_in_other_case(id)? {
        Some(other) => Err(differs_only_in_case(id.as_str(), other.as_str())),
        None => Ok(()),
    }
}

fn differs_only_in_case(id: &str, other: &str) -> Error {
    Error::usage(format!("{id} differs from {other} only in case"), "Choose an id that differs in more.")
}
