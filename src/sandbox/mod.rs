//! Confines a command with bubblewrap.
//!
//! The whole file system is read-only. The temporary directories, the agent hosts' state and the
//! package caches are opened, and the user's credentials are hidden. The repository and its worktrees
//! are shut wherever they lie, and within those the command gets what its role needs.

mod branch;
mod credentials;
mod git_directory;
mod home;
mod mounts;
mod objects;
mod settings;
mod stash;

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    path::{Path, PathBuf},
};

use rustix::fs::OFlags;

use self::{
    credentials::Credentials,
    git_directory::{open_checkout, open_git_directory, open_objects, shadow_git_directory},
    mounts::{Mounts, StandIns},
    objects::PrivateObjects,
};
use crate::{
    Code, Error, Result,
    error::IoContext,
    git::{Checkout, ConfigEntry, GitConfig, Level, Repo, Setting},
    model::{limits::Limit, text::one_line},
    os::{
        disk,
        process::{self, BUBBLEWRAP, NO_SANDBOX},
    },
    store::Store,
    worktree::{Ran, SetupSettings, Shell, WorktreeRoot},
};

pub use self::{branch::BranchCopy, settings::global_config_entry};

const PROGRAM: &str = "bwrap";

/// What a confined command may change in the repository.
#[derive(Clone, Copy)]
pub enum Access<'a> {
    /// Nothing.
    Nothing,
    /// Its checkout's files and index, and no branch.
    Files(&'a PrivateObjects<'a>),
    /// Those, and its goal's branch.
    Commits(&'a BranchCopy<'a>),
    /// A checkout of the user's, whose branch is the user's too.
    InPlace,
}

/// The directories that stay writable under bubblewrap, and the credentials that stay visible.
#[derive(Debug, Clone)]
pub struct Sandbox {
    /// Those that `--writable` names.
    asked_for: Vec<PathBuf>,
    /// Those, and the configuration's, by their real paths.
    writable: Vec<PathBuf>,
    credentials: Credentials,
    worktree_root: PathBuf,
}

/// A sandbox around one checkout, which may still be adjusted.
pub struct Confinement {
    mounts: Mounts,
    dir: PathBuf,
    environment_filter: Vec<OsString>,
}

impl Confinement {
    /// Lets the command write in a directory.
    pub fn open(&mut self, path: &Path) {
        self.mounts.open(path);
    }

    /// Keeps the command from changing a file.
    pub fn protect(&mut self, path: &Path) {
        self.mounts.protect(path);
    }

    /// Lets an agent host replace the settings file that its command line asks it to write.
    pub fn allow_host(&mut self, command: &[OsString]) {
        if let Some(file) = home::settings_written_by(command) {
            self.mounts.unprotect(&file);
        }
    }

    /// Shows the command something else in place of a checkout.
    pub fn cover(&mut self, cover: &Cover) {
        self.mounts.cover(cover);
    }

    /// Bubblewrap with its options. More options may follow, and then the command.
    pub fn words(self) -> Vec<OsString> {
        let start = self.environment_filter.into_iter().chain(BUBBLEWRAP.split(' ').map(OsString::from));
        start.chain(self.mounts.words()).chain(["--chdir".into(), self.dir.into()]).collect()
    }
}

/// A directory to show in place of a checkout.
pub struct Cover {
    pub dir: PathBuf,
    pub view: PathBuf,
    /// What stays visible of the real checkout. The view has something to mount each on.
    pub holes: Vec<PathBuf>,
}

/// The words that run a command with these covers in place and one directory read-only, and that
/// confine it in no other way.
pub fn covering(covers: &[Cover], read_only: Option<&Path>) -> Vec<OsString> {
    let mut words: Vec<_> = [PROGRAM, "--dev-bind", "/", "/"].map(OsString::from).into();
    for Cover { dir, view, holes } in covers {
        words.extend(["--ro-bind".into(), view.into(), dir.into()]);
        words.extend(holes.iter().flat_map(|hole| ["--bind".into(), hole.into(), hole.into()]));
    }
    words.extend(read_only.iter().flat_map(|dir| ["--ro-bind".into(), dir.into(), dir.into()]));
    words.push("--".into());
    words
}

/// Whether a command can be started behind these words on this machine.
pub fn works(wrapper: &[OsString]) -> bool {
    let trial = process::command(&wrapper[0]).args(&wrapper[1..]).args(["sh", "-c", ":"]).output();
    trial.is_ok_and(|trial| trial.status.success())
}

