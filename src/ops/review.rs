//! `review`: checks the scope and freezes a round.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Context, Operation, Who,
    diff::{between, text_of},
    held::GoalTransaction,
    observe::Observed,
};
use crate::{
    Code, Detail, Error, Result,
    formats::{encoding, forms, secret::Secret},
    git::Binaries,
    model::{
        event::Event,
        files,
        gates::{Attempt, Step},
        goal::{Goal, Status},
        guard::Observation,
        ids::{Confidence, Digest, GoalId, Invocation, ObjectId, RunId},
        path::RepoPath,
        round::{Frozen, Receipt},
        scope::Scope,
        text::{counted, some_of},
        tree,
    },
    scan::Keep,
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
    /// Hash every file, and trust no scan record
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

/// A frozen round.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reviewed {
    /// The run.
    pub run_id: RunId,
    /// The goal.
    pub goal_id: GoalId,
    /// Where it stands.
    pub status: Status,
    /// The round's number.
    pub round: usize,
    /// What the reviewer reads: the patch, or the frozen report of a report-only goal.
    pub review_package_path: PathBuf,
    /// The round's own copy of the patch, which is never rewritten.
    pub patch_path: PathBuf,
    /// What changed since the round before.
    pub interdiff_path: Option<PathBuf>,
    /// The form that the reviewer fills in.
    pub verdict_path: PathBuf,
    /// The `--base` that was given, or else the base.
    pub base_ref: String,
    /// What the patch applies to.
    pub base_commit: ObjectId,
    /// The frozen tree.
    pub tree: ObjectId,
    /// A ref to a commit of that tree.
    pub round_ref: String,
    /// The patch's SHA-256.
    pub patch_digest: Digest,
    /// The patch's size.
    pub bytes: usize,
    /// The scope.
    pub paths: Scope,
    /// What the patch changes.
    pub changed_paths: Vec<RepoPath>,
    /// What later ignore rules hide from it.
    pub ignored_paths: Vec<String>,
}

impl Operation for Review {
    type Outcome = Reviewed;

    fn run(self, context: &Context) -> Result<Reviewed> {
        let mut held = context.hold(&self.who)?;
        self.base.as_deref().map(|revision| context.repo.resolve(revision)).transpose()?;
        if let Some(file) = &self.paths_file {
            require_pinned(held.goal(), &context.scope_entries(Some(file), &[])?)?;
        }
        let observed = context.guard(held.goal(), Keep::InScope, self.rehash)?;
        self.screen(&mut held, observed.scan.secrets(&context.repo, &observed.judgement.changes)?)?;
        warn_of_untracking(context, &observed);
        let report = held.package.report()?;
        let blank_report = forms::report_is_blank(&encoding::decode_lossy(&report));
        if observed.judgement.changes.is_empty() && (blank_report || !held.goal().spec.report_only) {
            return Err(no_changes(context, held.goal(), &observed));
        }
        let receipt = Receipt { invocation: self.invocation, confidence: self.confidence };
        let checkout = held.goal().spec.in_place.then(|| observed.workspace.checkout.name());
        let attempt =
            Attempt { invocation: receipt.invocation.clone(), blank_report, checkout, ..Attempt::default() };
        let waiting_form = held.package.waiting_form()?;
        let current = held.goal().current_round().cloned();
        match current.filter(|round| observed.equals(&held.package, round).unwrap_or(false)) {
            Some(_) if held.goal().status == Status::Verified => {}
            Some(round) => {
                held.pass(Step::Freeze, attempt)?;
                let failed = held.goal().tree_has_failed();
                let (invocation, confidence) = (
                    receipt.invocation.or(round.receipt.invocation.clone()),
                    receipt.confidence.or(round.receipt.confidence),
                );
                let receipt = Receipt { invocation, confidence };
                if receipt != round.receipt || (held.goal().status == Status::InProgress && !failed) {
                    held.record(Event::Vouched { receipt })?;
                }
            }
            None => {
                if let Some(form) = waiting_form {
                    held.take_if_failing(form)?;
                }
                held.pass(Step::Freeze, attempt)?;
                let _gathering = context.repo.gather();
                held.freeze(&observed, report, receipt)?;
                held.save()?;
            }
        }
        held.save()?;

        let (package, goal) = (&held.package, held.goal());
        let round = goal.rounds.last().expect("a round is frozen");
        if goal.tree_has_failed() {
            context
                .progress()
                .warn("this very tree has failed review, so it needs a change or a `decide` to pass");
        }
        let has = |name| {
            Some(package.round_path(round.number, name))
                .filter(|_| goal.files.contains_key(&files::round_file(round.number, name)))
        };
        Ok(Reviewed {
            run_id: goal.run.clone(),
            goal_id: goal.id.clone(),
            status: goal.status,
            round: round.number,
            review_package_path: has(files::REPORT)
                .filter(|_| goal.spec.report_only)
                .unwrap_or_else(|| package.path(files::REVIEW_PATCH)),
            patch_path: package.round_path(round.number, files::PATCH),
            interdiff_path: has(files::INTERDIFF),
            verdict_path: package.round_path(round.number, files::VERDICT),
            base_ref: self.base.unwrap_or_else(|| round.frozen.base_commit.to_string()),
            base_commit: round.frozen.base_commit,
            tree: round.frozen.tree,
            round_ref: crate::store::round_ref(&goal.run, &goal.id, round.number),
            patch_digest: round.frozen.patch_digest.clone(),
            bytes: round.frozen.bytes,
            paths: goal.spec.paths.clone(),
            changed_paths: tree::paths(&observed.judgement.changes),
            ignored_paths: observed.judgement.ignored_paths,
        })
    }
}

