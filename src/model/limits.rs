//! Size limits on each kind of input. Input that exceeds a limit is refused with `too_large`.

use crate::{Code, Error, Result};

const MIB: u64 = 1 << 20;

/// An upper limit on the size of one kind of input.
#[derive(Debug, Clone, Copy)]
pub struct Limit {
    /// What is counted, in the words of the error message: `bytes in a brief`, for example.
    pub what: &'static str,
    /// The largest count allowed.
    pub max: u64,
}

impl Limit {
    /// Fails with `too_large` if `count` exceeds the limit.
    pub fn check(self, count: usize) -> Result<()> {
        if count as u64 <= self.max {
            return Ok(());
        }
        Err(Error::new(
            Code::TooLarge,
            format!("more than {} {}", self.max, self.what),
            "Make it smaller, or split it.",
        ))
    }
}

macro_rules! limits {
    ($($name:ident = $most:expr, $what:literal;)+) => {
        $(#[doc = concat!("The maximum number of ", $what, ".")]
        pub const $name: Limit = Limit { what: $what, max: $most };)+
    };
}

limits! {
    BRIEF = 4 * MIB, "bytes in a brief";
    REPORT = 16 * MIB, "bytes in a report";
    VERDICT = MIB, "bytes in a verdict";
    EVIDENCE = 64 * MIB, "bytes in an evidence file";
    CONFIG = MIB, "bytes in the configuration";
    CHECKLIST = MIB, "bytes in a review checklist";
    EVENT_TEXT = MIB, "bytes in a comment";
    SCOPE_FILE = 8 * MIB, "bytes in a scope file";
    SCOPE_ENTRIES = 50_000, "entries in a scope";
    SCOPE_ENTRY = 4_096, "bytes in a scope entry";
    SCOPE_GLOBS = 2_000, "globs in a scope, once braces are expanded";
    GLOB_WILDCARDS = 32, "wildcards and braces in a scope entry";
    PLAN = 32 * MIB, "bytes in a plan";
    PLAN_BRIEFS = 512 * MIB, "bytes in all the briefs of a plan";
    GOALS = 50_000, "goals in a run";
    NESTING = 32, "levels of nesting in a YAML plan";
    ALIAS_NODES = 1_000_000, "nodes repeated by YAML aliases";
}