/// The refusal where a sandbox cannot be made.
pub fn unavailable(cause: impl std::fmt::Display) -> Error {
    let hint = "Confinement needs Linux, bubblewrap (`apt install bubblewrap`, `dnf install bubblewrap`) and the \
                right to make user namespaces. To run the command unconfined, pass --no-sandbox.";
    Error::new(Code::NoSandbox, format!("the command cannot be confined: {cause}"), hint)
}

/// Refuses unless bubblewrap works on this machine.
pub fn try_out() -> Result<()> {
    let trial =
        process::command(PROGRAM).args(BUBBLEWRAP.split(' ').skip(1)).args(["sh", "-c", ":"]).output();
    let trial = trial.map_err(|error| unavailable(format!("{PROGRAM} cannot be run: {error}")))?;
    if !trial.status.success() {
        return Err(unavailable(one_line(&String::from_utf8_lossy(&trial.stderr))));
    }
    Ok(())
}

impl Sandbox {
    /// The directories `asked_for` are writable besides the usual ones and the configuration's.
    pub(crate) fn new(site: &WorktreeRoot, asked_for: Vec<PathBuf>) -> Result<Self> {
        let mut writable = Vec::new();
        for dir in site.config.writable.iter().map(|dir| site.repo.home.join(disk::expand_home(dir))) {
            fs::create_dir_all(&dir).with_path(&dir)?;
            writable.push(dir);
        }
        let writable = writable.iter().chain(&asked_for).filter_map(|dir| dir.canonicalize().ok()).collect();
        let credentials = Credentials::new(&site.config.pass_through)?;
        Ok(Self { asked_for, writable, credentials, worktree_root: site.root.clone() })
    }

    /// The directories that `--writable` named.
    pub(crate) fn asked_for(&self) -> &[PathBuf] {
        &self.asked_for
    }