impl Review {
    /// Puts the secrets that this request allows on the record, and refuses any other.
    fn screen(&self, held: &mut GoalTransaction, mut secrets: Vec<Secret>) -> Result<()> {
        secrets.retain(|secret| !held.goal().allows(secret));
        for path in
            self.allow_secret.iter().map(|path| RepoPath::from(path.trim_start_matches("./").to_owned()))
        {
            held.pass(Step::AllowSecret, Attempt::default())?;
            let fingerprints: Vec<_> = secrets
                .extract_if(.., |secret| secret.path == path)
                .map(|secret| secret.fingerprint)
                .collect();
            if !fingerprints.is_empty() {
                held.record(Event::SecretAllowed { path, fingerprints })?;
            }
        }
        let Some(first) = secrets.first() else { return Ok(()) };
        let hint = "Take it out of the work. If it is a harmless fixture, the scheduler can run `review --allow-secret PATH`.";
        let message = format!(
            "the work adds {}, the first at {}:{}",
            counted(secrets.len(), "secret"),
            first.path,
            first.line
        );
        Err(Error::new(Code::Secret, message, hint).with_detail(Detail::Secrets(secrets)))
    }
}

impl GoalTransaction<'_> {
    fn freeze(&mut self, observed: &Observed, report: Vec<u8>, receipt: Receipt) -> Result<()> {
        let (context, Observed { base, scan, judgement, .. }) = (self.context, observed);
        let repo = &context.repo;
        context.progress().phase("Freezing");
        if self.goal().base.as_ref() != Some(base) {
            self.record(Event::BaseMoved { base: base.clone() })?;
        }
        let tree = scan.freeze(repo, observed.base_tree, &judgement.changes)?;
        let (goal, number) = (self.goal().clone(), self.goal().rounds.len() + 1);
        context.store().keep_lfs_content(&goal.run, &judgement.changes)?;
        let file = |name| files::round_file(number, name);
        let patch = text_of(repo.patch(&judgement.changes, Binaries::Included)?);
        let mut superseded: Vec<_> =
            scan.seen.superseded().filter_map(|change| change.new).map(|node| node.id).collect();
        superseded.dedup();
        let frozen = Frozen {
            tree,
            commit: repo.commit(tree, &[base.commit], &goal.round_message(number), context.now())?,
            base_commit: base.commit,
            head: scan.head.commit,
            superseded,
            bytes: patch.len(),
            patch_digest: self.package.attach(&[&file(files::PATCH), files::REVIEW_PATCH], patch),
            subject: goal.subject(Some(&self.package.attach(&[&file(files::REPORT)], report))),
            ignored_paths: judgement.ignored_paths.clone(),
        };
        if let Some(previous) = goal.rounds.last() {
            self.package.attach(
                &[&file(files::INTERDIFF)],
                text_of(between(repo, &previous.frozen, &frozen, Binaries::Included)?),
            );
        }
        // A verdict that was written before its round was frozen is no verdict on it.
        crate::os::disk::remove_file(&self.package.path(&file(files::VERDICT)))?;
        self.package.attach(&[&file(files::VERDICT)], forms::verdict_form(&goal, &frozen.ignored_paths));
        self.record(Event::Frozen { round: number, frozen: Box::new(frozen), receipt })
    }
}

/// The working files are what is frozen, so `git rm --cached` alone deletes nothing.
fn warn_of_untracking(context: &Context, observed: &Observed) {
    let Observation { staged, working, .. } = &observed.scan.seen;
    let removed = staged.iter().filter(|change| change.new.is_none()).map(|change| &change.path);
    let is_still_there = |path: &&RepoPath| tree::change_at(working, path).is_none();
    let kept: Vec<_> =
        removed.filter(is_still_there).filter(|path| !observed.baseline.contains_key(path)).collect();
    if !kept.is_empty() {
        let kept = some_of(&kept);
        context
            .progress()
            .warn(&format!("only the index lacks {kept}; to take a file out of git, delete it too"));
    }
}

/// Refuses a scope that is not the goal's.
pub(crate) fn require_pinned(goal: &Goal, entries: &[String]) -> Result<()> {
    if (entries.is_empty() && goal.spec.report_only) || Scope::new(entries)? == goal.spec.paths {
        return Ok(());
    }
    let hint = format!(
        "Leave it out, or amend the scope with `{}`.",
        goal.command("scope --add PATH --reason TEXT")
    );
    Err(Error::new(Code::Tampered, format!("the scope given is not the one pinned for {}", goal.id), hint))
}

fn no_changes(context: &Context, goal: &Goal, observed: &Observed) -> Error {
    if goal.spec.report_only {
        return Error::new(
            Code::NoChanges,
            format!("the report of {} is blank, and it is all of the work", goal.id),
            "Have the worker fill in reportPath.",
        );
    }
    let dir = observed.workspace.checkout.dir.display();
    let elsewhere = context
        .scheduler()
        .ok()
        .flatten()
        .filter(|_| !goal.spec.in_place)
        .and_then(|main| Some((main.dirty_paths().ok()?, main.dir)));
    if let Some((mut strays, main)) = elsewhere {
        strays.retain(|path| goal.spec.paths.contains(path));
        if !strays.is_empty() {
            let message = format!(
                "{dir} has no changes, but {} has some in scope ({}): the work seems to have gone to the wrong place",
                main.display(),
                some_of(&strays)
            );
            return Error::new(
                Code::NoChanges,
                message,
                "Move those edits to the worktree, or cancel this goal and create one with --in-place.",
            );
        }
    }
    let ignored = &observed.judgement.ignored_paths;
    let but = if ignored.is_empty() {
        String::new()
    } else {
        format!(", apart from the ignored {}", some_of(ignored))
    };
    Error::new(Code::NoChanges, format!("{dir} has no changes{but}"), "Have the worker make its edits there.")
}
