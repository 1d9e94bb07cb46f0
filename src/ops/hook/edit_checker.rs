//! Judges files against one goal.

use std::path::{Path, PathBuf};

use crate::{
    Code, Error, Result,
    formats::commands::command_for,
    model::{
        event::AgentRole,
        files,
        ids::{Digest, GoalId, RunId},
        path::RepoPath,
        scope::RUN_DIRECTORY,
        text::some_of,
    },
    ops::{Context, Options},
    os::disk,
    scan::{Workspace, check_path::checkouts_above},
    store::Package,
    workflow::workspace,
    worktree::WorktreeOwner,
};

/// A goal as its seal has it, and its repository.
pub(super) struct EditChecker {
    context: Context,
    package: Package,
}

/// An agent that the environment or its directory ties to the goal.
#[derive(Clone, Copy)]
pub(super) struct Agent<'a> {
    pub cwd: &'a Path,
    pub role: Option<AgentRole>,
}

/// The goal whose package holds `file`.
pub(super) fn package_at(file: &Path, options: &Options) -> Result<Option<EditChecker>> {
    let Some(root) = file.ancestors().find(|above| above.ends_with(RUN_DIRECTORY)) else { return Ok(None) };
    let within = RepoPath::of(file, root).to_string();
    let mut names = within.split('/');
    let run = names.next().and_then(|name| name.parse().ok());
    let goal = names.next().and_then(|name| name.parse().ok());
    match (Context::open(root, options.clone()), run.zip(goal)) {
        (Ok(context), Some((run, goal))) if context.store().root() == root => {
            EditChecker::find(context, &run, &goal)
        }
        (Err(error), Some(_)) if !matches!(error.code(), Code::NoRepository | Code::Usage) => Err(error),
        _ => Ok(None),
    }
}

impl EditChecker {
    /// The warden of a goal, if the repository has that goal.
    pub fn find(context: Context, run: &RunId, goal: &GoalId) -> Result<Option<Self>> {
        let Some(run) = context.store().sealed(run)? else { return Ok(None) };
        if !run.has(goal)? {
            return Ok(None);
        }
        let mut package = run.sealed_package(goal)?;
        // The full check hashes patches and logs of any size, so it runs only on suspicion.
        if !looks_intact(&package)? {
            package = run.package(goal)?;
        }
        drop(run);
        Ok(Some(Self { context, package }))
    }

    /// Refuses unless the goal lets each of `files` be changed. `agent` is `None` for one with no goal.
    pub fn admit(&self, files: &[PathBuf], agent: Option<Agent>) -> Result<()> {
        let (goal, runs) = (&self.package.goal, self.context.store().root());
        let workspace = workspace::find(&self.context, goal)?;
        let role = agent.and_then(|agent| agent.role);
        let worktree = workspace.as_ref().filter(|_| !goal.spec.in_place);
        let in_worktree =
            agent.zip(worktree).is_some_and(|(agent, tree)| agent.cwd.starts_with(&tree.checkout.dir));
        let is_worker = match (role, &self.context.options.defaults.actor) {
            (Some(role), _) => role == AgentRole::Worker,
            // The same test as the gate `own_work`, which would refuse the verdict later.
            (None, Some(actor)) => goal.worker.iter().chain(&goal.workers).any(|worker| worker.is(actor)),
            (None, None) => in_worktree,
        };
        let mut strays = Vec::new();
        for file in files {
            if file.starts_with(&runs) {
                self.admit_state(file, agent.is_some(), is_worker)?;
            } else if let Some((workspace, path)) = self.place(file, workspace.as_ref())? {
                if role == Some(AgentRole::Reviewer) {
                    let hint = "Write what should change as a finding in your verdict.";
                    return Err(Error::new(
                        Code::OutOfScope,
                        format!("a reviewer may not change {path}"),
                        hint,
                    ));
                }
                let base = goal.base.as_ref().expect("a goal with a workspace has started").commit;
                if !goal.spec.paths.contains(&path) && !workspace.would_ignore(base, &path)? {
                    strays.push(path);
                }
            }
        }
        strays.dedup();
        if strays.is_empty() { Ok(()) } else { Err(self.out_of_scope(&strays)) }
    }

