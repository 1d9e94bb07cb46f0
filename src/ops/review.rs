//! `review`: checks the scope and freezes a round.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Code, Detail, Error, Result,
    formats::{encoding, forms},
    git::BinaryFiles,
    model::{
        event::Event,
        files,
        gates::Step,
        goal::{Goal, Status},
        guard::{Judgement, Observation},
        ids::{Confidence, Digest, GoalId, Invocation, ObjectId, RunId},
        path::RepoPath,
        round::{Frozen, Receipt, Round},
        scope::Scope,
        text::{counted, some_of},
        tree,
    },
    os::disk,
    scan::Keep,
    store::{self, Package},
    workflow::{
        input,
        inspection::{self, Inspection},
        patches, project, scope_requests,
        transaction::{self, GoalTransaction},
        verdicts,
    },
};

/// Check the scope and freeze the work as a round
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Review {
    /// Must name a commit, and never narrows the check: the pinned base is what counts
    #[arg(long, value_name = "REV")]
    pub base: Option<String>,
    /// A scope file that must equal the pinned scope
    #[arg(long, value_name = "FILE")]
    pub paths_file: Option<PathBuf>,
    /// Let the secrets now in this file be frozen, on the record; may be repeated
    #[arg(long, value_name = "PATH")]
    pub allow_secret: Vec<String>,
    /// Hash every file, and trust no cached stat data
    #[arg(long)]
    pub rehash: bool,
    /// The host's id for the agent run that did the work
    #[arg(long, value_name = "SOURCE:ID")]
    pub invocation: Option<Invocation>,
    /// How sure the worker is
    #[arg(long, value_name = "0..10")]
    pub confidence: Option<Confidence>,
    /// The goal.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// The round that `review` froze, and where its files are.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Reviewed {
    /// The id of the goal's run.
    pub run_id: RunId,
    /// The id of the goal.
    pub goal_id: GoalId,
    /// The goal's status after the review.
    pub status: Status,
    /// The number of the round. The first round is 1.
    pub round: usize,
    /// The file that the reviewer reads: the patch, or the frozen report of a report-only goal.
    pub review_package_path: PathBuf,
    /// The round's own copy of the patch, which is never rewritten.
    pub patch_path: PathBuf,
    /// A patch of what changed since the previous round, if there was one.
    pub interdiff_path: Option<PathBuf>,
    /// The form that the reviewer fills in.
    pub verdict_path: PathBuf,
    /// The value of `--base` if it was given, and otherwise the base commit.
    pub base_ref: String,
    /// The commit that the patch applies to.
    pub base_commit: ObjectId,
    /// The frozen tree.
    pub tree: ObjectId,
    /// The name of a ref that points to a commit of the frozen tree.
    pub round_ref: String,
    /// The SHA-256 of the patch.
    pub patch_digest: Digest,
    /// The size of the patch.
    pub bytes: usize,
    /// The goal's scope.
    pub paths: Scope,
    /// The paths that the patch changes.
    pub changed_paths: Vec<RepoPath>,
    /// Paths that are left out of the patch by ignore rules that were added after the base commit.
    pub ignored_paths: Vec<String>,
}

impl Operation for Review {
    type Outcome = Reviewed;

    fn run(self, context: &Context) -> Result<Reviewed> {
        transaction::on_goal(context, &self.who, |tx| review(tx, &self))
    }
}

fn review(tx: &mut GoalTransaction, request: &Review) -> Result<Reviewed> {
    let context = tx.context;
    if let Some(revision) = &request.base {
        context.repo.resolve(revision)?;
    }
    if let Some(file) = &request.paths_file {
        input::require_same_scope(tx.goal(), &input::scope_entries(context, Some(file), &[])?)?;
    }

    let inspection = inspection::require_freezable(context, tx.goal(), Keep::InScope, request.rehash)?;
    require_no_secret(tx, &inspection, &request.allow_secret)?;
    warn_of_files_only_untracked(context, &inspection);
    let report = tx.package.report()?;
    let report_text = encoding::decode_lossy(&report);
    if let Some(request) =
        scope_requests::unmet_request(tx.goal(), &inspection.workspace.checkout.dir, &report_text)
    {
        let how = request.next.map(|command| format!("; to grant that, run `{command}`")).unwrap_or_default();
        context.progress().warn(&format!("{}{how}", request.reason));
    }
    let report_is_blank = forms::report_is_blank(&report_text);
    let report_is_the_work = tx.goal().spec.report_only && !report_is_blank;
    if inspection.judgement.changes.is_empty() && !report_is_the_work {
        return Err(no_changes(context, tx.goal(), &inspection));
    }

    let receipt = Receipt { invocation: request.invocation.clone(), confidence: request.confidence };
    let step = Step::Review {
        invocation: receipt.invocation.clone(),
        report_is_blank,
        checkout: tx.goal().spec.in_place.then(|| inspection.workspace.checkout.name()),
    };
    let waiting_form = verdicts::waiting_form(&tx.package)?;
    let is_same_as_round = |round: &&Round| inspection.equals(&tx.package, round).unwrap_or(false);
    match tx.goal().current_round().filter(is_same_as_round).map(|round| round.receipt.clone()) {
        Some(_) if tx.goal().status == Status::Verified => {}
        Some(old_receipt) => {
            tx.require(step)?;
            freeze_again(tx, old_receipt, receipt)?;
        }
        None => {
            if let Some(form) = waiting_form {
                verdicts::commit_if_failing(tx, form)?;
            }
            tx.require(step)?;
            freeze(tx, &inspection, report, receipt)?;
        }
    }
    tx.commit()?;

    if tx.goal().tree_has_failed() {
        context
            .progress()
            .warn("this very tree has failed review, so it needs a change or a `decide` to pass");
    }
    Ok(Reviewed::of(&tx.package, request, inspection.judgement))
}

