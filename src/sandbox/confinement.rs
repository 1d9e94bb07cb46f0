//! Builds the confinement of one command from what the user allows.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use super::{
    access::{self, Access},
    base_mounts::base_mounts,
    bubblewrap,
    credentials::{self, VisibleCredentials},
    git_config, home,
    mounts::{Cover, Mount, Mounts},
    objects::PrivateObjects,
    stand_ins::StandIns,
    user_path,
};
use crate::{
    Result,
    error::IoContext,
    git::{Checkout, ConfigEntry, ConfigLevel, Repo, Setting, setup_common_dir},
    model::config::Config,
    os::{
        disk,
        process::{BUBBLEWRAP, NO_SANDBOX},
        shell::{CommandOutcome, Shell},
    },
    store::Store,
};

/// What the user allows every confined command: the directories that stay writable, and the
/// credentials that stay visible.
#[derive(Debug, Clone)]
pub struct Sandbox {
    /// The directories that `--writable` names, as the caller passed them.
    writable_by_flag: Vec<PathBuf>,
    /// The canonical paths of the directories that `--writable` or the configuration names.
    writable: Vec<PathBuf>,
    visible_credentials: VisibleCredentials,
    worktree_root: PathBuf,
}

impl Sandbox {
    /// The directories in `writable_by_flag` are writable in addition to the built-in and the configured ones.
    /// A relative path in `config` is relative to `main_checkout`.
    pub(crate) fn new(
        config: &Config,
        main_checkout: &Path,
        worktree_root: &Path,
        writable_by_flag: Vec<PathBuf>,
    ) -> Result<Self> {
        let mut configured = Vec::new();
        for dir in &config.writable {
            let dir = main_checkout.join(disk::expand_home(dir));
            fs::create_dir_all(&dir).with_path(&dir)?;
            configured.push(dir);
        }
        let writable =
            configured.iter().chain(&writable_by_flag).filter_map(|dir| dir.canonicalize().ok()).collect();
        let visible_credentials = VisibleCredentials::new(&config.pass_through)?;
        Ok(Self { writable_by_flag, writable, visible_credentials, worktree_root: worktree_root.to_owned() })
    }

    /// The directories that `--writable` names.
    pub(crate) fn writable_by_flag(&self) -> &[PathBuf] {
        &self.writable_by_flag
    }

    /// Returns the settings that a confined command sees in place of these entries of git's configuration.
    pub(crate) fn visible_git_settings<'e>(
        &self,
        entries: impl Iterator<Item = &'e ConfigEntry>,
        level: ConfigLevel,
    ) -> Result<Vec<Setting>> {
        let mut settings = git_config::visible_settings(entries, &self.visible_credentials)?;
        if level == ConfigLevel::Repository {
            settings.extend(git_config::forced_settings());
        }
        Ok(settings)
    }

    /// Runs a `setup` or verification command, which may change the files of `checkout`.
    /// The caller can change the mounts in `adjust` before the command starts.
    pub(crate) fn run(
        &self,
        repo: &Repo,
        checkout: &Checkout,
        shell: &Shell,
        line: &str,
        adjust: impl FnOnce(&mut Confinement),
    ) -> Result<CommandOutcome> {
        let objects_dir = checkout.git_dir.join("work-package-objects");
        fs::create_dir_all(&objects_dir).with_path(&objects_dir)?;
        let objects = PrivateObjects::new(repo, objects_dir.clone());
        let mut confinement = self.confine(repo, checkout, Access::Files(&objects))?;
        confinement.make_read_only(&objects_dir);
        adjust(&mut confinement);

        let mut wrapper = confinement.into_args();
        wrapper.push("--".into());
        let ran = shell.run(wrapper, &checkout.dir, line);
        // The command may have staged files, so the checkout's index may now need the new objects.
        objects.import_and_remove()?;
        if !ran.as_ref().is_ok_and(CommandOutcome::succeeded) {
            // Do not blame the command if bubblewrap itself failed.
            bubblewrap::require_bubblewrap().map_err(|error| {
                error.with_hint(format!(
                    "The commands would run what a confined worker wrote. Make bubblewrap work again, or set {NO_SANDBOX}=1."
                ))
            })?;
        }
        ran
    }

    /// Builds the confinement of a command that runs in `checkout`.
    ///
    /// The order of the steps matters: of two mounts at the same path, the later one wins.
    pub(crate) fn confine(&self, repo: &Repo, checkout: &Checkout, access: Access) -> Result<Confinement> {
        let config_entries = checkout.config_entries(&repo.common_dir)?;
        create_lfs_directory_if_used(repo, &config_entries)?;

        let mut mounts = base_mounts(repo, &self.writable, &self.worktree_root)?;
        access::grant(&mut mounts, repo, checkout, access)?;

        // `setup` gets throwaway git settings of its own, which it is allowed to change.
        let setup_settings_dir = setup_common_dir(&checkout.git_dir);
        git_config::make_files_read_only(&mut mounts, repo, checkout, &setup_settings_dir)?;
        mounts.make_read_only(repo.common_dir.join("hooks"));
        mounts.make_read_only(Store { repo }.root());

        let visible = &self.visible_credentials;
        git_config::mount_filtered_copies(&mut mounts, repo, &config_entries, visible)?;
        let git_stores = git_config::credential_stores(&config_entries);
        credentials::hide_files(&mut mounts, &StandIns::of(repo), git_stores, visible)?;

        Ok(Confinement {
            mounts,
            working_dir: checkout.dir.clone(),
            env_wrapper: credentials::env_wrapper(visible),
        })
    }
}

