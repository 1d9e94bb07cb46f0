//! `check`: the scope check alone.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who, review::require_pinned};
use crate::{
    Code, Error, Result,
    git::GitConfig,
    model::{
        guard::{Forgiven, Judgement, Observation},
        ids::{Digest, ObjectId},
        path::RepoPath,
        scope::Scope,
        tree,
    },
    workspace::{Keep, Look, Workspace},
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
        let given = self.paths_file.is_some() || !self.paths.is_empty();
        let entries = context.scope_entries(self.paths_file.as_deref(), &self.paths)?;
        let base = self.base.as_deref().map(|revision| context.repo.resolve(revision)).transpose()?;
        let (scope, base_commit, judgement) = match base.filter(|_| given && self.who.goal.is_none()) {
            Some(base) => {
                let scope = Scope::new(&entries)?;
                self.require_digest(&scope)?;
                let (base, judgement) = self.without_package(context, &scope, base)?;
                (scope, base, judgement)
            }
            None if self.head.is_some() || (given && context.goal_id(&self.who).is_err()) => {
                return Err(Error::usage(
                    "a check without a package needs a scope and --base",
                    "Pass --paths-file FILE --base REV, and no --goal.",
                ));
            }
            None => {
                let goal = context.package(&self.who)?.goal;
                if given {
                    require_pinned(&goal, &entries)?;
                }
                self.require_digest(&goal.spec.paths)?;
                let observed = context.observe(&goal, Keep::Nothing, false)?;
                (goal.spec.paths, observed.base.commit, observed.judgement)
            }
        };
        judgement.enforce()?;
        Ok(Checked {
            changed_paths: tree::paths(&judgement.changes),
            ignored_paths: judgement.ignored_paths,
            base_commit,
            scope_digest: scope.digest(),
        })
    }
}

impl Check {
    fn require_digest(&self, scope: &Scope) -> Result<()> {
        let Some(pinned) = self.scope_digest.as_ref().filter(|pinned| **pinned != scope.digest()) else {
            return Ok(());
        };
        let hint = "Put the scope back, or have whoever keeps the pinned digest change it.";
        Err(Error::new(
            Code::Tampered,
            format!("the scope's digest is {}, not the pinned {pinned}", scope.digest()),
            hint,
        ))
    }

    fn without_package(
        &self,
        context: &Context,
        scope: &Scope,
        other: ObjectId,
    ) -> Result<(ObjectId, Judgement)> {
        let repo = &context.repo;
        let head = repo.resolve(self.head.as_deref().unwrap_or("HEAD"))?;
        let base = repo.merge_base(other, head)?.ok_or_else(|| {
            let hint = match repo.is_shallow() {
                true => "This clone is shallow. Fetch the history with `git fetch --unshallow`, or check out with `fetch-depth: 0`.",
                false => "Name a base that this commit branched from.",
            };
            Error::new(Code::NoMergeBase, format!("{} and {} have no merge base here", other.short(), head.short()), hint)
        })?;
        let base_tree = repo.tree_of(base)?;
        let seen = match repo.here.clone().filter(|_| self.head.is_none()) {
            None => {
                Observation { working: repo.diff(base_tree, repo.tree_of(head)?)?, ..Observation::default() }
            }
            Some(checkout) => {
                let settings = GitConfig::read(&checkout, &repo.common_dir)?.settings()?;
                let (root, record) =
                    (checkout.dir.clone(), context.store().local().checkout_record(&checkout.name()));
                let mut seen = Workspace { repo, checkout, settings, record }
                    .scan(Look { base: base_tree, scope, keep: Keep::Nothing, rehash: false })?
                    .seen;
                // A scope file that the job has just written into the checkout is no part of the change.
                let own = self
                    .paths_file
                    .as_ref()
                    .and_then(|file| context.dir.join(file).canonicalize().ok())
                    .map(|file| RepoPath::of(&file, &root));
                let tracked = seen.staged.iter().any(|change| Some(&change.path) == own.as_ref());
                seen.working
                    .retain(|change| tracked || change.old.is_some() || Some(&change.path) != own.as_ref());
                seen
            }
        };
        Ok((base, seen.judge(scope, &Forgiven::new(), false)))
    }
}
