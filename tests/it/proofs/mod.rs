//! Kinds of repository, races, crashes, damage and limits.

mod agreeing;
mod crashes;
mod damage;
mod limits;
mod races;
mod repositories;
mod stored;
mod syncing;

use crate::harness::Sandbox;

impl Sandbox {
    /// Checks that neither git nor `doctor` finds anything wrong.
    #[track_caller]
    fn assert_sound(&self) {
        self.sh("git fsck --strict --no-dangling 2>&1 | grep -E '^(error|missing|broken|fatal)' && exit 1; git fsck --no-dangling");
        let diagnosis = self.wp("doctor").ok();
        assert_eq!(diagnosis["healthy"], true, "{diagnosis}");
    }
}
