//! One execution of one agent: prepares its surroundings, runs it, and records how it ended.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{Seek, Write},
    path::Path,
    time::{Duration, Instant},
};

use super::{
    Executed, Signals,
    collect::{CollectedForm, FormCollector},
    outbox::Outbox,
    supervise::{AgentCommand, AgentExit, Unattended, status_for_signal},
    try_exclusive,
};
use crate::{
    Code, Error, Result,
    error::IoContext,
    formats::{commands::command_for, secret},
    git::Checkout,
    model::{
        event::{AgentRole, Event},
        files,
        ids::{Digest, Invocation},
    },
    ops::{Context, Who},
    os::{disk, lock::Lock},
    sandbox::{Access, BranchCopy, Confinement, Sandbox, global_config_state},
    store::Package,
    workflow::{confinement, transaction, workspace},
};

const MAX_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(30);

/// What `drive` asks of an agent.
///
/// An agent with an assignment runs unattended. Its output goes to a log, and its verdict is recorded under
/// the name that `drive` gave it.
pub(crate) struct Assignment {
    /// The agent reads this on its standard input.
    pub message: String,
    /// How long the agent may run.
    pub limit: Duration,
}

/// The right to run one agent on one goal. While a session is open, no other agent with the same role can
/// start on that goal, so the outbox has only one writer.
pub(crate) struct Session<'c> {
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

/// Makes a unique id for one execution of an agent. `source` names the command that starts the agent.
pub(crate) fn new_invocation(source: &str) -> Invocation {
    let unique =
        format!("{} {} {:?}", jiff::Timestamp::now(), std::process::id(), std::thread::current().id());
    format!("{source}:{}", &Digest::of(unique).as_str()[..16]).parse().expect("both parts are plain words")
}

impl<'c> Session<'c> {
    /// Checks that the agent may run on the goal, and takes the lock for its role.
    pub fn open(
        context: &'c Context,
        who: &Who,
        role: AgentRole,
        invocation: Option<Invocation>,
    ) -> Result<Self> {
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
            let hint = format!("Run `{}` first.", command_for(goal, "review"));
            return Err(Error::new(Code::NotReviewed, format!("no round of {} is frozen", goal.id), hint));
        }

        let lock = try_exclusive(
            &BranchCopy::lock_file(&context.repo, &goal.run, &goal.id, role),
            format!("a {role} of {} is already running", goal.id),
        )?;
        let invocation = invocation.unwrap_or_else(|| new_invocation("exec"));
        Ok(Self { context, who, role, invocation, package, checkout, lock })
    }

    /// Runs `command` as the agent, collects its report or verdict, and records the execution in the journal.
    pub fn run(
        self,
        command: &[OsString],
        sandbox: Option<&Sandbox>,
        assignment: Option<Assignment>,
        signals: &Signals,
    ) -> Result<Executed> {
        let branch = match self.role {
            AgentRole::Worker => Some(self.prepare_for_worker(sandbox)?),
            AgentRole::Reviewer => None,
        };
        let outbox = Outbox::create(&self.package, self.role)?;
        let mut agent = self.build_command(command, sandbox, branch.as_ref(), &outbox)?;
        let is_unattended = assignment.is_some();
        let mut log_name = None;
        if let Some(assignment) = assignment {
            let name = self.unused_log_name();
            agent.set_unattended(self.open_input_and_log(assignment, &name)?);
            log_name = Some(name);
        }

        let mut exit = self.run_to_end(agent, branch.as_ref(), signals)?;
        // An agent that `drive` has interrupted has not finished its job, even if it exited with 0.
        if is_unattended
            && !exit.timed_out
            && let Some(signal) = signals.first()
        {
            exit.status = status_for_signal(signal);
        }

        let collector = FormCollector {
            context: self.context,
            who: &self.who,
            role: self.role,
            invocation: &self.invocation,
            package: &self.package,
            outbox: &outbox,
            overrides_reviewer: is_unattended,
        };
        let (form, refusal) = match collector.collect(exit.status) {
            Ok(form) => (form, None),
            Err(refusal) => (None, Some(refusal)),
        };
        let event = self.executed_event(command, &exit, sandbox);
        self.record(event, form.as_ref(), log_name.as_deref())?;
        // A form that was refused stays in the outbox, so that someone can read it.
        if refusal.is_none() {
            outbox.remove()?;
        }
        Ok(Executed {
            goal_id: self.package.goal.id.clone(),
            invocation: self.invocation.clone(),
            exit: exit.status,
            timed_out: exit.timed_out,
            taken_in: form.is_some(),
            refusal,
            log_path: log_name.map(|name| self.package.path(&name)),
        })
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
        sandbox: Option<&Sandbox>,
        branch: Option<&BranchCopy>,
        outbox: &Outbox,
    ) -> Result<AgentCommand> {
        let confinement = match sandbox {
            Some(sandbox) => Some(self.confine(sandbox, command, branch, outbox)?),
            None => None,
        };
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
        confinement.allow_host_settings_write(command);
        confinement.make_writable(&outbox.dir);
        confinement.make_read_only(&outbox.read_only_form());
        Ok(confinement)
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

    fn open_input_and_log(&self, assignment: Assignment, log_name: &str) -> Result<Unattended> {
        // The input is a file, because writing to a pipe could block for good if the agent never reads it.
        let temp_dir = std::env::temp_dir();
        let mut input = tempfile::tempfile().with_path(&temp_dir)?;
        input.write_all(assignment.message.as_bytes()).with_path(&temp_dir)?;
        input.rewind().with_path(&temp_dir)?;

        let path = self.package.path(log_name);
        fs::create_dir_all(disk::parent(&path)).with_path(&path)?;
        let log = File::options().append(true).create_new(true).open(&path).with_path(&path)?;
        Ok(Unattended { input, log, time_limit: assignment.limit })
    }

    /// Runs the agent. While a worker runs, this renews its claim and copies its commits to the real branch.
    fn run_to_end(
        &self,
        agent: AgentCommand,
        branch: Option<&BranchCopy>,
        signals: &Signals,
    ) -> Result<AgentExit> {
        let heartbeat_interval =
            (self.package.goal.spec.policy.stale_after.0 / 4).min(MAX_HEARTBEAT_INTERVAL);
        let mut last_heartbeat = Instant::now();
        self.renew_claim()?;
        let is_confined = agent.is_confined();
        let global_config_before = global_config_state();

        let exit = agent.run(signals, || {
            if let Some(branch) = branch {
                // Errors can be ignored here. `close` syncs the branch again, and its error is reported.
                let _ = branch.refresh_packed_refs();
                let _ = branch.sync_real_branch();
            }
            if last_heartbeat.elapsed() >= heartbeat_interval {
                self.warn_on_error(self.renew_claim());
                last_heartbeat = Instant::now();
            }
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

    fn executed_event(&self, command: &[OsString], exit: &AgentExit, sandbox: Option<&Sandbox>) -> Event {
        // Only the program's file name is recorded. The arguments may hold a prompt or a key, and the
        // program's directory is a fact about this machine.
        let program = Path::new(&command[0]).file_name().unwrap_or_default().to_string_lossy();
        Event::Executed {
            role: self.role,
            invocation: self.invocation.clone(),
            program: secret::redact(&program),
            exit: exit.status,
            millis: exit.elapsed.as_millis() as u64,
            confined: sandbox.is_some(),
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
