//! One execution of one agent: prepares its surroundings, runs it, and records how it ended.

use std::{
    ffi::OsString,
    fs::File,
    path::Path,
    time::{Duration, Instant},
};

use super::{
    Executed, Signals,
    assignment::{Assignment, Ending, UnattendedAgent},
    collect::{CollectedForm, FormCollector},
    host_process::HostSurroundings,
    outbox::Outbox,
    supervise::{AgentCommand, AgentExit},
    temp_files::TempFiles,
    try_exclusive,
};
use crate::{
    Code, Error, Result,
    error::IoContext,
    formats::{hints, secret},
    git::Checkout,
    hosts::Launch,
    model::{
        agent::{AgentFault, AgentRun},
        event::{AgentRole, Event},
        files,
        ids::Invocation,
        path::RepoPath,
    },
    ops::{Context, Operation, Who, handoff::Handoff},
    os::{disk, lock::Lock},
    sandbox::{Access, BranchCopy, Confinement, Sandbox, global_config_state},
    store::{LeaseHolder, Package},
    workflow::{confinement, transaction, workspace},
};

const MAX_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(30);
const BRANCH_SYNC_INTERVAL: Duration = Duration::from_secs(1);

/// What a session runs.
#[derive(Clone, Copy)]
pub(super) enum Job<'a> {
    /// A program and its arguments, with our own standard streams.
    Command(&'a [OsString]),
    Assignment(Assignment<'a>),
}

/// The right to run one agent on one goal. While a session is open, no other agent with the same role can
/// start on that goal, so the outbox has only one writer.
pub(super) struct Session<'c> {
    context: &'c Context,
    /// The goal, and the agent's name if it has one.
    who: Who,
    role: AgentRole,
    invocation: Invocation,
    /// The package as it was when the session was opened.
    package: Package,
    checkout: Checkout,
    lock: Lock,
}

impl<'c> Session<'c> {
    /// Checks that the agent may run on the goal, and takes the lock for its role.
    pub fn open(context: &'c Context, who: &Who, role: AgentRole, invocation: Invocation) -> Result<Self> {
        let package = who.package(context)?;
        let goal = &package.goal;
        let checkout = workspace::require(context, goal)?.checkout;

        let named_by_goal = match role {
            AgentRole::Worker => &goal.worker,
            AgentRole::Reviewer => &goal.spec.reviewer,
        };
        let actor = who.actor.as_ref().or(named_by_goal.as_ref()).or(context.options.defaults.actor.as_ref());
        let who = Who { actor: actor.cloned(), ..Who::goal(&goal.run, &goal.id) };
        let author = who.author(context)?;
        let renews_claim = role == AgentRole::Worker && goal.status.is_active();
        if renews_claim {
            transaction::require_may_renew(context, &author, goal)?;
        } else {
            transaction::require_may_note(context, &author, goal)?;
        }
        if role == AgentRole::Reviewer && goal.rounds.is_empty() {
            let hint = hints::freeze_first(goal, false);
            return Err(Error::new(Code::NotReviewed, format!("no round of {} is frozen", goal.id), hint));
        }

        let lock = try_exclusive(
            &BranchCopy::lock_file(&context.repo, &goal.run, &goal.id, role),
            format!("a {role} of {} is already running", goal.id),
        )?;
        Ok(Self { context, who, role, invocation, package, checkout, lock })
    }

