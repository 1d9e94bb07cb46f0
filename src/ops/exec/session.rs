//! One run of one agent, from its outbox to its receipt.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{Seek, Write},
    time::{Duration, Instant},
};

use super::{
    Executed, Signals,
    outbox::{self, Outbox},
    supervise::{Process, Unattended},
    try_exclusive,
};
use crate::{
    Code, Error, Result,
    error::IoContext,
    formats::{commands::command_for, encoding, forms, secret},
    git::Checkout,
    model::{
        event::{AgentRole, Event},
        files,
        goal::Status,
        ids::{Digest, Invocation},
    },
    ops::{
        Context, Operation, Who,
        record::{Details, Record},
        verdict::GiveVerdict,
    },
    os::{disk, lock::Lock},
    sandbox::{Access, BranchCopy, Confinement, Sandbox, global_config_state},
    store::Package,
    workflow::{confinement, transaction, verdicts::ReadVerdict, workspace},
};

/// The status on the receipt of an agent that passed its time limit, as `timeout` gives it.
const TIMED_OUT: i32 = 124;

/// What `drive` asks of an agent. Its output goes to a log, and its verdict bears the name that
/// it was given.
pub(crate) struct Assignment {
    /// Its standard input.
    pub message: String,
    pub limit: Duration,
}

/// An agent that has its goal's outbox to itself.
pub(crate) struct Session<'c> {
    context: &'c Context,
    /// The goal, and the agent's name if it has one.
    who: Who,
    role: AgentRole,
    invocation: Invocation,
    package: Package,
    checkout: Checkout,
    lock: Lock,
}

/// A form that was taken in, by its path in the package.
struct Form {
    name: String,
    bytes: Vec<u8>,
}

/// An id for an agent run that no other run has. `source` says who started it.
pub(crate) fn new_invocation(source: &str) -> Invocation {
    let unique =
        format!("{} {} {:?}", jiff::Timestamp::now(), std::process::id(), std::thread::current().id());
    format!("{source}:{}", &Digest::of(unique).as_str()[..16]).parse().expect("both parts are plain words")
}

