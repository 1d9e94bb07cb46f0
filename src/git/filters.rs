//! Confines the clean and smudge filters that git runs in a confined worker's checkout.
//!
//! The user configured each filter's command, but that command often runs a script or reads settings
//! from the checkout. A worker who edited those files could otherwise run code outside its sandbox.

use std::{collections::BTreeMap, fs, path::Path};

use bstr::ByteSlice;

use super::Checkout;
use crate::{
    Result,
    error::IoContext,
    os::{disk, process},
};

/// If this file exists in a checkout's git directory, the checkout's filters are confined.
pub const CONFINE_FILTERS_FILE: &str = "work-package/confine-filters";

/// Filter programs that we never confine. They run nothing from the checkout, and they need to write
/// to the git directory or to reach the network.
const TRUSTED_PROGRAMS: [&str; 2] = ["git-lfs", "git-crypt"];

/// One filter's commands, by the last part of their key: `clean`, `smudge` or `process`.
type FilterCommands = BTreeMap<String, String>;

impl Checkout {
    /// Records whether this checkout's filters are confined from now on.
    pub fn confine_filters(&self, confined: bool) -> Result<()> {
        let mark = self.git_dir.join(CONFINE_FILTERS_FILE);
        let was_confined = disk::exists(&mark)?;
        if confined && !was_confined {
            fs::create_dir_all(disk::parent(&mark)).with_path(&mark)?;
            fs::write(&mark, "").with_path(&mark)?;
        } else if was_confined && !confined {
            disk::remove_file(&mark)?;
        }
        Ok(())
    }

    /// Whether this checkout's filters are confined. A submodule's are if its superproject's are.
    pub fn has_confined_filters(&self) -> Result<bool> {
        // A submodule's git directory is below `modules` in its superproject's git directory.
        let superprojects = self.git_dir.ancestors().filter(|dir| dir.ends_with("modules")).map(disk::parent);
        for git_dir in superprojects.chain([self.git_dir.as_path()]) {
            if disk::exists(&git_dir.join(CONFINE_FILTERS_FILE))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The `-c` settings that make git run this checkout's filters in bubblewrap, or none if they
    /// are not confined. `stores_blobs` says whether git is about to store working files as blobs.
    pub(super) fn filter_overrides(&self, stores_blobs: bool) -> Result<Vec<String>> {
        if !self.has_confined_filters()? || process::is_sandbox_off() {
            return Ok(Vec::new());
        }
        let mut overrides = Vec::new();
        for (filter, commands) in self.configured_filters()? {
            if commands.values().all(|command| is_trusted(command)) {
                continue;
            }
            // A clean filter may fail under confinement. Unless the filter is required, git would
            // then store the file unfiltered, with whatever the filter was meant to remove.
            let can_clean = commands.keys().any(|kind| kind != "smudge");
            if stores_blobs && can_clean {
                overrides.push(format!("{filter}.required=true"));
            }
            for (kind, command) in &commands {
                overrides.push(format!("{filter}.{kind}={}", confined_command(kind, command)));
            }
        }
        Ok(overrides)
    }

    /// The commands of each filter in the configuration, by `filter.NAME`.
    fn configured_filters(&self) -> Result<BTreeMap<String, FilterCommands>> {
        let listing = self.git(&["config", "--list", "-z"]).run()?;
        let mut filters = BTreeMap::<String, FilterCommands>::new();
        for setting in listing.to_str_lossy().split('\0') {
            if let Some((key, command)) = setting.split_once('\n')
                && let Some((filter, kind)) = key.rsplit_once('.')
                && filter.starts_with("filter.")
                && ["clean", "smudge", "process"].contains(&kind)
            {
                filters.entry(filter.to_owned()).or_default().insert(kind.to_owned(), command.to_owned());
            }
        }
        // The last value of a key wins, and an empty one turns the command off.
        for commands in filters.values_mut() {
            commands.retain(|_, command| !command.is_empty());
        }
        Ok(filters)
    }
}

/// Whether `command` runs one of [`TRUSTED_PROGRAMS`] and nothing else.
fn is_trusted(command: &str) -> bool {
    let program = shlex::split(command).and_then(|words| words.into_iter().next()).unwrap_or_default();
    // A relative path such as `bin/git-lfs` would be a file in the checkout.
    let is_outside_checkout = !program.contains('/') || program.starts_with('/');
    let has_trusted_name = TRUSTED_PROGRAMS.iter().any(|name| Path::new(&program).ends_with(name));
    let may_run_more = command.contains([';', '|', '&', '$', '`', '\n']);
    is_outside_checkout && has_trusted_name && !may_run_more
}

/// Wraps a filter's command so that it has no network, and can write only to its own temporary directory.
fn confined_command(kind: &str, command: &str) -> String {
    let wrapper = format!("{} --unshare-net --setenv TMPDIR /dev/shm -- sh -c", process::BUBBLEWRAP);
    if kind == "process" {
        return format!("{wrapper} {}", single_quote(command));
    }
    // Git replaces `%f` with a path that it has already quoted, so `%f` must stay outside our quotes.
    // We pass it to the script as `$1`. `%%` is a literal percent sign, so `%%f` is left alone.
    let parts: Vec<_> = command.split("%%").map(|part| part.replace("%f", "\"$1\"")).collect();
    let script = parts.join("%%");
    format!("{wrapper} {} sh %f", single_quote(&script))
}

fn single_quote(script: &str) -> String {
    format!("'{}'", script.replace('\'', r"'\''"))
}
