//! `check`: checks the scope, and freezes nothing.
//!
//! It has two modes. For a goal, it checks the workspace as `review` would. Without a package, as in a CI
//! job, it checks the changes since a merge base against a scope that the request gives.

use std::{collections::BTreeMap, fs, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Code, Detail, Error, Result,
    error::IoContext,
    git::{Checkout, GitConfig, Repo},
    model::{
        guard::{Baseline, Judgement, Observation},
        ids::{Digest, ObjectId},
        path::RepoPath,
        scope::Scope,
        tree::{self, Change},
    },
    scan::{Keep, ScanRequest, Workspace},
    workflow::{input, inspection},
};

/// Check the scope, and change nothing
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Check {
    /// The scope, as a JSON array of paths. With --base, no package is needed
    #[arg(long, value_name = "FILE")]
    pub paths_file: Option<PathBuf>,
    /// An entry of the scope; may be repeated
    #[arg(long = "path", value_name = "PATH")]
    pub paths: Vec<String>,
    /// Measure from the merge base with this commit
    #[arg(long, value_name = "REV")]
    pub base: Option<String>,
    /// Check this commit alone [default: HEAD, the index and the working files]
    #[arg(long, value_name = "REV")]
    pub head: Option<String>,
    /// The digest that the scope must have, so that a change cannot widen its own
    #[arg(long, value_name = "SHA256")]
    pub scope_digest: Option<Digest>,
    /// The goal.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// A check that passed: every change is in scope.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Checked {
    /// The paths that differ from `base_commit`.
    pub changed_paths: Vec<RepoPath>,
    /// The paths that were left out of the check because of ignore rules newer than the base.
    pub ignored_paths: Vec<String>,
    /// The goal's base, or the merge base for a check without a package.
    pub base_commit: ObjectId,
    /// The digest of the scope, which `--scope-digest` can pin.
    pub scope_digest: Digest,
}

impl Operation for Check {
    type Outcome = Checked;

    fn run(self, context: &Context) -> Result<Checked> {
        let entries = input::scope_entries(context, self.paths_file.as_deref(), &self.paths)?;
        if let Some(revision) = &self.base {
            // `--base` must name a commit even for a goal, which is checked against its own base.
            let base = resolve(&context.repo, revision)?;
            if self.has_scope() && self.who.goal.is_none() {
                return check_without_package(context, &self, &Scope::new(&entries)?, base);
            }
        }
        if self.head.is_some() || (self.has_scope() && self.who.goal_id_if_any(context)?.is_none()) {
            return Err(Error::usage(
                "a check without a package needs a scope and --base",
                "Pass --paths-file FILE --base REV, and no --goal.",
            ));
        }
        check_goal(context, &self, &entries)
    }
}

impl Check {
    /// The digest of the scope that this request would check against: its own, or else its goal's.
    pub fn digest(&self, context: &Context) -> Result<Digest> {
        if self.has_scope() {
            let entries = input::scope_entries(context, self.paths_file.as_deref(), &self.paths)?;
            Ok(Scope::new(&entries)?.digest())
        } else {
            Ok(self.who.package(context)?.goal.spec.paths.digest())
        }
    }

    fn has_scope(&self) -> bool {
        self.paths_file.is_some() || !self.paths.is_empty()
    }
}

impl Checked {
    fn new(scope: &Scope, base_commit: ObjectId, judgement: Judgement) -> Self {
        Self {
            changed_paths: tree::paths(&judgement.changes),
            ignored_paths: judgement.ignored_paths,
            base_commit,
            scope_digest: scope.digest(),
        }
    }
}

/// Checks a goal's workspace. If the request has a scope too, its `entries` must equal the goal's scope.
fn check_goal(context: &Context, request: &Check, entries: &[String]) -> Result<Checked> {
    let goal = request.who.package(context)?.goal;
    if request.has_scope() {
        input::require_same_scope(&goal, entries)?;
    }
    require_pinned_digest(request, &goal.spec.paths)?;
    let inspection = inspection::require_freezable(context, &goal, Keep::Nothing, false)?;
    Ok(Checked::new(&goal.spec.paths, inspection.base.commit, inspection.judgement))
}

/// Checks the changes since the merge base of `given_base` and the head.
fn check_without_package(
    context: &Context,
    request: &Check,
    scope: &Scope,
    given_base: ObjectId,
) -> Result<Checked> {
    require_pinned_digest(request, scope)?;
    let repo = &context.repo;
    let head = resolve(repo, request.head.as_deref().unwrap_or("HEAD"))?;
    let base = merge_base(repo, given_base, head)?;
    let base_tree = repo.tree_of(base)?;
    let head_tree = repo.tree_of(head)?;
    let committed = CommittedChanges { base_tree, head_tree, changes: repo.diff(base_tree, head_tree)? };

    let observation = match &repo.here {
        Some(checkout) if request.head.is_none() => {
            observe_checkout(context, request, checkout.clone(), scope, committed)?
        }
        // With `--head`, or where there is no checkout, only the commit is checked.
        _ => Observation { working: committed.changes, ..Observation::default() },
    };
    let judgement = observation.judge(scope, &Baseline::new(), false);
    judgement.enforce().map_err(|error| match error.code() {
        // The usual hint is to amend the goal's scope, but here there is no goal.
        Code::OutOfScope => {
            error.with_hint("Undo these changes, or have whoever keeps the scope add them to it.")
        }
        _ => error,
    })?;
    Ok(Checked::new(scope, base, judgement))
}

