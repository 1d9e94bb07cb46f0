//! Where things are in a seal's tree, in format 2.
//!
//! ```text
//! ledger.json           only the format's version
//! events.jsonl          the run's own journal
//! index.json            how many goals there are, and the rows of those that hold their scope
//! unlanded.json         the rows of the verified goals that wait to land
//! <bucket>.json         the rows of the bucket's goals
//! <bucket>/<goal>/…     a goal's package
//! ```
//!
//! The goals are spread over buckets, so a change to one goal rewrites little, however large its run is.
//! The two lists at the top spare the gates from reading every bucket.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::model::{
    goal::Goal,
    ids::{Digest, GoalId},
    ledger::Summary,
};

/// The content of `ledger.json`. Format 1 kept the whole ledger there, with version 3, so a release
/// that knows only format 1 finds this and reports a newer format.
pub const FORMAT_MARKER: &str = "{\"schema\":\"work_package_ledger_v4\"}\n";
pub const FORMAT_MARKER_VERSION: u32 = 4;

pub const INDEX: &str = "index.json";
pub const UNLANDED: &str = "unlanded.json";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bucket(u8);

impl Bucket {
    pub const COUNT: usize = 64;

    /// Letter case is ignored, so two ids that would share a directory on some file systems share a bucket.
    pub fn of(goal: &GoalId) -> Self {
        let hash = crc32fast::hash(goal.as_str().to_ascii_lowercase().as_bytes());
        Self((hash as usize % Self::COUNT) as u8)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u8).map(Self)
    }

    pub fn number(self) -> usize {
        self.0.into()
    }

    pub fn rows_file(self) -> String {
        format!("{self}.json")
    }
}

/// The name of the bucket's directory.
impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02x}", self.0)
    }
}

/// The path in the seal of a file in a goal's package.
pub fn package_path(goal: &GoalId, name: &str) -> String {
    format!("{}/{goal}/{name}", Bucket::of(goal))
}

/// A goal's summary, as it is stored.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// How many goals of the run were created before this one.
    pub position: usize,
    pub summary: Summary,
    /// For an in-place goal, the digest of the local facts that name its checkout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub local: Option<Digest>,
}

/// A row is large, and boxing it spares much copying when thousands are read and sorted.
pub type Rows = BTreeMap<GoalId, Box<Row>>;

impl Row {
    pub fn of(goal: &Goal, position: usize) -> Self {
        let summary = Summary { checkout: None, ..Summary::of(goal) };
        let has_checkout = goal.spec.in_place && summary.paths.is_some();
        let local = if has_checkout { goal.workspace_digest.clone() } else { None };
        Self { position, summary, local }
    }
}

/// The content of [`INDEX`].
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RunIndex {
    pub goals: usize,
    pub holding: Rows,
}