    /// Runs the agent, collects its report or verdict, and records the execution in the journal.
    pub fn run(self, job: Job, sandbox: Option<&Sandbox>, signals: &Signals) -> Result<Executed> {
        let branch = match self.role {
            AgentRole::Worker => Some(self.prepare_for_worker(sandbox)?),
            AgentRole::Reviewer => None,
        };
        let outbox = Outbox::create(&self.package, self.role)?;
        let temp_files = TempFiles::new(self.context.options.own_program.as_deref())?;
        let (command, mut unattended, log_name) = match job {
            Job::Command(words) => (words.to_vec(), None, None),
            Job::Assignment(assignment) => {
                let log_name = self.unused_log_name();
                let unattended = self.assign(assignment, &log_name, sandbox, &outbox, &temp_files)?;
                (unattended.command(), Some(unattended), Some(log_name))
            }
        };

        let launch = unattended.as_ref().and_then(|agent| agent.host.as_ref()).map(|host| &host.launch);
        let confine = |sandbox| self.confine(sandbox, &command, launch, branch.as_ref(), &outbox);
        let mut process = self.build_command(&command, sandbox.map(confine).transpose()?, &outbox)?;
        process.set_variables(temp_files.variables());
        process.set_variables(launch.iter().flat_map(|launch| launch.variables.clone()));
        if let Some(agent) = &unattended {
            process.set_unattended(agent.streams()?);
        }
        let exit = self.run_to_end(process, unattended.as_mut(), branch.as_ref(), signals)?;
        let ending = unattended.map(|agent| agent.finish(&exit)).transpose()?.unwrap_or_default();

        let receipt = self.receipt(job, &command, &exit, &ending, sandbox);
        let collector = FormCollector {
            context: self.context,
            who: &self.who,
            role: self.role,
            invocation: &self.invocation,
            package: &self.package,
            outbox: &outbox,
            workspace: &self.checkout.dir,
            may_use_package_form: log_name.is_none() && sandbox.is_none(),
            overrides_reviewer: log_name.is_some() && self.who.actor.is_some(),
        };
        let (form, refusal) = match collector.collect(&receipt, ending.answer.as_deref()) {
            Ok(form) => (form, None),
            Err(refusal) => (None, Some(refusal)),
        };
        self.record(Event::Executed(receipt.clone()), form.as_ref(), log_name.as_deref())?;
        for refused in &receipt.refused_by_host {
            self.context.progress().warn(&format!("by its own rules, {} refused {refused}", receipt.program));
        }
        // A form that was refused stays in the outbox, so that someone can read it.
        if refusal.is_none() {
            outbox.remove()?;
        }
        Ok(Executed {
            goal_id: self.package.goal.id.clone(),
            receipt,
            answer: ending.answer.as_deref().map(secret::redact),
            taken_in: form.is_some(),
            refusal,
            log_path: log_name.map(|name| self.package.path(&name)),
            resume_failed: ending.resume_failed,
            time_retrying: ending.time_retrying,
        })
    }