    /// What a confined command is shown of these entries of git's configuration.
    pub(super) fn git_settings<'e>(
        &self,
        entries: impl Iterator<Item = &'e ConfigEntry>,
        level: Level,
    ) -> Result<Vec<Setting>> {
        settings::shown(entries, level == Level::Repository, &self.credentials)
    }

    /// Runs a `setup` or verification command, which may change the files of `checkout`.
    pub(crate) fn run(
        &self,
        repo: &Repo,
        checkout: &Checkout,
        shell: &Shell,
        line: &str,
        adjust: impl FnOnce(&mut Confinement),
    ) -> Result<Ran> {
        let dir = checkout.git_dir.join("work-package-objects");
        fs::create_dir_all(&dir).with_path(&dir)?;
        let objects = PrivateObjects::new(repo, dir.clone());
        let mut confinement = self.around(repo, checkout, Access::Files(&objects))?;
        confinement.protect(&dir);
        adjust(&mut confinement);
        let ran =
            shell.run(confinement.words().into_iter().chain(["--".into()]).collect(), &checkout.dir, line);
        // The checkout's index may have come to need them.
        objects.close()?;
        if !ran.as_ref().is_ok_and(Ran::succeeded) {
            // It may be bubblewrap that failed, and not the command.
            try_out().map_err(|error| {
                error.with_hint(format!(
                    "The commands would run what a confined worker wrote. Make bubblewrap work again, or set {NO_SANDBOX}=1."
                ))
            })?;
        }
        ran
    }

    /// The confinement of a command that runs in `checkout`.
    pub(crate) fn around(&self, repo: &Repo, checkout: &Checkout, access: Access) -> Result<Confinement> {
        let entries = checkout.config_entries(&repo.common_dir)?;
        if entries.iter().any(|entry| entry.setting.key.starts_with(b"filter.lfs.")) {
            let lfs = repo.common_dir.join("lfs");
            fs::create_dir_all(&lfs).with_path(&lfs)?;
        }
        let mut mounts = self.outside_repository(repo)?;
        match access {
            Access::Nothing => {}
            Access::InPlace => open_git_directory(&mut mounts, repo)?,
            Access::Files(objects) => {
                shadow_git_directory(&mut mounts, repo)?;
                objects.mount(&mut mounts)?;
            }
            Access::Commits(_) if repo.has_reftable() => {
                shadow_git_directory(&mut mounts, repo)?;
                open_objects(&mut mounts, repo)?;
                mounts.open(repo.common_dir.join("reftable"));
            }
            Access::Commits(branch) => {
                shadow_git_directory(&mut mounts, repo)?;
                branch.mount(&mut mounts)?;
            }
        }
        if !matches!(access, Access::Nothing) {
            open_checkout(&mut mounts, repo, checkout)?;
        }
        // A relative path names a worktree's own copy, which is for the guard to judge.
        let start = if checkout.git_dir == repo.common_dir { &checkout.dir } else { &repo.home };
        let files = settings::files(&GitConfig::read(checkout, &repo.common_dir)?, &mounts);
        let of_setup = SetupSettings::directory(&checkout.git_dir);
        for path in files.iter().filter_map(|path| start.join(path).canonicalize().ok()) {
            if !path.starts_with(&of_setup) {
                mounts.protect(path);
            }
        }
        mounts.protect(repo.common_dir.join("hooks"));
        mounts.protect(Store { repo }.root());

        settings::substitute(&mut mounts, repo, &entries, &self.credentials)?;
        self.credentials.hide_files(
            &mut mounts,
            &StandIns::of(repo),
            settings::credential_stores(&entries),
        )?;
        Ok(Confinement {
            mounts,
            dir: checkout.dir.clone(),
            environment_filter: self.credentials.environment_filter(),
        })
    }

    /// The mounts that every role has: what is writable outside the repository, and nothing inside it.
    fn outside_repository(&self, repo: &Repo) -> Result<Mounts> {
        let temporary = ["/tmp".into(), "/var/tmp".into(), env::temp_dir()];
        let temporary: Vec<_> = temporary.iter().filter_map(|dir| dir.canonicalize().ok()).collect();
        let home = env::home_dir().and_then(|home| home.canonicalize().ok());
        let shut = self.shut_directories(repo, &[&temporary, &self.writable, home.as_slice()].concat())?;
        let is_outside =
            |dir: &Path| dir.parent().is_some() && !shut.iter().any(|shut| dir.starts_with(shut));

        let mut mounts = Mounts::default();
        // The home directory may lie in a temporary one.
        home.iter().for_each(|home| mounts.protect(home));
        temporary.iter().filter(|dir| is_outside(dir)).for_each(|dir| mounts.open(dir));
        // A cache's variable may name the home directory itself.
        home::open_state(&mut mounts, &self.writable, |dir| {
            is_outside(dir) && home.as_ref().is_none_or(|home| !home.starts_with(dir))
        })?;
        self.writable.iter().filter(|dir| is_outside(dir)).for_each(|dir| mounts.open(dir));
        shut.iter().for_each(|dir| mounts.protect(dir));
        Ok(mounts)
    }

    /// The repository, its checkouts, and the place where later ones will be. `users_own` are not ours to shut.
    fn shut_directories(&self, repo: &Repo, users_own: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let mut shut = vec![repo.home.clone(), repo.common_dir.clone()];
        shut.extend(repo.checkouts()?.into_iter().map(|checkout| checkout.dir));
        let root = &self.worktree_root;
        if users_own.iter().any(|dir| dir.starts_with(root)) {
            // The root is /tmp or the like, and only its runs and spares are ours.
            let runs = Store { repo }.runs()?;
            shut.extend(runs.iter().map(|run| run.as_str()).chain([".spares"]).map(|name| root.join(name)));
            let is_test_directory = |dir: &PathBuf| {
                dir.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"verify."))
            };
            shut.extend(disk::list(root)?.into_iter().filter(is_test_directory));
        } else {
            // If it cannot be made here, the command cannot make it either.
            let _ = fs::create_dir_all(root);
            shut.push(root.clone());
        }
        Ok(shut)
    }
}

/// Makes an empty file where there is none: only what exists can be mounted.
fn touch(path: &Path) -> Result<()> {
    if disk::exists(path)? {
        return Ok(());
    }
    fs::create_dir_all(disk::parent(path)).with_path(path)?;
    File::options().append(true).create(true).open(path).map(drop).with_path(path)
}

/// Reads a file that a confined command could write. A link is not followed, since it may lead to
/// anything that we can read, and a FIFO is not waited for.
pub fn read_untrusted(path: &Path, limit: Limit) -> Result<Option<Vec<u8>>> {
    let irregular = || {
        let cause = format!("{} is not a regular file", path.display());
        Error::new(Code::BadInput, cause, "Write the text to that very file, and put no link in its place.")
    };
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = match rustix::fs::open(path, flags, rustix::fs::Mode::empty()) {
        Err(rustix::io::Errno::LOOP) => return Err(irregular()),
        opened => opened.if_exists(path)?.map(File::from),
    };
    let Some(file) = file else { return Ok(None) };
    if !file.metadata().with_path(path)?.is_file() {
        return Err(irregular());
    }
    disk::read_opened(file, path, limit).map(Some)
}
