//! What a caller asks of a scan.

use super::SizeLimit;
use crate::model::{ids::ObjectId, scope::Scope};

/// What to compare a workspace with, and what to keep afterwards.
#[derive(Clone, Copy)]
pub struct ScanRequest<'a> {
    /// The id of the base's tree, not of its commit.
    pub base: ObjectId,
    pub scope: &'a Scope,
    pub keep: Keep,
    /// Hash every file, and neither read nor write the stat cache.
    pub rehash: bool,
    pub limit: Option<SizeLimit<'a>>,
}

/// What a scan saves, besides its list of changes.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    /// The scan writes nothing at all.
    Nothing,
    /// The scan may update the stat cache, but keeps no file's content.
    StatData,
    /// The scan also keeps the content of the changed files in scope, so that they can be frozen.
    InScope,
    /// The scan also keeps the content of every changed file.
    All,
}
