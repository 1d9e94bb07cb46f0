//! Decides whether one goal allows a file to be edited.

use std::path::{Path, PathBuf};

use crate::{
    Code, Error, Result,
    formats::commands::command_for,
    git::Checkout,
    model::{
        event::AgentRole,
        files,
        goal::Goal,
        ids::{Digest, GoalId, RunId},
        path::RepoPath,
        text::some_of,
    },
    ops::Context,
    os::disk,
    scan::{Workspace, check_path::checkouts_above},
    store::Package,
    workflow::workspace,
    worktree::WorktreeOwner,
};

/// Checks edits against a goal as it is sealed.
pub(super) struct EditChecker {
    context: Context,
    package: Package,
}

/// An agent that works on the goal: its environment names the goal, or it runs in the goal's workspace.
#[derive(Clone, Copy)]
pub(super) struct AssignedAgent<'a> {
    pub cwd: &'a Path,
    pub role: Option<AgentRole>,
}

/// What a file in the run directory is to one goal.
enum RunFileKind {
    /// The latest round's verdict form, or a copy of the form in an outbox.
    VerdictForm,
    /// The report, or any other file in an outbox.
    ReportOrOutbox,
    /// The journal, a file of a round, or another file that the seal pins.
    Pinned,
    /// Any other file, inside the goal's package or outside it.
    Other,
}

impl EditChecker {
    /// Returns `None` if the repository has no such goal.
    pub fn open(context: Context, run: &RunId, goal: &GoalId) -> Result<Option<Self>> {
        let Some(run) = context.store().sealed(run)? else { return Ok(None) };
        if !run.has(goal)? {
            return Ok(None);
        }
        let mut package = run.sealed_package(goal)?;
        // `Run::package` hashes every file, including patches and logs of any size. That is too slow to do
        // before each edit, so it is only done if the quick check fails.
        if !key_files_match_seal(&package)? {
            package = run.package(goal)?;
        }
        drop(run);
        Ok(Some(Self { context, package }))
    }

    /// Refuses unless the goal allows each of `files` to be changed. `agent` is `None` if the edit comes from
    /// an agent that has no goal.
    pub fn check(&self, files: &[PathBuf], agent: Option<AssignedAgent>) -> Result<()> {
        let goal = &self.package.goal;
        let runs_dir = self.context.store().root();
        let workspace = workspace::find(&self.context, goal)?;
        let workspace = workspace.as_ref();
        let is_reviewer = agent.is_some_and(|agent| agent.role == Some(AgentRole::Reviewer));

        let mut out_of_scope = Vec::new();
        for file in files {
            if file.starts_with(&runs_dir) {
                self.check_run_file(file, agent, workspace)?;
                continue;
            }
            let Some((workspace, path)) = self.locate_in_workspace(file, workspace)? else { continue };
            if is_reviewer {
                let message = format!("a reviewer may not change {path}");
                let hint = "Write what should change as a finding in your verdict.";
                return Err(Error::new(Code::OutOfScope, message, hint));
            }
            let base = goal.base.as_ref().expect("a goal with a workspace has started").commit;
            if !goal.spec.paths.contains(&path) && !workspace.would_ignore(base, &path)? {
                out_of_scope.push(path);
            }
        }
        out_of_scope.dedup();
        if out_of_scope.is_empty() { Ok(()) } else { Err(self.out_of_scope_error(&out_of_scope)) }
    }

