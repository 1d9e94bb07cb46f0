//! What every operation is given: the repository, the caller's defaults and the clock.

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Confining;
use crate::{
    Code, Error, Progress, Result, Silent,
    formats::encoding,
    git::{Checkout, Repo},
    model::{
        config::{CONFIG_FILE, Config},
        gates::Caller,
        goal::Goal,
        ids::{Actor, GoalId, RunId},
        limits,
        path::RepoPath,
    },
    os::{disk, process},
    store::{Author, Store},
    worktree::{SetupSettings, Shell, WorktreeOwner, WorktreeRoot},
};

/// Which goal a request is about, and who makes it.
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[command(next_help_heading = "Selection")]
pub struct Who {
    /// The run [default: WORK_PACKAGE_RUN, or that of the worktree you stand in]
    #[arg(long, value_name = "ID")]
    pub run: Option<RunId>,
    /// The goal [default: WORK_PACKAGE_GOAL, or that of the worktree you stand in]
    #[arg(long, value_name = "ID")]
    pub goal: Option<GoalId>,
    /// Who runs the command [default: WORK_PACKAGE_ACTOR]
    #[arg(long, value_name = "NAME")]
    pub actor: Option<Actor>,
}

impl Who {
    /// A goal of a run, with no actor.
    pub fn goal(run: &RunId, goal: &GoalId) -> Self {
        Self { run: Some(run.clone()), goal: Some(goal.clone()), actor: None }
    }
}

/// What the caller's surroundings say.
#[derive(Clone)]
pub struct Options {
    /// What a request's [`Who`] falls back on.
    pub defaults: Who,
    /// Where worktrees go, whatever the configuration says.
    pub worktree_root: Option<PathBuf>,
    /// Whether the caller runs inside `exec`, where state cannot be changed.
    pub confined: bool,
    /// The time of day.
    pub clock: fn() -> Timestamp,
    /// Where narration goes.
    pub progress: Arc<dyn Progress>,
    /// When `setup` and verification commands are confined.
    pub sandbox: Confining,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            defaults: Who::default(),
            worktree_root: None,
            confined: false,
            clock: Timestamp::now,
            progress: Arc::new(Silent),
            sandbox: if process::is_sandbox_off() {
                Confining::Never
            } else {
                Confining::AfterConfinedWorker
            },
        }
    }
}

/// A repository, as seen from one directory. Open one for each thread.
pub struct Context {
    pub(crate) repo: Repo,
    /// The directory that the caller stands in, which relative paths start from.
    pub dir: PathBuf,
    /// The caller's surroundings.
    pub options: Options,
    /// The goal whose worktree the caller stands in.
    pub(crate) owner: Option<WorktreeOwner>,
    config: OnceCell<Config>,
    /// The files that `.worktreeinclude` names. Listing them walks the scheduler's checkout.
    included: OnceCell<Vec<RepoPath>>,
}

impl Context {
    /// Opens the repository that holds `dir`.
    pub fn open(dir: impl AsRef<Path>, options: Options) -> Result<Self> {
        let dir = dir.as_ref();
        let dir = dir.canonicalize().map_err(|error| {
            Error::usage(format!("{}: {error}", dir.display()), "Name a directory that exists.")
        })?;
        let mut repo = Repo::discover(&dir)?;
        if let Some(here) = &repo.here
            && SetupSettings::recover(&here.git_dir)?
        {
            repo = Repo::discover(&dir)?;
        }
        let owner = repo.here.as_ref().map(|here| WorktreeOwner::of(&here.git_dir)).transpose()?.flatten();
        Ok(Self { repo, dir, options, owner, config: OnceCell::new(), included: OnceCell::new() })
    }

