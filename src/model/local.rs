//! Facts about a goal that are true on one machine only, such as paths and the user's own settings.
//!
//! They are kept out of the journal, which can be shared. The journal holds their digest, so a worker
//! cannot change them unnoticed.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{guard::Baseline, ids::Digest, path::RepoPath};

/// The local facts that go with one event.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LocalFacts {
    /// With `started` and `set-up`: the workspace from now on.
    #[serde(rename = "place", default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<LocalWorkspace>,
    /// With `released`: where the worktree's ignored files were copied, relative to the main checkout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rescued_path: Option<PathBuf>,
}

/// Where a goal is worked on, and what that place was like before the worker came.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LocalWorkspace {
    /// The directory, relative to the main checkout.
    pub path: PathBuf,
    /// Git's name for the worktree. For the main checkout it is empty.
    pub name: String,
    /// Whether the target existed when the goal started.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub had_target: bool,
    /// The target's upstream when the goal started, as a full ref name.
    pub upstream: Option<String>,
    /// The git settings that changes are judged under.
    pub settings: PinnedSettings,
    /// What differed from the base before the worker came.
    #[serde(rename = "forgiven")]
    pub baseline: Baseline,
}

/// The git settings from outside the tree that decide what counts as a change. A worker can edit the
/// originals, so they are copied when the goal starts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PinnedSettings {
    /// `core.fileMode`.
    pub file_mode: bool,
    /// `core.symlinks`.
    pub symlinks: bool,
    /// `core.ignoreCase`.
    pub ignore_case: bool,
    /// `core.autocrlf`.
    pub autocrlf: String,
    /// `core.eol`.
    pub eol: String,
    /// The digest of the user's attributes file and `info/attributes`.
    pub attributes: Digest,
    /// Whether those two files might name a filter, as Git LFS does.
    pub may_filter: bool,
    /// The text of the user's excludes file and `info/exclude`.
    pub excludes: String,
    /// The text of each `.gitignore` that differed from the base's, by directory.
    pub ignore_files: BTreeMap<RepoPath, String>,
}
