//! Confines a command with bubblewrap.
//!
//! The whole file system is read-only. The home directory and the temporary ones are opened, the
//! repository and its worktrees are shut again wherever they lie, and within those the command
//! gets what its role needs.

mod branch;
mod mounts;
mod settings;

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    path::{Path, PathBuf},
};

use rustix::fs::OFlags;

pub use self::{branch::BranchCopy, settings::global_config_entry};
use self::{
    mounts::{Mount, Mounts},
    settings::setting_files,
};

use crate::{
    Code, Error, Result, disk,
    error::At,
    git::{Checkout, GitConfig, Repo},
    model::{limits::Limit, text::one_line},
    process,
    store::Store,
};

const PROGRAM: &str = "bwrap";

/// What every confined command runs under. Its own process namespace hides `/proc/PID/root` of the
/// unconfined, and ends all that it started. Its own session keeps it from typing into the terminal.
const ISOLATION: &str =
    "--ro-bind / / --dev /dev --unshare-pid --proc /proc --cap-drop ALL --new-session --die-with-parent";

/// The variables that move a part of the home directory, or the temporary files, elsewhere.
const USERS_OWN: &str = "TMPDIR XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME CARGO_HOME";

/// What a confined command may change in the repository.
#[derive(Clone, Copy)]
pub enum Access<'a> {
    /// Nothing.
    Nothing,
    /// Its checkout's files and index, and no branch.
    Files,
    /// Those, and its goal's branch.
    Commits(&'a BranchCopy<'a>),
    /// A checkout of the user's, whose branch is the user's too.
    InPlace,
}

/// Bubblewrap, known to work here, and the directories that stay writable under it.
#[derive(Debug, Clone)]
pub struct Sandbox {
    writable: Vec<PathBuf>,
    worktree_root: PathBuf,
}

/// A sandbox around one checkout, which may still be adjusted.
pub struct Confinement {
    mounts: Mounts,
    dir: PathBuf,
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

    /// Shows the command something else in place of a checkout.
    pub fn cover(&mut self, cover: &Cover) {
        self.mounts.cover(cover);
    }

    /// The words that go before the command.
    pub fn wrapper(self) -> Vec<OsString> {
        self.words().into_iter().chain(["--".into()]).collect()
    }