/// Refuses work that adds a secret, except in the files `to_allow`. What those hold is allowed on the record.
fn require_no_secret(tx: &mut GoalTransaction, inspection: &Inspection, to_allow: &[String]) -> Result<()> {
    let mut secrets = inspection.scan.secrets(&tx.context.repo, &inspection.judgement.changes)?;
    secrets.retain(|secret| !tx.goal().allows_secret(&secret.path, &secret.fingerprint));
    for path in to_allow {
        tx.require(Step::AllowSecret)?;
        let path = RepoPath::new(path.trim_start_matches("./"));
        let allowed = secrets.extract_if(.., |secret| secret.path == path);
        let fingerprints: Vec<_> = allowed.map(|secret| secret.fingerprint).collect();
        if !fingerprints.is_empty() {
            tx.record(Event::SecretAllowed { path, fingerprints })?;
        }
    }
    let Some(first) = secrets.first() else { return Ok(()) };
    let message = format!(
        "the work adds {}, the first at {}:{}",
        counted(secrets.len(), "secret"),
        first.path,
        first.line
    );
    let hint = "Take it out of the work. If it is a harmless fixture, the scheduler can run `review --allow-secret PATH`.";
    Err(Error::new(Code::Secret, message, hint).with_detail(Detail::Secrets(secrets)))
}

/// The work is the same as the current round's, so no new round is needed. An event is recorded only if
/// the receipt says something new, or if the goal goes back to its reviewer.
fn freeze_again(tx: &mut GoalTransaction, old: Receipt, new: Receipt) -> Result<()> {
    let receipt = Receipt {
        invocation: new.invocation.or(old.invocation.clone()),
        confidence: new.confidence.or(old.confidence),
    };
    let goes_back_to_reviewer = tx.goal().status == Status::InProgress && !tx.goal().tree_has_failed();
    if receipt != old || goes_back_to_reviewer {
        tx.record(Event::Refrozen { receipt })?;
    }
    Ok(())
}

/// Records a new round: its tree and commit, its patches, the report as it is now, and a blank verdict form.
fn freeze(
    tx: &mut GoalTransaction,
    inspection: &Inspection,
    report: Vec<u8>,
    receipt: Receipt,
) -> Result<()> {
    let context = tx.context;
    let Inspection { base, scan, judgement, .. } = inspection;
    context.progress().phase("Freezing");
    if tx.goal().base.as_ref() != Some(base) {
        tx.record(Event::BaseMoved { base: base.clone() })?;
    }
    let goal = tx.goal().clone();
    let number = goal.rounds.len() + 1;
    let in_round = |name| files::round_file(number, name);

    let tree = scan.freeze(&mut tx.objects, inspection.base_tree, &judgement.changes)?;
    let commit = tx.objects.add_commit(tree, &[base.commit], &goal.round_message(number), context.now())?;
    context.store().keep_lfs_content(tx.objects.reader(), &goal.run, &judgement.changes)?;

    let patch = patches::text_of(tx.objects.reader().patch(&judgement.changes, BinaryFiles::Included)?);
    let bytes = patch.len();
    let patch_digest = tx.package.attach(&[&in_round(files::PATCH), files::REVIEW_PATCH], patch);
    let report_digest = tx.package.attach(&[&in_round(files::REPORT)], report);
    let mut superseded: Vec<_> =
        scan.observation.superseded().filter_map(|change| change.new).map(|entry| entry.id).collect();
    superseded.dedup();
    let frozen = Frozen {
        tree,
        commit,
        base_commit: base.commit,
        head: scan.head.commit,
        superseded,
        patch_digest,
        bytes,
        subject: goal.subject(Some(&report_digest)),
        ignored_paths: judgement.ignored_paths.clone(),
    };
    if let Some(previous) = goal.rounds.last() {
        let interdiff =
            patches::between(&tx.objects, &context.repo, &previous.frozen, &frozen, BinaryFiles::Included)?;
        tx.package.attach(&[&in_round(files::INTERDIFF)], patches::text_of(interdiff));
    }

    // Someone may have written a verdict at this path before the round existed. That must not count.
    disk::remove_file(&tx.package.path(&in_round(files::VERDICT)))?;
    tx.package.attach(&[&in_round(files::VERDICT)], forms::verdict_form(&goal, &frozen.ignored_paths));
    tx.record(Event::Frozen { round: number, frozen: Box::new(frozen), receipt })
}

