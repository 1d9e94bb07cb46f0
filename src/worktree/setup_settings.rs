//! Gives `setup` git settings and hooks of its own, which are thrown away when it ends.
//!
//! Husky, lefthook and pre-commit install themselves in the git directory that all worktrees share, and
//! would leave it pointing into a worktree that is later removed. So while `setup` runs, the worktree's
//! `commondir` names a stand-in. That has its own `config`, `hooks` and `info`, and links to all the rest.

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
    git::{Checkout, Level, Repo, Setting},
    os::{
        disk::{self, SyncBatch},
        failpoint,
        lock::Lock,
    },
    sandbox::Sandbox,
};

/// The stand-in's name in the worktree's git directory.
const STAND_IN: &str = "work-package-setup";
/// The real `commondir`, while the stand-in is in use.
const SET_ASIDE: &str = "commondir.shared";

/// A worktree that uses the stand-in until this is dropped.
pub struct SetupSettings {
    git_dir: PathBuf,
    /// Tells other commands that the stand-in is not left over from a crash.
    _in_use: Lock,
}

impl SetupSettings {
    /// `checkout` is a linked worktree or a test checkout. `sandbox` is what `setup` will run in.
    pub fn begin(repo: &Repo, checkout: &Checkout, sandbox: Option<&Sandbox>) -> Result<Self> {
        let this = Self {
            _in_use: Lock::wait(&checkout.git_dir, "another `setup` in this checkout")?,
            git_dir: checkout.git_dir.clone(),
        };
        restore(&this.git_dir)?;
        let dir = Self::directory(&this.git_dir);
        let hooks = dir.join("hooks");
        fs::create_dir_all(&hooks).with_path(&hooks)?;
        for entry in disk::list(&repo.common_dir)? {
            let name = entry.file_name().unwrap_or_default();
            if name == "info" {
                SyncBatch::default().copy_tree(&entry.join(""), &dir.join(name))?;
            } else if name != "config"
                && name != "hooks"
                && entry.extension().is_none_or(|ending| ending != "lock")
            {
                symlink(&entry, dir.join(name)).with_path(&dir)?;
            }
        }
        // Git may write these for the first time while `setup` runs.
        for name in ["packed-refs", "shallow"] {
            if !disk::exists(&dir.join(name))? {
                symlink(repo.common_dir.join(name), dir.join(name)).with_path(&dir)?;
            }
        }

        let mut entries = checkout.config_entries(&repo.common_dir)?;
        let hooks_path = entries.iter().rfind(|entry| entry.setting.key == "core.hookspath");
        let has_shared_hooks = hooks_path
            .and_then(|entry| entry.setting.value.as_ref())
            .is_some_and(|path| ["/", "~", ".."].iter().any(|start| path.starts_with_str(start)));
        // What they include is among the entries already.
        entries.retain(|entry| {
            !["include.", "includeif."].iter().any(|start| entry.setting.key.starts_with_str(start))
        });
        for (level, name) in [(Level::Global, "global"), (Level::Repository, "config")] {
            let own = entries.iter().filter(|entry| entry.level == level);
            let mut settings = match sandbox {
                Some(sandbox) => sandbox.git_settings(own, level)?,
                None => own.map(|entry| entry.setting.clone()).collect(),
            };
            if level == Level::Repository && has_shared_hooks {
                settings.retain(|setting| setting.key != "core.hookspath");
                settings.push(Setting::new("core.hookspath", hooks.as_os_str().as_encoded_bytes()));
            }
            disk::replace(&dir.join(name), &Setting::file_of(settings), 0o600)?;
        }

        let (link, aside) = (this.git_dir.join("commondir"), this.git_dir.join(SET_ASIDE));
        let mut saved = SyncBatch::default();
        saved.write(&aside, &fs::read(&link).with_path(&link)?, 0o666)?;
        saved.sync()?;
        disk::replace(&link, &[dir.as_os_str().as_encoded_bytes(), b"\n"].concat(), 0o666)?;
        failpoint::step("setup")?;
        Ok(this)
    }

    /// The stand-in of the worktree with this git directory.
    pub fn directory(git_dir: &Path) -> PathBuf {
        git_dir.join(STAND_IN)
    }

    /// The variable that sends `git config --global` to the stand-in too.
    pub fn variables(&self) -> [(OsString, OsString); 1] {
        [("GIT_CONFIG_GLOBAL".into(), Self::directory(&self.git_dir).join("global").into())]
    }

    /// Puts the shared settings back. Dropping this does too, but cannot report a failure.
    pub fn end(self) -> Result<()> {
        restore(&self.git_dir)
    }

    /// Puts the shared settings back in a worktree whose `setup` was killed, and says whether it was one.
    pub fn recover(git_dir: &Path) -> Result<bool> {
        if !disk::exists(&git_dir.join(SET_ASIDE))? {
            return Ok(false);
        }
        let Some(_unused) = Lock::attempt(git_dir)? else { return Ok(false) };
        restore(git_dir).map(|()| true)
    }
}

impl Drop for SetupSettings {
    fn drop(&mut self) {
        // After a failure here, the next command recovers the worktree.
        drop(restore(&self.git_dir));
    }
}

fn restore(git_dir: &Path) -> Result<()> {
    let aside = git_dir.join(SET_ASIDE);
    fs::rename(&aside, git_dir.join("commondir")).if_exists(&aside)?;
    disk::remove_tree(&SetupSettings::directory(git_dir))
}
