//! Confines the filters that git runs for us in a checkout that holds a confined worker's files.
//!
//! A filter's command is the user's, but it often runs a script or reads settings from the checkout.

use std::{collections::BTreeMap, fs, path::Path};

use bstr::ByteSlice;

use super::Checkout;
use crate::{
    Result,
    error::IoContext,
    os::{disk, process},
};

/// The file in a checkout's git directory that says so.
pub const CONFINED_MARK: &str = "work-package/confine-filters";

/// Programs that run nothing from the checkout, and that need the git directory or the network.
const TRUSTED: [&str; 2] = ["git-lfs", "git-crypt"];

impl Checkout {
    /// Says whether the filters in this checkout are confined from now on.
    pub fn confine_filters(&self, confined: bool) -> Result<()> {
        let mark = self.git_dir.join(CONFINED_MARK);
        match (confined, disk::exists(&mark)?) {
            (true, false) => {
                fs::create_dir_all(disk::parent(&mark)).and_then(|()| fs::write(&mark, "")).with_path(&mark)
            }
            (false, true) => disk::remove_file(&mark),
            _ => Ok(()),
        }
    }

    /// Whether they are. A submodule's git directory lies in `modules`, and goes by its superproject's.
    pub fn has_confined_filters(&self) -> Result<bool> {
        let above = self.git_dir.ancestors().filter(|dir| dir.ends_with("modules")).map(disk::parent);
        for git_dir in above.chain([self.git_dir.as_path()]) {
            if disk::exists(&git_dir.join(CONFINED_MARK))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The `-c` settings that put this checkout's filters in bubblewrap, if they are to be confined.
    /// `is_storing` says that git is about to store files as blobs.
    pub(super) fn filter_overrides(&self, is_storing: bool) -> Result<Vec<String>> {
        if !self.has_confined_filters()? || process::is_sandbox_off() {
            return Ok(Vec::new());
        }
        let listing = self.git(&["config", "--list", "-z"]).run()?;
        let mut filters = BTreeMap::<_, BTreeMap<_, _>>::new();
        for entry in listing.to_str_lossy().split('\0') {
            if let Some((key, command)) = entry.split_once('\n')
                && let Some((filter, step)) = key.rsplit_once('.')
                && filter.starts_with("filter.")
                && ["clean", "smudge", "process"].contains(&step)
            {
                filters.entry(filter.to_owned()).or_default().insert(step.to_owned(), command.to_owned());
            }
        }
        let mut overrides = Vec::new();
        for (filter, mut steps) in filters {
            steps.retain(|_, command| !command.is_empty());
            if steps.values().all(|command| is_trusted(command)) {
                continue;
            }
            // Git would pass over a filter that fails under confinement, and store what it was meant to take out.
            if is_storing && steps.keys().any(|step| step != "smudge") {
                overrides.push(format!("{filter}.required=true"));
            }
            overrides.extend(
                steps.iter().map(|(step, command)| format!("{filter}.{step}={}", confined(step, command))),
            );
        }
        Ok(overrides)
    }
}

fn is_trusted(command: &str) -> bool {
    let program = shlex::split(command).and_then(|words| words.into_iter().next()).unwrap_or_default();
    let is_installed = !program.contains('/') || program.starts_with('/');
    is_installed
        && TRUSTED.iter().any(|name| Path::new(&program).ends_with(name))
        && !command.contains([';', '|', '&', '$', '`', '\n'])
}

/// A filter's command with no network, and nothing to write to but a temporary directory of its own.
fn confined(step: &str, command: &str) -> String {
    let wrapper = format!("{} --unshare-net --setenv TMPDIR /dev/shm -- sh -c", process::BUBBLEWRAP);
    let quoted = |script: &str| format!("'{}'", script.replace('\'', r"'\''"));
    if step == "process" {
        return format!("{wrapper} {}", quoted(command));
    }
    // Git quotes the path that it puts for `%f`, so that has to stay outside our quotes.
    let parts: Vec<_> = command.split("%%").map(|part| part.replace("%f", "\"$1\"")).collect();
    format!("{wrapper} {} sh %f", quoted(&parts.join("%%")))
}