/// Refuses a scope whose digest differs from `--scope-digest`.
fn require_pinned_digest(request: &Check, scope: &Scope) -> Result<()> {
    let Some(pinned) = &request.scope_digest else { return Ok(()) };
    let digest = scope.digest();
    if digest == *pinned {
        return Ok(());
    }
    let message = format!("the scope's digest is {digest}, not the pinned {pinned}");
    let hint = "Put the scope back, or have whoever keeps the pinned digest change it.";
    Err(Error::new(Code::Tampered, message, hint).with_detail(Detail::ScopeDigest(digest)))
}

/// How the head commit differs from the merge base.
struct CommittedChanges {
    base_tree: ObjectId,
    head_tree: ObjectId,
    changes: Vec<Change>,
}

/// Finds how a checkout differs from the merge base.
///
/// The working files are compared with HEAD, and the result is added to the committed changes. If they
/// were compared with the base, committed files would go through filters that the change itself can
/// choose in `.gitattributes`.
fn observe_checkout(
    context: &Context,
    request: &Check,
    checkout: Checkout,
    scope: &Scope,
    committed: CommittedChanges,
) -> Result<Observation> {
    let repo = &context.repo;
    let mut settings = GitConfig::read(&checkout, &repo.common_dir)?.settings()?;
    // Although the scan starts from HEAD, the base's ignore rules decide which new files are left out.
    for Change { path, .. } in &committed.changes {
        if path.name() == b".gitignore" {
            let rules = repo.file_at(committed.base_tree, path)?.unwrap_or_default();
            settings.ignore_files.insert(path.parent(), String::from_utf8_lossy(&rules).into_owned());
        }
    }
    let scope_file = scope_file_path(context, request, &checkout);
    let stat_cache_path = context.store().local().stat_cache_of_checkout(&checkout.name());
    let scan_request =
        ScanRequest { base: committed.head_tree, scope, keep: Keep::Nothing, rehash: false, limit: None };
    let mut observation =
        Workspace { repo, checkout, settings, stat_cache_path }.scan(scan_request)?.observation;

    // A CI job may write the scope file into the checkout. While it is untracked, it is no part of the change.
    if let Some(scope_file) = scope_file
        && !observation.staged.iter().any(|change| change.path == scope_file)
    {
        observation.working.retain(|change| change.old.is_some() || change.path != scope_file);
    }
    observation.working = combine_changes(&committed.changes, observation.working);
    observation.committed = committed.changes;
    Ok(observation)
}

/// The path of `--paths-file` relative to `checkout`, if the request names a file that exists.
fn scope_file_path(context: &Context, request: &Check, checkout: &Checkout) -> Option<RepoPath> {
    let file = context.dir.join(request.paths_file.as_ref()?).canonicalize().ok()?;
    Some(RepoPath::of(&file, &checkout.dir))
}

/// The net effect of the `earlier` changes followed by the `later` ones.
fn combine_changes(earlier: &[Change], later: Vec<Change>) -> Vec<Change> {
    let mut by_path: BTreeMap<_, _> =
        earlier.iter().map(|change| (change.path.clone(), change.clone())).collect();
    for change in later {
        by_path.entry(change.path.clone()).and_modify(|combined| combined.new = change.new).or_insert(change);
    }
    by_path.into_values().filter(|change| change.old != change.new).collect()
}

const UNSHALLOW_HINT: &str = "This clone is shallow. Fetch the history with \
    `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`, or check out with \
    `fetch-depth: 0` (GitHub Actions) or `GIT_DEPTH: 0` (GitLab).";

/// The commit that `revision` names. The clone of a CI job often lacks a branch, or has it only as
/// `origin/BRANCH`, so the error has a hint for each case.
fn resolve(repo: &Repo, revision: &str) -> Result<ObjectId> {
    repo.resolve(revision).map_err(|error| {
        if repo.resolve(&format!("origin/{revision}")).is_ok() {
            error.with_hint(format!("This clone has no such branch of its own. Name origin/{revision}."))
        } else if repo.is_shallow() {
            error.with_hint(format!("{UNSHALLOW_HINT} Name a fetched branch as origin/BRANCH."))
        } else {
            error
        }
    })
}

/// The merge base of two commits. In a shallow clone, this refuses one that may not be the true merge base.
fn merge_base(repo: &Repo, given_base: ObjectId, head: ObjectId) -> Result<ObjectId> {
    let both = format!("{} and {}", given_base.short(), head.short());
    let Some(base) = repo.merge_base(given_base, head)? else {
        let hint =
            if repo.is_shallow() { UNSHALLOW_HINT } else { "Name a base that this commit branched from." };
        return Err(Error::new(Code::NoMergeBase, format!("{both} have no merge base here"), hint));
    };
    if base == given_base || base == head {
        return Ok(base);
    }
    // If history is cut off between `base` and either commit, the missing part may hold a newer merge base.
    // A check from the older one would miss a change that undoes what the target did between the two.
    for boundary in shallow_commits(repo)? {
        let is_in_history = repo.reaches(head, boundary)? || repo.reaches(given_base, boundary)?;
        if is_in_history && !repo.reaches(base, boundary)? {
            let message =
                format!("the merge base of {both} may lie behind {}, where history ends", boundary.short());
            return Err(Error::new(Code::NoMergeBase, message, UNSHALLOW_HINT));
        }
    }
    Ok(base)
}

/// The commits at which the history of a shallow clone is cut off.
fn shallow_commits(repo: &Repo) -> Result<Vec<ObjectId>> {
    let file = repo.common_dir.join("shallow");
    let listed = fs::read_to_string(&file).if_exists(&file)?.unwrap_or_default();
    Ok(listed.lines().filter_map(|commit| repo.resolve(commit).ok()).collect())
}
