//! `check`: the scope check alone.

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

/// Changes that are all in scope.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Checked {
    /// What changed.
    pub changed_paths: Vec<RepoPath>,
    /// What later ignore rules hide.
    pub ignored_paths: Vec<String>,
    /// What it was measured from.
    pub base_commit: ObjectId,
    /// The scope's digest.
    pub scope_digest: Digest,
}

impl Operation for Check {
    type Outcome = Checked;

    fn run(self, context: &Context) -> Result<Checked> {
        let entries = input::scope_entries(context, self.paths_file.as_deref(), &self.paths)?;
        let base = self.base.as_deref().map(|revision| resolve(&context.repo, revision)).transpose()?;
        let (scope, base_commit, judgement) =
            match base.filter(|_| self.has_scope() && self.who.goal.is_none()) {
                Some(base) => {
                    let scope = Scope::new(&entries)?;
                    self.require_digest(&scope)?;
                    let (base, judgement) = self.without_package(context, &scope, base)?;
                    (scope, base, judgement)
                }
                None if self.head.is_some()
                    || (self.has_scope() && self.who.goal_id_if_any(context)?.is_none()) =>
                {
                    return Err(Error::usage(
                        "a check without a package needs a scope and --base",
                        "Pass --paths-file FILE --base REV, and no --goal.",
                    ));
                }
                None => {
                    let goal = self.who.package(context)?.goal;
                    if self.has_scope() {
                        input::require_same_scope(&goal, &entries)?;
                    }
                    self.require_digest(&goal.spec.paths)?;
                    let inspection = inspection::require_freezable(context, &goal, Keep::Nothing, false)?;
                    (goal.spec.paths, inspection.base.commit, inspection.judgement)
                }
            };
        Ok(Checked {
            changed_paths: tree::paths(&judgement.changes),
            ignored_paths: judgement.ignored_paths,
            base_commit,
            scope_digest: scope.digest(),
        })
    }
}

impl Check {
    /// The digest of the scope that this request would check against: its own, or else its goal's.
    pub fn digest(&self, context: &Context) -> Result<Digest> {
        let scope = match self.has_scope() {
            true => Scope::new(&input::scope_entries(context, self.paths_file.as_deref(), &self.paths)?)?,
            false => self.who.package(context)?.goal.spec.paths,
        };
        Ok(scope.digest())
    }

    fn has_scope(&self) -> bool {
        self.paths_file.is_some() || !self.paths.is_empty()
    }

    fn require_digest(&self, scope: &Scope) -> Result<()> {
        let digest = scope.digest();
        let Some(pinned) = self.scope_digest.as_ref().filter(|pinned| **pinned != digest) else {
            return Ok(());
        };
        let message = format!("the scope's digest is {digest}, not the pinned {pinned}");
        let hint = "Put the scope back, or have whoever keeps the pinned digest change it.";
        Err(Error::new(Code::Tampered, message, hint).with_detail(Detail::ScopeDigest(digest)))
    }

    /// The merge base with `other`, and the changes since then, which are all in scope.
    fn without_package(
        &self,
        context: &Context,
        scope: &Scope,
        other: ObjectId,
    ) -> Result<(ObjectId, Judgement)> {
        let repo = &context.repo;
        let head = resolve(repo, self.head.as_deref().unwrap_or("HEAD"))?;
        let base = merge_base(repo, other, head)?;
        let trees = (repo.tree_of(base)?, repo.tree_of(head)?);
        let committed = repo.diff(trees.0, trees.1)?;
        let seen = match repo.here.clone().filter(|_| self.head.is_none()) {
            None => Observation { working: committed, ..Observation::default() },
            Some(checkout) => self.observe(context, checkout, scope, trees, committed)?,
        };
        let judgement = seen.judge(scope, &Baseline::new(), false);
        judgement.enforce().map_err(|error| match error.code() {
            // There is no goal whose scope could be amended.
            Code::OutOfScope => {
                error.with_hint("Undo these changes, or have whoever keeps the scope add them to it.")
            }
            _ => error,
        })?;
        Ok((base, judgement))
    }