    /// Writes the agent's handoff, opens its log, and if it is a built-in host, prepares that.
    fn assign<'a>(
        &self,
        assignment: Assignment<'a>,
        log_name: &str,
        sandbox: Option<&Sandbox>,
        outbox: &Outbox,
        temp_files: &TempFiles,
    ) -> Result<UnattendedAgent<'a>> {
        let handoff = Handoff { role: self.role, unattended: true, who: self.who.clone(), inline: false };
        let handoff = handoff.run(self.context)?.text;
        let surroundings = HostSurroundings {
            context: self.context,
            package: &self.package,
            role: self.role,
            is_confined: sandbox.is_some(),
            workspace: &self.checkout.dir,
            writable: &[&outbox.dir, &temp_files.scratch_dir()],
            temp_dir: temp_files.dir(),
        };
        UnattendedAgent::new(assignment, handoff, &self.package.path(log_name), &surroundings)
    }

    /// Records whether the worker is confined, and returns the copy of the goal's branch that a confined
    /// worker commits to.
    fn prepare_for_worker(&self, sandbox: Option<&Sandbox>) -> Result<BranchCopy<'_>> {
        let goal = &self.package.goal;
        let branch =
            BranchCopy::new(&self.context.repo, &self.checkout.git_dir, &goal.run, &goal.id, &self.lock);
        // If an earlier `exec` was killed, its copy is still there.
        self.warn_on_error(branch.close());
        if let Some(sandbox) = sandbox {
            confinement::record_confined_worker(self.context, &goal.run, sandbox)?;
        }
        self.checkout.confine_filters(sandbox.is_some())?;
        Ok(branch)
    }

    /// Wraps `command` in the sandbox, if there is one, and sets the variables that describe the agent's job.
    fn build_command(
        &self,
        command: &[OsString],
        confinement: Option<Confinement>,
        outbox: &Outbox,
    ) -> Result<AgentCommand> {
        let protected_dir = self.context.repo.local_dir().join("locks");
        let mut agent = AgentCommand::new(command, &self.checkout.dir, confinement, &protected_dir)?;

        let goal = &self.package.goal;
        let role = self.role.to_string();
        let actor = self.who.actor.as_ref().map_or(role.as_str(), |actor| actor.as_str());
        agent.set_env("WORK_PACKAGE_RUN", goal.run.as_str());
        agent.set_env("WORK_PACKAGE_GOAL", goal.id.as_str());
        agent.set_env("WORK_PACKAGE_ACTOR", actor);
        agent.set_env("WORK_PACKAGE_ROLE", &role);
        agent.set_env("WORK_PACKAGE_INVOCATION", self.invocation.as_str());
        agent.set_env("WORK_PACKAGE_BRIEF", self.package.path(files::BRIEF));
        agent.set_env("WORK_PACKAGE_PATCH", self.package.path(files::REVIEW_PATCH));
        agent.set_env("WORK_PACKAGE_REPORT", outbox.report_path());
        agent.set_env("WORK_PACKAGE_VERDICT", outbox.verdict_path());
        agent.set_variables(
            self.context.store().local().lease(LeaseHolder::Goal(&goal.run, &goal.id))?.variables(),
        );
        // This makes the commands that change state refuse. It is set even without a sandbox, because the
        // gates may not recognise the agent's name as the worker's, and so would not stop it themselves.
        agent.set_env("WORK_PACKAGE_CONFINED", "1");
        Ok(agent)
    }

    /// Decides what the agent may write, and warns of what the sandbox cannot protect. Only a worker has
    /// a `branch`.
    fn confine(
        &self,
        sandbox: &Sandbox,
        command: &[OsString],
        launch: Option<&Launch>,
        branch: Option<&BranchCopy>,
        outbox: &Outbox,
    ) -> Result<Confinement> {
        let repo = &self.context.repo;
        let progress = self.context.progress();
        let access = match branch {
            None => Access::Nothing,
            Some(_) if self.package.goal.spec.in_place => {
                progress
                    .warn("in place, the checkout, its branches and loose objects are the worker's, and are not protected");
                Access::InPlace
            }
            Some(branch) => Access::Commits(branch),
        };
        if branch.is_some() && repo.has_reftable() {
            progress.warn(
                "a reftable holds all refs together, so the target branch, the seals and loose objects are not protected",
            );
        }
        let mut confinement = sandbox.confine(repo, &self.checkout, access)?;
        match launch {
            Some(launch) => self.confine_host(&mut confinement, launch)?,
            None => confinement.allow_host_settings_write(command),
        }
        confinement.make_writable(&outbox.dir);
        confinement.make_read_only(&outbox.read_only_form());
        confinement.redirect_writes(&outbox.form_in_package, &outbox.own_form());
        Ok(confinement)
    }

    fn confine_host(&self, confinement: &mut Confinement, launch: &Launch) -> Result<()> {
        if let Some((source, path)) = &launch.mount {
            confinement.add_to_host_settings(path, source)?;
        }
        // A rewrite is undone only afterwards. Until then, `check` would blame the worker for it.
        for rewrite in &launch.rewrites {
            if !self.package.goal.spec.paths.contains(&RepoPath::of(&rewrite.path, &self.checkout.dir)) {
                confinement.make_read_only(&rewrite.path);
            }
        }
        Ok(())
    }

    /// Picks a name for the agent's log, in the folder of the round that the agent works on.
    fn unused_log_name(&self) -> String {
        let goal = &self.package.goal;
        let round = match self.role {
            AgentRole::Worker => goal.rounds.len() + 1,
            AgentRole::Reviewer => goal.rounds.len(),
        };
        let mut names = (1..).map(|number| files::round_file(round, &format!("{}-{number}.log", self.role)));
        let is_unused = |name: &String| !goal.files.contains_key(name) && !self.package.path(name).exists();
        names.find(is_unused).expect("the numbers do not end")
    }

    /// Runs the agent. While a worker runs, this renews its claim and copies its commits to the real branch.
    fn run_to_end(
        &self,
        agent: AgentCommand,
        mut unattended: Option<&mut UnattendedAgent>,
        branch: Option<&BranchCopy>,
        signals: &Signals,
    ) -> Result<AgentExit> {
        let heartbeat_interval =
            (self.package.goal.spec.policy.stale_after.0 / 4).min(MAX_HEARTBEAT_INTERVAL);
        let mut last_heartbeat = Instant::now();
        let mut last_sync = Instant::now();
        self.renew_claim()?;
        let is_confined = agent.is_confined();
        let global_config_before = global_config_state();

        let exit = agent.run(signals, |elapsed| {
            if let Some(branch) = branch
                && last_sync.elapsed() >= BRANCH_SYNC_INTERVAL
            {
                // Errors can be ignored here. `close` syncs the branch again, and its error is reported.
                let _ = branch.refresh_packed_refs();
                let _ = branch.sync_real_branch();
                last_sync = Instant::now();
            }
            if last_heartbeat.elapsed() >= heartbeat_interval {
                self.warn_on_error(self.renew_claim());
                last_heartbeat = Instant::now();
            }
            unattended.as_mut()?.watch(elapsed)
        });

        if let Some(branch) = branch {
            self.warn_on_error(branch.close());
        }
        if is_confined && global_config_state() != global_config_before {
            self.context.progress().warn("~/.gitconfig was made or replaced while the command ran: read it");
        }
        exit
    }

    /// Writes a heartbeat for a worker. A reviewer has no claim to renew.
    fn renew_claim(&self) -> Result<()> {
        let goal = &self.package.goal;
        match self.role {
            AgentRole::Worker => {
                self.context.store().local().write_heartbeat(&goal.run, &goal.id, self.context.now())
            }
            AgentRole::Reviewer => Ok(()),
        }
    }

    fn receipt(
        &self,
        job: Job,
        command: &[OsString],
        exit: &AgentExit,
        ending: &Ending,
        sandbox: Option<&Sandbox>,
    ) -> AgentRun {
        // Only the program's file name is recorded. The arguments may hold a prompt or a key, and the
        // program's directory is a fact about this machine.
        let program = Path::new(&command[0]).file_name().unwrap_or_default().to_string_lossy();
        // A host names files by their full paths, which are facts about this machine too.
        let portable = |text: &String| workspace::without_local_paths(self.context, &self.checkout.dir, text);
        AgentRun {
            role: self.role,
            invocation: self.invocation.clone(),
            agent: match job {
                Job::Assignment(assignment) => assignment.agent.name.clone(),
                Job::Command(_) => None,
            },
            program: secret::redact(&program),
            exit: exit.status,
            millis: exit.elapsed.as_millis() as u64,
            confined: sandbox.is_some(),
            usage: ending.usage,
            fault: ending
                .fault
                .clone()
                .map(|fault| AgentFault { message: portable(&fault.message), ..fault }),
            refused_by_host: ending.refused_by_host.iter().map(portable).collect(),
        }
    }

    /// Commits `event` to the journal, together with the agent's form and the end of its log.
    fn record(&self, event: Event, form: Option<&CollectedForm>, log_name: Option<&str>) -> Result<()> {
        // The goal may have changed since the session was opened, so the package is read again.
        let mut package = self.who.package(self.context)?;
        if let Some(form) = form {
            package.attach(&[&form.name], form.bytes.clone());
        }
        if let Some(name) = log_name {
            let path = package.path(name);
            let mut log = File::open(&path).with_path(&path)?;
            let output = disk::log_tail(&mut log).with_path(&path)?;
            package.attach(&[name], secret::redact_bytes(&output));
        }
        transaction::add_note(self.context, &self.who, package, event)
    }

    fn warn_on_error(&self, result: Result<()>) {
        if let Err(error) = result {
            self.context.progress().warn(error.message());
        }
    }
}