impl Reviewed {
    fn of(package: &Package, request: &Review, judgement: Judgement) -> Self {
        let goal = &package.goal;
        let Round { number, frozen, .. } = goal.rounds.last().expect("a round has been frozen");
        let in_round = |name| package.round_path(*number, name);
        Self {
            run_id: goal.run.clone(),
            goal_id: goal.id.clone(),
            status: goal.status,
            round: *number,
            review_package_path: if goal.spec.report_only {
                in_round(files::REPORT)
            } else {
                package.path(files::REVIEW_PATCH)
            },
            patch_path: in_round(files::PATCH),
            interdiff_path: (*number > 1).then(|| in_round(files::INTERDIFF)),
            verdict_path: in_round(files::VERDICT),
            base_ref: request.base.clone().unwrap_or_else(|| frozen.base_commit.to_string()),
            base_commit: frozen.base_commit,
            tree: frozen.tree,
            round_ref: store::round_ref(&goal.run, &goal.id, *number),
            patch_digest: frozen.patch_digest.clone(),
            bytes: frozen.bytes,
            paths: goal.spec.paths.clone(),
            changed_paths: tree::paths(&judgement.changes),
            ignored_paths: judgement.ignored_paths,
        }
    }
}

/// It is the working files that get frozen, so `git rm --cached` alone deletes nothing.
fn warn_of_files_only_untracked(context: &Context, inspection: &Inspection) {
    let Observation { staged, working, .. } = &inspection.scan.observation;
    let untracked = staged.iter().filter(|change| change.new.is_none()).map(|change| &change.path);
    let is_still_there = |path: &&RepoPath| tree::change_at(working, path).is_none();
    let kept: Vec<_> =
        untracked.filter(is_still_there).filter(|path| !inspection.baseline.contains_key(path)).collect();
    if !kept.is_empty() {
        context.progress().warn(&format!(
            "only the index lacks {}; to take a file out of git, delete it too",
            some_of(&kept)
        ));
    }
}

/// Says that there is nothing to freeze, and where the work may have gone.
fn no_changes(context: &Context, goal: &Goal, inspection: &Inspection) -> Error {
    let error = |message: String, hint: &str| Error::new(Code::NoChanges, message, hint);
    if goal.spec.report_only {
        return error(
            format!("the report of {} is blank, and it is all of the work", goal.id),
            "Have the worker fill in reportPath.",
        );
    }
    let dir = inspection.workspace.checkout.dir.display();
    if let Some((checkout, edits)) = misplaced_edits(context, goal) {
        let message = format!(
            "{dir} has no changes, but {} has some in scope ({}): the work seems to have gone to the wrong place",
            checkout.display(),
            some_of(&edits)
        );
        return error(
            message,
            "Move those edits to the worktree, or cancel this goal and create one with --in-place.",
        );
    }
    let message = match &inspection.judgement.ignored_paths[..] {
        [] => format!("{dir} has no changes"),
        ignored => format!("{dir} has no changes, apart from the ignored {}", some_of(ignored)),
    };
    error(message, "Have the worker make its edits there.")
}

/// The scheduler's checkout and its edits in the goal's scope, if it has any.
fn misplaced_edits(context: &Context, goal: &Goal) -> Option<(PathBuf, Vec<RepoPath>)> {
    if goal.spec.in_place {
        return None;
    }
    let checkout = project::scheduler_checkout(context).ok()??;
    let mut edits = checkout.dirty_paths().ok()?;
    edits.retain(|path| goal.spec.paths.contains(path));
    if edits.is_empty() { None } else { Some((checkout.dir, edits)) }
}