    /// What a checkout holds beyond the base. Its files are compared with HEAD, and HEAD with the
    /// base, so that no committed file goes through a filter that the change's own attributes chose.
    fn observe(
        &self,
        context: &Context,
        checkout: Checkout,
        scope: &Scope,
        (base_tree, head_tree): (ObjectId, ObjectId),
        committed: Vec<Change>,
    ) -> Result<Observation> {
        let repo = &context.repo;
        let mut settings = GitConfig::read(&checkout, &repo.common_dir)?.settings()?;
        // It is still the base's ignore rules that say which new files are no part of the change.
        for path in committed.iter().map(|change| &change.path).filter(|path| path.name() == b".gitignore") {
            let rules = repo.file_at(base_tree, path)?.unwrap_or_default();
            settings.ignore_files.insert(path.parent(), String::from_utf8_lossy(&rules).into_owned());
        }
        let scope_file = self.paths_file.as_ref().and_then(|file| context.dir.join(file).canonicalize().ok());
        let scope_file = scope_file.map(|file| RepoPath::of(&file, &checkout.dir));
        let record = context.store().local().stat_cache_of_checkout(&checkout.name());
        let look = ScanRequest { base: head_tree, scope, keep: Keep::Nothing, rehash: false, limit: None };
        let mut seen =
            Workspace { repo, checkout, settings, stat_cache_path: record }.scan(look)?.observation;

        // A scope file that the job has just written into the checkout is no part of the change.
        let unstaged = scope_file.filter(|path| seen.staged.iter().all(|change| change.path != *path));
        seen.working.retain(|change| change.old.is_some() || Some(&change.path) != unstaged.as_ref());
        Ok(Observation { working: chain(&committed, seen.working), committed, ..seen })
    }
}

/// The changes that `first` and `then` make together.
fn chain(first: &[Change], then: Vec<Change>) -> Vec<Change> {
    let mut all: BTreeMap<_, _> = first.iter().map(|change| (change.path.clone(), change.clone())).collect();
    for change in then {
        all.entry(change.path.clone()).and_modify(|earlier| earlier.new = change.new).or_insert(change);
    }
    all.into_values().filter(|change| change.old != change.new).collect()
}

const FETCH_ALL: &str = "This clone is shallow. Fetch the history with \
    `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`, or check out with \
    `fetch-depth: 0` (GitHub Actions) or `GIT_DEPTH: 0` (GitLab).";

/// The commit that `revision` names. A CI job's clone often lacks it, or has it only as `origin/…`.
fn resolve(repo: &Repo, revision: &str) -> Result<ObjectId> {
    repo.resolve(revision).map_err(|error| {
        if repo.resolve(&format!("origin/{revision}")).is_ok() {
            error.with_hint(format!("This clone has no such branch of its own. Name origin/{revision}."))
        } else if repo.is_shallow() {
            error.with_hint(format!("{FETCH_ALL} Name a fetched branch as origin/BRANCH."))
        } else {
            error
        }
    })
}

fn merge_base(repo: &Repo, other: ObjectId, head: ObjectId) -> Result<ObjectId> {
    let pair = format!("{} and {}", other.short(), head.short());
    let Some(base) = repo.merge_base(other, head)? else {
        let hint = if repo.is_shallow() { FETCH_ALL } else { "Name a base that this commit branched from." };
        return Err(Error::new(Code::NoMergeBase, format!("{pair} have no merge base here"), hint));
    };
    if base == other || base == head {
        return Ok(base);
    }
    // History that is cut off above the common ancestor may hide a newer one. Measured from the
    // older, a change that undoes the target's work in between would not be seen.
    for cut in shallow_commits(repo)? {
        if (repo.reaches(head, cut)? || repo.reaches(other, cut)?) && !repo.reaches(base, cut)? {
            let message =
                format!("the merge base of {pair} may lie behind {}, where history ends", cut.short());
            return Err(Error::new(Code::NoMergeBase, message, FETCH_ALL));
        }
    }
    Ok(base)
}

/// The commits whose parents a shallow clone lacks.
fn shallow_commits(repo: &Repo) -> Result<Vec<ObjectId>> {
    let file = repo.common_dir.join("shallow");
    let listed = fs::read_to_string(&file).if_exists(&file)?.unwrap_or_default();
    Ok(listed.lines().filter_map(|commit| repo.resolve(commit).ok()).collect())
}