    pub(crate) fn store(&self) -> Store<'_> {
        Store { repo: &self.repo }
    }

    pub(crate) fn progress(&self) -> &dyn Progress {
        &*self.options.progress
    }

    pub(crate) fn now(&self) -> Timestamp {
        (self.options.clock)()
    }

    /// The run that a request is about, if anything says.
    pub(crate) fn optional_run(&self, who: &Who) -> Option<RunId> {
        let named = who
            .run
            .as_ref()
            .or(self.options.defaults.run.as_ref())
            .or(self.owner.as_ref().map(|owner| &owner.run));
        named.cloned()
    }

    pub(crate) fn run_id(&self, who: &Who) -> Result<RunId> {
        match self.optional_run(who) {
            Some(run) => Ok(run),
            None => self.in_place_goal(None)?.map(|(run, _)| run).ok_or_else(|| missing("run")),
        }
    }

    /// The goal of `run` that a request is about, if anything says.
    pub(crate) fn optional_goal(&self, who: &Who, run: &RunId) -> Option<GoalId> {
        let here = self.owner.as_ref().filter(|owner| owner.run == *run).map(|owner| &owner.goal);
        who.goal.as_ref().or(self.options.defaults.goal.as_ref()).or(here).cloned()
    }

    pub(crate) fn goal_id(&self, who: &Who) -> Result<(RunId, GoalId)> {
        let run = self.run_id(who)?;
        match self.optional_goal(who, &run) {
            Some(goal) => Ok((run, goal)),
            None => self.in_place_goal(Some(&run))?.ok_or_else(|| missing("goal")),
        }
    }

    /// As [`goal_id`](Self::goal_id), where it is no error that nothing names a goal.
    pub(crate) fn goal_if_named(&self, who: &Who) -> Result<Option<(RunId, GoalId)>> {
        match self.goal_id(who) {
            Err(error) if error.code() == Code::Usage => Ok(None),
            named => named.map(Some),
        }
    }

    /// The in-place goal that is under way in the caller's checkout.
    pub(crate) fn in_place_goal(&self, within: Option<&RunId>) -> Result<Option<(RunId, GoalId)>> {
        let Some(name) = self.repo.here.as_ref().map(Checkout::name) else { return Ok(None) };
        let holders = self.store().holders(|run| within.is_none_or(|within| within == run))?;
        Ok(holders
            .into_iter()
            .find(|holder| holder.checkout.as_ref() == Some(&name))
            .map(|holder| (holder.run, holder.goal)))
    }

    /// The author of a change, where changes can be made.
    pub(crate) fn author(&self, who: &Who) -> Result<Author> {
        if self.options.confined {
            let hint = "Only `check`, `status`, `diff` and `log` work here. Say what you need in your report, and end.";
            return Err(Error::new(
                Code::Confined,
                "this command changes the run's state, which `exec` keeps read-only",
                hint,
            ));
        }
        Ok(Author {
            actor: who.actor.clone().or(self.options.defaults.actor.clone()),
            clock: self.options.clock,
        })
    }

    pub(crate) fn caller(&self, author: &Author, goal: &Goal) -> Caller {
        let in_worktree =
            self.owner.as_ref().is_some_and(|owner| (&owner.run, &owner.goal) == (&goal.run, &goal.id));
        Caller { actor: author.actor.clone(), in_worktree }
    }

    /// The scheduler's checkout: the caller's, unless that is a worker's.
    pub(crate) fn scheduler(&self) -> Result<Option<Checkout>> {
        let main = || (self.repo.home != self.repo.common_dir).then(|| self.repo.main_checkout());
        Ok(match &self.owner {
            None => self.repo.here.clone().or_else(main),
            Some(owner) => self.repo.linked(&self.repo.git_dir_of(&owner.scheduler))?.or_else(main),
        })
    }

    /// The scheduler's configuration.
    pub fn config(&self) -> Result<&Config> {
        if let Some(config) = self.config.get() {
            return Ok(config);
        }
        let path = self.scheduler()?.map(|checkout| checkout.dir.join(CONFIG_FILE));
        let (bytes, name) = match path {
            Some(path) => (disk::read_within(&path, limits::CONFIG)?, path.display().to_string()),
            None => self.config_of_bare_repository()?,
        };
        let parse = |bytes: Vec<u8>| Config::parse(&encoding::decode(&bytes)?);
        let config = bytes.map(parse).transpose().map_err(|error| error.about(name))?;
        Ok(self.config.get_or_init(|| config.unwrap_or_default()))
    }

    /// The configuration file and its name. One that was put in the repository's directory wins over the one in HEAD.
    fn config_of_bare_repository(&self) -> Result<(Option<Vec<u8>>, String)> {
        let path = self.repo.home.join(CONFIG_FILE);
        let placed = disk::read_within(&path, limits::CONFIG)?;
        match (placed, self.repo.main_checkout().head()?.commit) {
            (None, Some(head)) => {
                let committed = self.repo.file_at(self.repo.tree_of(head)?, &RepoPath::new(CONFIG_FILE))?;
                Ok((committed, format!("HEAD:{CONFIG_FILE}")))
            }
            (placed, _) => Ok((placed, path.display().to_string())),
        }
    }

    /// The scheduler's files that `.worktreeinclude` names. Their values are secrets of `run` from now on.
    pub(crate) fn note_included(&self, run: &RunId) -> Result<&[RepoPath]> {
        let Some(source) = self.scheduler()? else { return Ok(&[]) };
        let included = match self.included.get() {
            Some(included) => included,
            None => {
                let listed = crate::worktree::included_files(&self.repo, &source)?;
                self.included.get_or_init(|| listed)
            }
        };
        self.store().note_included(run, &source, included)?;
        Ok(included)
    }

    pub(crate) fn site(&self) -> Result<WorktreeRoot<'_>> {
        let config = self.config()?;
        let root = self.options.worktree_root.as_ref().or(config.worktree_root.as_ref());
        Ok(WorktreeRoot::new(&self.repo, root.map(PathBuf::as_path), config, self.progress()))
    }

    /// Refuses commands and grants from the configuration that `init --trust` has not approved.
    pub(crate) fn require_trusted<'a>(&self, commands: impl IntoIterator<Item = &'a String>) -> Result<()> {
        for command in commands {
            if !self.store().local().is_trusted(command)? {
                let hint = format!("Read {CONFIG_FILE}, then run `work-package init --trust`.");
                return Err(Error::new(
                    Code::Untrusted,
                    format!("the configuration's `{command}` is not approved"),
                    hint,
                ));
            }
        }
        Ok(())
    }

    /// The commands that `verify` runs for a goal.
    pub(crate) fn verification_of(&self, goal: &Goal) -> Result<Vec<String>> {
        Ok(goal.verification(&self.config()?.verify))
    }

    /// How setup and verification commands are run. For a whole run's, the goal is empty.
    pub(crate) fn shell(&self, run: &RunId, goal: Option<&GoalId>) -> Result<Shell> {
        let variables =
            [("WORK_PACKAGE_RUN", run.as_str()), ("WORK_PACKAGE_GOAL", goal.map_or("", GoalId::as_str))];
        let variables = variables.map(|(name, value)| (name.into(), value.into())).into();
        Ok(Shell { limit: self.config()?.command_timeout.0, variables })
    }
}

fn missing(what: &str) -> Error {
    let hint = format!(
        "Pass --{what} ID, set WORK_PACKAGE_{}, or run the command in the goal's worktree.",
        what.to_uppercase()
    );
    Error::usage(format!("no {what} is named"), hint)
}