    /// Bubblewrap with its options. More options may follow, and then the command.
    pub fn words(self) -> Vec<OsString> {
        let start = [PROGRAM].into_iter().chain(ISOLATION.split(' ')).map(OsString::from);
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

/// The words that run a command with these covers in place, and that confine it in no other way.
pub fn covering(covers: &[Cover]) -> Vec<OsString> {
    let mut words: Vec<_> = [PROGRAM, "--dev-bind", "/", "/"].map(OsString::from).into();
    for Cover { dir, view, holes } in covers {
        words.extend(["--ro-bind".into(), view.into(), dir.into()]);
        words.extend(holes.iter().flat_map(|hole| ["--bind".into(), hole.into(), hole.into()]));
    }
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

impl Sandbox {
    /// Tries bubblewrap out. `more` are writable besides the user's own directories.
    pub(crate) fn new(worktree_root: PathBuf, more: Vec<PathBuf>) -> Result<Self> {
        let trial = process::command(PROGRAM).args(ISOLATION.split(' ')).args(["sh", "-c", ":"]).output();
        let trial = trial.map_err(|error| unavailable(format!("{PROGRAM} cannot be run: {error}")))?;
        if !trial.status.success() {
            return Err(unavailable(one_line(&String::from_utf8_lossy(&trial.stderr))));
        }
        let named = USERS_OWN.split(' ').filter_map(env::var_os).map(PathBuf::from);
        let all =
            env::home_dir().into_iter().chain(["/tmp".into(), "/var/tmp".into()]).chain(named).chain(more);
        // A container's user with no home has `/` for one.
        let real = all.filter_map(|dir| dir.canonicalize().ok()).filter(|dir| dir.parent().is_some());
        Ok(Self { writable: real.collect(), worktree_root })
    }

    /// The confinement of a command that runs in `checkout`.
    pub(crate) fn around(&self, repo: &Repo, checkout: &Checkout, access: Access) -> Result<Confinement> {
        let mut mounts = Mounts::default();
        let shut = self.shut_directories(repo)?;
        let outside = |dir: &&PathBuf| !shut.iter().any(|shut| dir.starts_with(shut));
        self.writable.iter().filter(outside).for_each(|dir| mounts.open(dir));
        shut.iter().for_each(|dir| mounts.protect(dir));

        let config = GitConfig::read(checkout, &repo.common_dir)?;
        let uses_lfs = config.filters().iter().any(|(key, _)| key.starts_with("filter.lfs."));
        let is_main = checkout.git_dir == repo.common_dir;
        match access {
            Access::Nothing => {}
            Access::InPlace => open_git_directory(&mut mounts, repo)?,
            Access::Files if is_main => open_git_directory(&mut mounts, repo)?,
            Access::Files | Access::Commits(_) => shadow_git_directory(&mut mounts, repo, uses_lfs)?,
        }
        if !matches!(access, Access::Nothing) {
            open_checkout(&mut mounts, repo, checkout)?;
        }
        match access {
            Access::Commits(_) if repo.has_reftable() => mounts.open(repo.common_dir.join("reftable")),
            Access::Commits(branch) => branch.mount(&mut mounts)?,
            _ => {}
        }
        // A relative path names a worktree's own copy, which is for the guard to judge.
        let start = if is_main { &checkout.dir } else { &repo.home };
        setting_files(&config).iter().for_each(|path| mounts.protect(start.join(path)));
        mounts.protect(repo.common_dir.join("hooks"));
        mounts.protect(Store { repo }.root());
        Ok(Confinement { mounts, dir: checkout.dir.clone() })
    }

    /// The repository, its checkouts, and the place where later ones will be.
    fn shut_directories(&self, repo: &Repo) -> Result<Vec<PathBuf>> {
        let mut shut = vec![repo.home.clone(), repo.common_dir.clone()];
        shut.extend(repo.checkouts()?.into_iter().map(|checkout| checkout.dir));
        let root = &self.worktree_root;
        if self.writable.iter().any(|dir| dir.starts_with(root)) {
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

/// Opens a checkout and its own git directory, but not the files that say whose they are.
fn open_checkout(mounts: &mut Mounts, repo: &Repo, checkout: &Checkout) -> Result<()> {
    mounts.open(&checkout.dir);
    if checkout.dir.join(".git").is_file() {
        mounts.protect(checkout.dir.join(".git"));
    }
    if checkout.git_dir != repo.common_dir {
        mounts.open(&checkout.git_dir);
        touch(&checkout.git_dir.join("config.worktree"))?;
        for name in ["commondir", "gitdir", "config.worktree", "work-package.json"] {
            mounts.protect(checkout.git_dir.join(name));
        }
    }
    Ok(())
}

/// Opens the shared git directory for new objects alone.
///
/// To delete any ref, even a worktree's own `CHERRY_PICK_HEAD`, git makes `packed-refs.lock` at the
/// top of that directory. So the top is a scratch directory, with each real entry mounted in it.
fn shadow_git_directory(mounts: &mut Mounts, repo: &Repo, uses_lfs: bool) -> Result<()> {
    let (lfs, objects) = (repo.common_dir.join("lfs"), repo.common_dir.join("objects"));
    if uses_lfs {
        fs::create_dir_all(&lfs).at(&lfs)?;
    }
    mounts.set(repo.common_dir.clone(), Mount::Scratch);
    for entry in disk::list(&repo.common_dir)? {
        if entry.extension().is_none_or(|ending| ending != "lock") {
            let mount = fs::read_link(&entry).map_or(Mount::ReadOnly, Mount::Link);
            mounts.protect(&entry);
            mounts.set(entry, mount);
        }
    }
    mounts.open(lfs);
    mounts.open(&objects);
    mounts.protect(objects.join("info"));
    // A partial clone fetches what it lacks, as packs.
    let packs = disk::list(&objects.join("pack"))?;
    if !packs.iter().any(|file| file.extension().is_some_and(|ending| ending == "promisor")) {
        mounts.protect(objects.join("pack"));
    }
    Ok(())
}

/// Opens the shared git directory, at whose top the main checkout's index is replaced, and shuts
/// what can be shut within it.
fn open_git_directory(mounts: &mut Mounts, repo: &Repo) -> Result<()> {
    let at = |name| repo.common_dir.join(name);
    mounts.open(&repo.common_dir);
    for folder in ["hooks", "info"].map(at) {
        fs::create_dir_all(&folder).at(&folder)?;
    }
    let settings = ["config", "config.worktree", "info", "objects/info", "modules", "worktrees"];
    let refs = [
        "packed-refs",
        "refs/heads/wp",
        "refs/tags",
        "refs/remotes",
        "refs/work-package",
        "refs/work-package-saved",
    ];
    settings.into_iter().chain(refs).for_each(|name| mounts.protect(at(name)));
    mounts.protect(repo.local_dir());
    Ok(())
}

/// Makes an empty file where there is none: only what exists can be mounted.
fn touch(path: &Path) -> Result<()> {
    if disk::exists(path)? {
        return Ok(());
    }
    fs::create_dir_all(disk::parent(path)).at(path)?;
    File::options().append(true).create(true).open(path).map(drop).at(path)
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
        opened => opened.if_there(path)?.map(File::from),
    };
    let Some(file) = file else { return Ok(None) };
    if !file.metadata().at(path)?.is_file() {
        return Err(irregular());
    }
    disk::read_opened(file, path, limit).map(Some)
}