impl<'c> Session<'c> {
    pub fn open(
        context: &'c Context,
        who: &Who,
        role: AgentRole,
        invocation: Option<Invocation>,
    ) -> Result<Self> {
        let package = who.package(context)?;
        let (goal, checkout) = (&package.goal, workspace::require(context, &package.goal)?.checkout);
        let named = if role == AgentRole::Worker { &goal.worker } else { &goal.spec.reviewer };
        let actor = who.actor.clone().or(named.clone()).or(context.options.defaults.actor.clone());
        let who = Who { actor, ..Who::goal(&goal.run, &goal.id) };
        let claims = role == AgentRole::Worker && goal.status.is_active();
        let author = who.author(context)?;
        if claims {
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

    pub fn run(
        self,
        command: &[OsString],
        sandbox: Option<&Sandbox>,
        assignment: Option<Assignment>,
        signals: &Signals,
    ) -> Result<Executed> {
        let (context, goal) = (self.context, &self.package.goal);
        let branch = (self.role == AgentRole::Worker)
            .then(|| BranchCopy::new(&context.repo, &self.checkout.git_dir, &goal.run, &goal.id, &self.lock));
        let close_branch = || branch.iter().for_each(|branch| self.warn_of(branch.close()));
        // An `exec` that was killed has left its copy.
        close_branch();
        if self.role == AgentRole::Worker {
            sandbox
                .iter()
                .try_for_each(|sandbox| confinement::note_confined_worker(context, &goal.run, sandbox))?;
            self.checkout.confine_filters(sandbox.is_some())?;
        }
        let outbox = Outbox::fill(&self.package, self.role)?;
        let confinement =
            sandbox.map(|sandbox| self.confine(sandbox, command, branch.as_ref(), &outbox)).transpose()?;
        let process = self.process(command, confinement, &outbox)?;
        let log = assignment.as_ref().map(|_| self.log_name());
        let unattended =
            assignment.zip(log.as_ref()).map(|(task, log)| self.unattended(task, log)).transpose()?;

        let (mut beaten, pulse) =
            (Instant::now(), (goal.spec.policy.stale_after.0 / 4).min(Duration::from_secs(30)));
        self.beat()?;
        let global_config = global_config_state();
        let ending = process.run(unattended, signals, || {
            // What fails here is tried again at the end, and reported then.
            branch
                .iter()
                .for_each(|branch| drop(branch.refresh_packed_refs().and(branch.sync_real_branch())));
            if beaten.elapsed() >= pulse {
                self.warn_of(self.beat());
                beaten = Instant::now();
            }
        });
        close_branch();
        if sandbox.is_some() && global_config_state() != global_config {
            context.progress().warn("~/.gitconfig was made or replaced while the command ran: read it");
        }
        let ending = ending?;
        // An agent that `drive` cut short has not finished, however politely it left.
        let cut_short = signals.after(0).filter(|_| log.is_some()).map(|number| 128 + number);
        let exit = ending.timed_out.then_some(TIMED_OUT).or(cut_short).unwrap_or(ending.exit);

        let taken = outbox.written().and_then(|written| match (written, self.role) {
            (Some(report), AgentRole::Worker) => self.take_report(report).map(Some),
            // A reviewer may well end with a failure when it fails the work.
            (Some(verdict), AgentRole::Reviewer)
                if exit == 0
                    || (exit < TIMED_OUT
                        && ReadVerdict::parse(&verdict, goal).is_ok_and(|read| read.fails(goal))) =>
            {
                self.take_verdict(verdict, &outbox, log.is_some()).map(Some)
            }
            _ => Ok(None),
        });
        let mut package = self.who.package(context)?;
        if let Ok(Some(Form { name, bytes })) = &taken {
            package.attach(&[name], bytes.clone());
        }
        if let Some(log) = &log {
            let path = package.path(log);
            let output = File::open(&path).and_then(|mut file| disk::log_tail(&mut file)).with_path(&path)?;
            package.attach(&[log], secret::redact_bytes(&output));
        }
        let receipt = Event::Executed {
            role: self.role,
            invocation: self.invocation.clone(),
            // The arguments may hold a prompt or a key, and the program's directory is a fact about this machine.
            program: secret::redact(
                &std::path::Path::new(&command[0]).file_name().unwrap_or_default().to_string_lossy(),
            ),
            exit,
            millis: ending.elapsed.as_millis() as u64,
            confined: sandbox.is_some(),
        };
        let log_path = log.map(|log| package.path(&log));
        transaction::add_note(context, &self.who, package, receipt)?;
        // What was refused stays for someone to look at.
        if taken.is_ok() {
            outbox.remove()?;
        }
        Ok(Executed {
            goal_id: goal.id.clone(),
            invocation: self.invocation.clone(),
            exit,
            timed_out: ending.timed_out,
            taken_in: matches!(taken, Ok(Some(_))),
            refusal: taken.err(),
            log_path,
        })
    }

    fn warn_of(&self, outcome: Result<()>) {
        outcome.unwrap_or_else(|error| self.context.progress().warn(error.message()));
    }

    fn beat(&self) -> Result<()> {
        let goal = &self.package.goal;
        match self.role {
            AgentRole::Worker => {
                self.context.store().local().write_heartbeat(&goal.run, &goal.id, self.context.now())
            }
            AgentRole::Reviewer => Ok(()),
        }
    }

    fn confine(
        &self,
        sandbox: &Sandbox,
        command: &[OsString],
        branch: Option<&BranchCopy>,
        outbox: &Outbox,
    ) -> Result<Confinement> {
        let (repo, progress) = (&self.context.repo, self.context.progress());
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
        confinement.make_read_only(&outbox.other_form());
        Ok(confinement)
    }

    fn process(
        &self,
        command: &[OsString],
        confinement: Option<Confinement>,
        outbox: &Outbox,
    ) -> Result<Process> {
        let (goal, role) = (&self.package.goal, self.role.to_string());
        let scratch = self.context.repo.local_dir().join("locks");
        let mut process = Process::new(command, &self.checkout.dir, confinement, scratch)?;
        process.set("WORK_PACKAGE_RUN", goal.run.as_str());
        process.set("WORK_PACKAGE_GOAL", goal.id.as_str());
        process
            .set("WORK_PACKAGE_ACTOR", self.who.actor.as_ref().map_or(role.as_str(), |actor| actor.as_str()));
        process.set("WORK_PACKAGE_ROLE", role);
        process.set("WORK_PACKAGE_INVOCATION", self.invocation.as_str());
        process.set("WORK_PACKAGE_BRIEF", self.package.path(files::BRIEF));
        process.set("WORK_PACKAGE_PATCH", self.package.path(files::REVIEW_PATCH));
        process.set("WORK_PACKAGE_REPORT", outbox.dir.join(files::REPORT));
        process.set("WORK_PACKAGE_VERDICT", outbox.dir.join(files::VERDICT));
        // Without a sandbox too: an agent's name may be one that the gates do not know as the worker's.
        process.set("WORK_PACKAGE_CONFINED", "1");
        Ok(process)
    }

    /// A free name for the log, in the folder of the round that the agent works on.
    fn log_name(&self) -> String {
        let round = self.package.goal.rounds.len() + usize::from(self.role == AgentRole::Worker);
        let mut names = (1..).map(|number| files::round_file(round, &format!("{}-{number}.log", self.role)));
        let is_free =
            |name: &String| !self.package.goal.files.contains_key(name) && !self.package.path(name).exists();
        names.find(is_free).expect("the numbers do not end")
    }

    fn unattended(&self, Assignment { message, limit }: Assignment, log: &str) -> Result<Unattended> {
        // A file, because a pipe would hold us up for an agent that never reads it.
        let mut input = tempfile::tempfile().with_path(std::env::temp_dir())?;
        input.write_all(message.as_bytes()).and_then(|()| input.rewind()).with_path(std::env::temp_dir())?;
        let path = self.package.path(log);
        fs::create_dir_all(disk::parent(&path)).with_path(&path)?;
        let log = File::options().append(true).create_new(true).open(&path).with_path(&path)?;
        Ok(Unattended { input, log, limit })
    }

    /// Puts the report in the package, and blocks the goal if it says so.
    fn take_report(&self, bytes: Vec<u8>) -> Result<Form> {
        disk::replace(&self.package.path(files::REPORT), &bytes, 0o666)?;
        if let Some(reason) = forms::report_blocker(&encoding::decode_lossy(&bytes)) {
            let details = Details { reason: Some(reason), ..Details::default() };
            Record { status: Status::Blocked, details, who: self.who.clone() }.run(self.context)?;
        }
        Ok(Form { name: files::REPORT.to_owned(), bytes })
    }

    /// Gives the verdict on the round that the reviewer was started on. Only one that the gates
    /// accept goes into the round's form, from which `record` would take it under another name.
    fn take_verdict(&self, verdict: Vec<u8>, outbox: &Outbox, sign: bool) -> Result<Form> {
        let (round, file) = (self.package.goal.rounds.len(), outbox.dir.join(files::VERDICT));
        let bytes = if sign { outbox::unsigned(&verdict)? } else { verdict };
        disk::replace(&file, &bytes, 0o666)?;
        let request = GiveVerdict {
            file: Some(file),
            round: Some(round),
            reviewer: self.who.actor.clone().filter(|_| sign),
            invocation: Some(self.invocation.clone()),
            who: self.who.clone(),
            ..GiveVerdict::default()
        };
        request.run(self.context)?;
        let name = files::round_file(round, files::VERDICT);
        disk::replace(&self.package.path(&name), &bytes, 0o666)?;
        Ok(Form { name, bytes })
    }
}