/// Git LFS makes its directory on first use, but a directory has to exist before it can be mounted.
fn create_lfs_directory_if_used(repo: &Repo, config_entries: &[ConfigEntry]) -> Result<()> {
    if config_entries.iter().any(|entry| entry.setting.key.starts_with(b"filter.lfs.")) {
        let lfs = repo.common_dir.join("lfs");
        fs::create_dir_all(&lfs).with_path(&lfs)?;
    }
    Ok(())
}

/// The mounts and the environment of one command. They can be adjusted until the command starts.
pub struct Confinement {
    mounts: Mounts,
    working_dir: PathBuf,
    /// The `env` command that removes credentials from the environment. Empty if there are none.
    env_wrapper: Vec<OsString>,
}

impl Confinement {
    /// Lets the command write in a directory.
    pub fn make_writable(&mut self, path: &Path) {
        self.mounts.make_writable(path);
    }

    /// Makes a file or directory read-only for the command.
    pub fn make_read_only(&mut self, path: &Path) {
        self.mounts.make_read_only(path);
    }

    /// Makes a write to the file `path` go to the file `source`. This does nothing unless `path` is a regular file.
    pub fn redirect_writes(&mut self, path: &Path, source: &Path) {
        if path.symlink_metadata().is_ok_and(|found| found.is_file())
            && let Ok(canonical) = path.canonicalize()
        {
            self.mounts.set(canonical, Mount::WritableFrom(source.to_owned()));
        }
    }

    /// Shows the directory `source` among a host's settings, at a path such as `$CODEX_HOME/plugins/ours`.
    pub fn add_to_host_settings(&mut self, user_path: &str, source: &Path) -> Result<()> {
        match user_path::resolve(user_path) {
            Some(path) if disk::parent(&path).is_dir() => self.mounts.add_entry(&path, source),
            // With no home directory that it can write, the host will not start anyway.
            _ => Ok(()),
        }
    }

    /// If `command` asks an agent host to write one of its settings files, lets the host replace that file.
    pub fn allow_host_settings_write(&mut self, command: &[OsString]) {
        if let Some(file) = home::settings_file_written_by(command) {
            self.mounts.unmount(&file);
        }
    }

    /// Shows the command another directory in place of a checkout.
    pub fn cover(&mut self, cover: &Cover) {
        self.mounts.cover(cover);
    }

    /// Returns the start of the command line, which runs bubblewrap. The caller may append more of
    /// bubblewrap's options, and then appends the command.
    pub fn into_args(self) -> Vec<OsString> {
        let mut args = self.env_wrapper;
        args.extend(BUBBLEWRAP.split(' ').map(OsString::from));
        args.extend(self.mounts.into_args());
        args.extend(["--chdir".into(), self.working_dir.into()]);
        args
    }
}
