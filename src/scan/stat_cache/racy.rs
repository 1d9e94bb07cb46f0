//! Decides when a file's stat data can be trusted to show the next write.
//!
//! The stat cache assumes that every write changes a file's ctime. But the clock that the kernel uses
//! for file times moves in ticks, and two writes in the same tick get the same ctime. So this can
//! happen, all within one tick:
//!
//! 1. A worker writes a file.
//! 2. A scan reads the file, finds that it matches the base, and caches its stat data.
//! 3. The worker writes other content of the same size. The stat data does not change.
//!
//! Every later scan would skip the file and miss the second write. Git has the same problem with its
//! index, and calls such a file "racily clean".
//!
//! The rule that prevents this is: cache stat data only if the tick of its ctime was over before the
//! file was read. There are two ways to keep the rule:
//!
//! - A scan reads the clock before it reads any file. [`Seen::settled`] then rejects the stat data that
//!   is not older than that time, and the next scan hashes those files again.
//! - A new checkout has only just written its files, but no worker can reach them yet. It caches their
//!   stat data, and calls [`wait_until_past`] before it hands the worktree over.

use std::{fs, path::Path, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    git::{SECOND, StatData},
    os::platform,
};

/// Stat data that is safe to cache, because any later write will change it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TrustedStat {
    pub(in crate::scan) stat: StatData,
    /// Whether the file was exactly as a checkout wrote it. If not, git sees no difference from the
    /// blob, but a worker may have changed the file's permissions or line endings.
    pub(in crate::scan) pristine: bool,
}

impl TrustedStat {
    /// Returns `None` if the tick of `stat` may still have been running at the time `clock`. The caller
    /// must have read `clock` before it read the file.
    pub fn unless_racy(stat: StatData, clock: i64, pristine: bool) -> Option<Self> {
        // A ctime in whole seconds suggests a coarse file system, where a tick can last two seconds.
        let margin = if stat.ctime % SECOND == 0 { 2 * SECOND } else { 0 };
        let is_tick_over = stat.ctime.saturating_add(margin) < clock;
        is_tick_over.then_some(Self { stat, pristine })
    }
}

/// Waits until the tick that contains `time` is over, so that every later write gets a later ctime.
/// `probe` is a file on the same file system, whose ctime this function may change.
pub fn wait_until_past(time: i64, probe: &Path) {
    loop {
        // If `time` is a second or more ahead, the clock was set back, and new ctimes differ anyway.
        let time_ahead = time - platform::file_clock();
        if !(0..SECOND).contains(&time_ahead) {
            return;
        }
        if touch(probe).is_some_and(|ctime| ctime > time) {
            return;
        }
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Updates the ctime of the file at `path`, and returns it. The mtime stays the same.
///
/// Since Linux 6.13, changing a file whose times were just read ends the tick for all files, so this
/// usually makes waiting unnecessary.
fn touch(path: &Path) -> Option<i64> {
    let file = fs::File::open(path).ok()?;
    let mtime = file.metadata().ok()?.modified().ok()?;
    file.set_modified(mtime).ok()?;
    Some(StatData::from(rustix::fs::fstat(&file).ok()?).ctime)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_after_the_wait_gets_a_later_ctime() {
        let directory = tempfile::tempdir().unwrap();
        let [probe, old, new] = ["probe", "old", "new"].map(|name| directory.path().join(name));
        let write = |path: &Path| {
            fs::write(path, "x").unwrap();
            StatData::from(rustix::fs::lstat(path).unwrap()).ctime
        };
        write(&probe);
        for _ in 0..50 {
            let time = write(&old);
            wait_until_past(time, &probe);
            assert!(write(&new) > time);
            fs::remove_file(&new).unwrap();
        }
    }
}
