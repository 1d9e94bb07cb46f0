//! Gives `setup` its own git configuration and hooks, which are thrown away when it ends.
//!
//! Husky, lefthook and pre-commit install themselves in the common git directory, which all worktrees share.
//! They would leave it pointing into a worktree that is later removed. So while `setup` runs, the worktree's
//! `commondir` file names a temporary common directory. That directory has its own `config`, `hooks` and
//! `info`, and a symbolic link to everything else in the real one.

use std::{
    ffi::OsString,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;

use crate::{
    Result,
    error::IoContext,
    git::{Checkout, ConfigLevel, Repo, Setting, setup_common_dir},
    os::{
        disk::{self, SyncBatch},
        failpoint,
        lock::Lock,
    },
    sandbox::Sandbox,
};

/// The copy of the original `commondir` file, which exists while the temporary directory is in use.
const COMMONDIR_BACKUP: &str = "commondir.shared";
/// The file in the temporary common directory that replaces the user's global configuration.
const GLOBAL_CONFIG: &str = "global";
const HOOKS_PATH_KEY: &str = "core.hookspath";

/// Keeps a worktree on a temporary common directory until this is dropped.
pub struct SetupSettings {
    git_dir: PathBuf,
    /// Tells other commands that the temporary directory is in use, and was not left by a crash.
    _lock: Lock,
}

impl SetupSettings {
    /// Switches `checkout`, a linked worktree or a test checkout, to a new temporary common directory.
    /// `sandbox` is the one that `setup` will run in, if any.
    pub fn begin(repo: &Repo, checkout: &Checkout, sandbox: Option<&Sandbox>) -> Result<Self> {
        let git_dir = &checkout.git_dir;
        let lock = Lock::wait(git_dir, "another `setup` in this checkout")?;
        // If a step below fails, dropping `guard` undoes the earlier ones.
        let guard = Self { git_dir: git_dir.clone(), _lock: lock };
        restore_commondir(git_dir)?;

        let temp_dir = setup_common_dir(git_dir);
        mirror_common_dir(&repo.common_dir, &temp_dir)?;
        write_config_files(repo, checkout, sandbox, &temp_dir)?;
        redirect_commondir(git_dir, &temp_dir)?;
        failpoint::step("setup")?;
        Ok(guard)
    }

    /// The environment that makes `git config --global` use the temporary directory too.
    pub fn variables(&self) -> [(OsString, OsString); 1] {
        [("GIT_CONFIG_GLOBAL".into(), setup_common_dir(&self.git_dir).join(GLOBAL_CONFIG).into())]
    }

    /// Switches back to the real common directory. Dropping `self` does the same, but cannot
    /// report a failure.
    pub fn end(self) -> Result<()> {
        restore_commondir(&self.git_dir)
    }

    /// If `setup` was killed in this worktree, switches back to the real common directory and returns `true`.
    pub fn recover(git_dir: &Path) -> Result<bool> {
        if !disk::exists(&git_dir.join(COMMONDIR_BACKUP))? {
            return Ok(false);
        }
        // If the lock is taken, `setup` is still running.
        let Some(_lock) = Lock::try_acquire(git_dir)? else { return Ok(false) };
        restore_commondir(git_dir)?;
        Ok(true)
    }
}

impl Drop for SetupSettings {
    fn drop(&mut self) {
        // If this fails, the next command recovers the worktree.
        let _ = restore_commondir(&self.git_dir);
    }
}

/// Creates `temp_dir` with an empty `hooks`, a copy of `info`, and links to the rest of `common_dir`. The
/// configuration and git's lock files are left out.
fn mirror_common_dir(common_dir: &Path, temp_dir: &Path) -> Result<()> {
    let hooks = temp_dir.join("hooks");
    fs::create_dir_all(&hooks).with_path(&hooks)?;
    for entry in disk::list(common_dir)? {
        let name = entry.file_name().unwrap_or_default();
        let is_lock_file = entry.extension().is_some_and(|extension| extension == "lock");
        if name == "info" {
            // The trailing slash makes the copy follow `info` if it is a link.
            SyncBatch::default().copy_tree(&entry.join(""), &temp_dir.join(name))?;
        } else if name != "config" && name != "hooks" && !is_lock_file {
            symlink(&entry, temp_dir.join(name)).with_path(temp_dir)?;
        }
    }
    // Git may create these files while `setup` runs, so they need a link even if they do not exist yet.
    for name in ["packed-refs", "shallow"] {
        if !disk::exists(&temp_dir.join(name))? {
            symlink(common_dir.join(name), temp_dir.join(name)).with_path(temp_dir)?;
        }
    }
    Ok(())
}

/// Copies the global and the repository's configuration into `temp_dir`, filtered by `sandbox` if
/// there is one.
fn write_config_files(
    repo: &Repo,
    checkout: &Checkout,
    sandbox: Option<&Sandbox>,
    temp_dir: &Path,
) -> Result<()> {
    let mut entries = checkout.config_entries(&repo.common_dir)?;
    // If `core.hooksPath` leads out of the worktree, `setup` would install hooks there for every checkout.
    let has_shared_hooks = entries
        .iter()
        .rfind(|entry| entry.setting.key == HOOKS_PATH_KEY)
        .and_then(|entry| entry.setting.value.as_ref())
        .is_some_and(|path| ["/", "~", ".."].iter().any(|prefix| path.starts_with_str(prefix)));
    // Git has already expanded the includes into entries, so the directives themselves can go.
    entries.retain(|entry| {
        !["include.", "includeif."].iter().any(|prefix| entry.setting.key.starts_with_str(prefix))
    });

    for (level, file_name) in [(ConfigLevel::Global, GLOBAL_CONFIG), (ConfigLevel::Repository, "config")] {
        let at_level = entries.iter().filter(|entry| entry.level == level);
        let mut settings = match sandbox {
            Some(sandbox) => sandbox.visible_git_settings(at_level, level)?,
            None => at_level.map(|entry| entry.setting.clone()).collect(),
        };
        if level == ConfigLevel::Repository && has_shared_hooks {
            let hooks = temp_dir.join("hooks");
            settings.retain(|setting| setting.key != HOOKS_PATH_KEY);
            settings.push(Setting::new(HOOKS_PATH_KEY, hooks.as_os_str().as_encoded_bytes()));
        }
        disk::replace(&temp_dir.join(file_name), &Setting::to_config_file(settings), 0o600)?;
    }
    Ok(())
}

/// Points the `commondir` file at `temp_dir`. The backup is synced first, so that a crash cannot lose it.
fn redirect_commondir(git_dir: &Path, temp_dir: &Path) -> Result<()> {
    let commondir = git_dir.join("commondir");
    let original = fs::read(&commondir).with_path(&commondir)?;
    let mut backup = SyncBatch::default();
    backup.write(&git_dir.join(COMMONDIR_BACKUP), &original, 0o666)?;
    backup.sync()?;
    disk::replace(&commondir, &[temp_dir.as_os_str().as_encoded_bytes(), b"\n"].concat(), 0o666)
}

/// Puts the original `commondir` file back if there is a backup, and deletes the temporary common directory.
fn restore_commondir(git_dir: &Path) -> Result<()> {
    let backup = git_dir.join(COMMONDIR_BACKUP);
    fs::rename(&backup, git_dir.join("commondir")).if_exists(&backup)?;
    disk::remove_tree(&setup_common_dir(git_dir))
}