    /// The path of `file` in the workspace, or `None` if it is outside the repository. Any other
    /// place in the repository is refused.
    fn place<'w>(
        &self,
        file: &Path,
        workspace: Option<&'w Workspace<'w>>,
    ) -> Result<Option<(&'w Workspace<'w>, RepoPath)>> {
        let (repo, goal) = (&self.context.repo, &self.package.goal);
        let linked = repo.common_dir.join("worktrees");
        let holder = checkouts_above(file)?.into_iter().find(|checkout| {
            checkout.git_dir == repo.common_dir || disk::parent(&checkout.git_dir) == linked
        });
        let what = match holder {
            None if !file.starts_with(&repo.common_dir) => return Ok(None),
            Some(checkout) if !is_gits_own(&RepoPath::of(file, &checkout.dir)) => {
                if let Some(workspace) = workspace.filter(|workspace| workspace.checkout == checkout) {
                    return Ok(Some((workspace, RepoPath::of(file, &checkout.dir))));
                }
                match WorktreeOwner::read(&checkout.git_dir)? {
                    Some(owner) => format!("in the worktree of another goal, {}/{}", owner.run, owner.goal),
                    None if checkout.dir == repo.home => "in the main checkout".to_owned(),
                    None => "in another worktree".to_owned(),
                }
            }
            _ => "one of git's own files".to_owned(),
        };
        let hint = match workspace {
            Some(workspace) => format!("Edit only working files in {}.", workspace.checkout.dir.display()),
            None => {
                format!(
                    "{} has no worktree. Have the scheduler run `{}`.",
                    goal.id,
                    command_for(goal, "start")
                )
            }
        };
        Err(Error::new(Code::OutOfScope, format!("{} is {what}", file.display()), hint))
    }

    /// Judges a file in the run directory.
    fn admit_state(&self, file: &Path, own_goal: bool, is_worker: bool) -> Result<()> {
        let (package, goal) = (&self.package, &self.package.goal);
        let name = file.strip_prefix(&package.dir).ok().and_then(Path::to_str);
        let latest_form = files::round_file(goal.rounds.len(), files::VERDICT);
        let in_outbox = |name: &str| name.starts_with("outbox/");
        let is_verdict = |name: &str| match in_outbox(name) {
            true => name.ends_with(files::VERDICT),
            false => name == latest_form && goal.files.contains_key(name),
        };
        let is_pinned = |name: &str| {
            name == files::JOURNAL || name.starts_with("rounds/") || goal.files.contains_key(name)
        };
        let (code, what) = match name {
            Some(name) if is_verdict(name) && is_worker => (Code::OwnWork, "the reviewer's to fill in"),
            Some(name) if name == files::REPORT || is_verdict(name) || in_outbox(name) => return Ok(()),
            Some(name) if is_pinned(name) => (Code::Tampered, "pinned in the goal's package"),
            _ if own_goal => (Code::Tampered, "part of the run's state"),
            _ => return Ok(()),
        };
        let hint = format!(
            "Write to the report, {}. {}",
            package.path(files::REPORT).display(),
            self.how_to_ask("PATH")
        );
        Err(Error::new(code, format!("{} is {what}", file.display()), hint))
    }

    fn out_of_scope(&self, strays: &[RepoPath]) -> Error {
        let goal = &self.package.goal;
        if goal.spec.report_only {
            let cause = format!(
                "{} is an investigation with no scope, and may not change {}",
                goal.id,
                some_of(strays)
            );
            let hint = format!("Write what you find to {}.", self.package.path(files::REPORT).display());
            return Error::new(Code::OutOfScope, cause, hint);
        }
        let scope = some_of(goal.spec.paths.entries());
        let cause = format!("{} may not change {}: its scope is {scope}", goal.id, some_of(strays));
        let first = strays[0].to_string();
        let word = shlex::try_quote(&first).unwrap_or("PATH".into());
        Error::new(
            Code::OutOfScope,
            cause,
            format!("Do not make this edit another way. {}", self.how_to_ask(&word)),
        )
    }

    fn how_to_ask(&self, path: &str) -> String {
        let command = command_for(&self.package.goal, &format!("scope --add {path} --reason TEXT"));
        format!("If you need more scope, say why in your report, so that the scheduler can run `{command}`.")
    }
}

fn is_gits_own(path: &RepoPath) -> bool {
    path.as_bytes().split(|&byte| byte == b'/').any(|name| name.eq_ignore_ascii_case(b".git"))
}

/// Whether the journal, the brief and the scope file are as they were sealed.
fn looks_intact(package: &Package) -> Result<bool> {
    let read = |name| disk::read_regular(&package.path(name)).map(Option::unwrap_or_default);
    for name in [files::BRIEF, files::PATHS] {
        if package.goal.files.get(name) != Some(&Digest::of(read(name)?)) {
            return Ok(false);
        }
    }
    Ok(read(files::JOURNAL)? == package.journal())
}