    /// Returns the workspace and the path of `file` in it, or `None` if `file` is outside the repository.
    /// Refuses a file that is in the repository but is not a working file of the goal's workspace.
    fn locate_in_workspace<'w>(
        &self,
        file: &Path,
        workspace: Option<&'w Workspace<'w>>,
    ) -> Result<Option<(&'w Workspace<'w>, RepoPath)>> {
        const GIT_FILE: &str = "one of git's own files";
        let Some(checkout) = self.checkout_containing(file)? else {
            if file.starts_with(&self.context.repo.common_dir) {
                return Err(self.wrong_place_error(file, GIT_FILE, workspace));
            }
            return Ok(None);
        };
        let path = RepoPath::of(file, &checkout.dir);
        if has_dot_git_component(&path) {
            return Err(self.wrong_place_error(file, GIT_FILE, workspace));
        }
        match workspace {
            Some(workspace) if workspace.checkout == checkout => Ok(Some((workspace, path))),
            _ => Err(self.wrong_place_error(file, &self.describe_other_checkout(&checkout)?, workspace)),
        }
    }

    /// The innermost checkout of the goal's repository that contains `file`.
    fn checkout_containing(&self, file: &Path) -> Result<Option<Checkout>> {
        let common_dir = &self.context.repo.common_dir;
        let linked_git_dirs = common_dir.join("worktrees");
        let is_of_this_repository = |checkout: &Checkout| {
            checkout.git_dir == *common_dir || disk::parent(&checkout.git_dir) == linked_git_dirs
        };
        Ok(checkouts_above(file)?.into_iter().find(is_of_this_repository))
    }

    fn describe_other_checkout(&self, checkout: &Checkout) -> Result<String> {
        Ok(match WorktreeOwner::read(&checkout.git_dir)? {
            Some(owner) => format!("in the worktree of another goal, {}/{}", owner.run, owner.goal),
            None if checkout.dir == self.context.repo.home => "in the main checkout".to_owned(),
            None => "in another worktree".to_owned(),
        })
    }

    /// Checks an edit of a file in the run directory.
    fn check_run_file(
        &self,
        file: &Path,
        agent: Option<AssignedAgent>,
        workspace: Option<&Workspace>,
    ) -> Result<()> {
        let name = file.strip_prefix(&self.package.dir).ok().and_then(Path::to_str);
        let kind = name.map_or(RunFileKind::Other, |name| RunFileKind::of(name, &self.package.goal));
        let (code, description) = match kind {
            RunFileKind::VerdictForm if self.is_worker(agent, workspace) => {
                (Code::OwnWork, "the reviewer's to fill in")
            }
            RunFileKind::VerdictForm | RunFileKind::ReportOrOutbox => return Ok(()),
            RunFileKind::Pinned => (Code::Tampered, "pinned in the goal's package"),
            RunFileKind::Other if agent.is_some() => (Code::Tampered, "part of the run's state"),
            RunFileKind::Other => return Ok(()),
        };
        let hint = format!(
            "Write to the report, {}. {}",
            self.report_path().display(),
            self.how_to_ask_for_scope("PATH")
        );
        Err(Error::new(code, format!("{} is {description}", file.display()), hint))
    }

    /// Whether the edit comes from the goal's worker. The agent's role decides if it has one, then its name,
    /// and then whether it runs in the goal's own worktree.
    fn is_worker(&self, agent: Option<AssignedAgent>, workspace: Option<&Workspace>) -> bool {
        let goal = &self.package.goal;
        if let Some(role) = agent.and_then(|agent| agent.role) {
            return role == AgentRole::Worker;
        }
        if let Some(actor) = &self.context.options.defaults.actor {
            // The gate `own_work` makes the same test, and would refuse this agent's verdict later.
            return goal.worker.iter().chain(&goal.workers).any(|worker| worker.is(actor));
        }
        let (Some(agent), Some(workspace)) = (agent, workspace) else { return false };
        !goal.spec.in_place && agent.cwd.starts_with(&workspace.checkout.dir)
    }

    /// `description` completes the sentence "`file` is …".
    fn wrong_place_error(&self, file: &Path, description: &str, workspace: Option<&Workspace>) -> Error {
        let goal = &self.package.goal;
        let hint = match workspace {
            Some(workspace) => format!("Edit only working files in {}.", workspace.checkout.dir.display()),
            None => {
                let start = command_for(goal, "start");
                format!("{} has no worktree. Have the scheduler run `{start}`.", goal.id)
            }
        };
        Error::new(Code::OutOfScope, format!("{} is {description}", file.display()), hint)
    }

    fn out_of_scope_error(&self, paths: &[RepoPath]) -> Error {
        let goal = &self.package.goal;
        let listed = some_of(paths);
        if goal.spec.report_only {
            let message =
                format!("{} is an investigation with no scope, and may not change {listed}", goal.id);
            let hint = format!("Write what you find to {}.", self.report_path().display());
            return Error::new(Code::OutOfScope, message, hint);
        }
        let scope = some_of(goal.spec.paths.entries());
        let message = format!("{} may not change {listed}: its scope is {scope}", goal.id);
        let first_path = paths[0].to_string();
        let quoted_path = shlex::try_quote(&first_path).unwrap_or("PATH".into());
        let hint = format!("Do not make this edit another way. {}", self.how_to_ask_for_scope(&quoted_path));
        Error::new(Code::OutOfScope, message, hint)
    }

    fn report_path(&self) -> PathBuf {
        let is_inside_exec = self.context.options.confined;
        if is_inside_exec {
            self.package.form_in_outbox(AgentRole::Worker)
        } else {
            self.package.path(files::REPORT)
        }
    }

    fn how_to_ask_for_scope(&self, path: &str) -> String {
        let command = command_for(&self.package.goal, &format!("scope --add {path} --reason TEXT"));
        format!(
            "If you need more scope, put the line `Needs scope: {path}, because REASON` in your report, so that the scheduler can run `{command}`."
        )
    }
}

impl RunFileKind {
    /// `name` is the file's path relative to the package of `goal`.
    fn of(name: &str, goal: &Goal) -> Self {
        if name.starts_with("outbox/") {
            return if name.ends_with(files::VERDICT) { Self::VerdictForm } else { Self::ReportOrOutbox };
        }
        let is_sealed = goal.files.contains_key(name);
        if name == files::REPORT {
            Self::ReportOrOutbox
        } else if is_sealed && name == files::round_file(goal.rounds.len(), files::VERDICT) {
            Self::VerdictForm
        } else if is_sealed || name == files::JOURNAL || name.starts_with("rounds/") {
            Self::Pinned
        } else {
            Self::Other
        }
    }
}

fn has_dot_git_component(path: &RepoPath) -> bool {
    path.as_bytes().split(|&byte| byte == b'/').any(|name| name.eq_ignore_ascii_case(b".git"))
}

/// Whether the brief, the scope file and the journal on disk are as they were sealed.
fn key_files_match_seal(package: &Package) -> Result<bool> {
    let read = |name| disk::read_regular(&package.path(name)).map(Option::unwrap_or_default);
    for name in [files::BRIEF, files::PATHS] {
        if package.goal.files.get(name) != Some(&Digest::of(read(name)?)) {
            return Ok(false);
        }
    }
    Ok(read(files::JOURNAL)? == package.journal())
}
