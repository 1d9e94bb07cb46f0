//! `create`: makes a goal's package, and starts it.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Context, Operation, Who,
    held::GoalTransaction,
    input::{case_twin, find_twin},
    start::Started,
    target,
};
use crate::{
    Code, Error, Result,
    formats::{
        brief::Brief,
        forms,
        plan::{Packet, Prose, Resolved},
    },
    model::{
        event::{Event, Spec},
        files,
        gates::{Attempt, Step},
        goal::Status,
        ids::{Actor, Branch, Digest, GoalId, RunId},
        plan,
        policy::PolicyKeys,
        scope::Scope,
    },
    store::{Author, FileCheck, Package},
};

/// Make a goal's package and its worktree
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Create {
    /// The file that says what to do
    #[arg(long, value_name = "FILE")]
    pub brief: PathBuf,
    /// The scope, as a JSON array of paths
    #[arg(long, value_name = "FILE")]
    pub paths_file: Option<PathBuf>,
    /// An entry of the scope; may be repeated
    #[arg(long = "path", value_name = "PATH")]
    pub paths: Vec<String>,
    /// The commit to start from [default: the target's tip]
    #[arg(long, value_name = "REV")]
    pub base: Option<String>,
    /// The branch to land on [default: the run's target, or else the branch checked out]
    #[arg(long, value_name = "BRANCH")]
    pub onto: Option<Branch>,
    /// A goal that must be verified first; may be repeated
    #[arg(long, value_name = "GOAL", value_delimiter = ',', num_args = 1..)]
    pub after: Vec<GoalId>,
    /// A shell command that must pass on the frozen tree; may be repeated
    #[arg(long, value_name = "CMD")]
    pub verify: Vec<String>,
    /// Who does the work
    #[arg(long, value_name = "NAME")]
    pub worker: Option<Actor>,
    /// Leave the goal waiting as ready
    #[arg(long)]
    pub no_start: bool,
    /// Work in the checkout you stand in, not in a worktree
    #[arg(long)]
    pub in_place: bool,
    /// An investigation: no edit is allowed, and the report is what is reviewed
    #[arg(long)]
    pub report_only: bool,
    /// The goal.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

impl Operation for Create {
    type Outcome = Started;

    fn run(self, context: &Context) -> Result<Started> {
        let (author, store) = (context.author(&self.who)?, context.store());
        let (run_id, id) = context.goal_id(&self.who)?;
        let run = store.find(&run_id)?;
        context.check_run_case(&run_id)?;
        // The brief or a command may quote one of their values.
        context.note_included(&run_id)?;
        let goal = self.resolve(context, &run_id, &id, |other| {
            *other != id && run.as_ref().is_some_and(|run| run.has(other))
        })?;
        if let Some(twin) = find_twin(&id, run.iter().flat_map(|run| run.goals())) {
            return Err(case_twin(id.as_str(), twin.as_str()));
        }
        let lock = store.local().lock_goal(&run_id, &id)?;
        let run = store.find(&run_id)?;
        if let Some(run) = run.as_ref().filter(|run| run.has(&id)) {
            let package = run.package(&id, FileCheck::Current)?;
            if package.goal.spec.input != goal.spec.input {
                let hint = "Use another goal id. `scope` amends a scope, and `record --status ready --brief FILE` changes a brief.";
                return Err(Error::new(
                    Code::GoalExists,
                    format!("{id} exists in run {run_id}, with other input"),
                    hint,
                ));
            }
            if package.goal.status == Status::Cancelled {
                context
                    .progress()
                    .warn(&format!("{id} was cancelled, and stays so; new work needs another goal id"));
            }
            return Started::of(context, &package);
        }
        let mut waits = self.no_start;
        for (run, after) in goal.spec.after.iter().filter_map(|after| Some((run.as_ref()?, after))) {
            waits |= run.package(after, FileCheck::Seal)?.goal.status != Status::Verified;
        }
        let mut held = GoalTransaction::new(context, store.new_package(&run_id, &id)?, author, lock);
        specify(&mut held.package, &held.author, goal, None)?;
        let goal = held.goal();
        context.warn_of_near_misses(
            context.repo.tree_of(goal.spec.base.map_or_else(|| context.target_tip(goal), Ok)?)?,
            goal.spec.paths.entries(),
        )?;
        if waits {
            held.pass(Step::Note, Attempt::default())?;
            held.save()?;
        } else {
            held.start(None)?;
        }
        Started::of(context, &held.package)
    }
}

impl Create {
    fn resolve(
        &self,
        context: &Context,
        run: &RunId,
        id: &GoalId,
        exists: impl Fn(&GoalId) -> bool,
    ) -> Result<Resolved> {
        self.onto.iter().try_for_each(|branch| context.check_target(branch))?;
        let onto = self.onto.clone().or(target::of_run(context, run)?);
        let mut defaults = context.spec_defaults(onto, &PolicyKeys::default())?;
        defaults.base = self.base.as_deref().map(|revision| context.repo.resolve(revision)).transpose()?;
        defaults.in_place = self.in_place;
        let brief = context.read_brief(&self.brief)?;
        let entries = context.scope_entries(self.paths_file.as_deref(), &self.paths)?;
        if !self.report_only {
            let hint = "Name what the goal may change, with --path P or --paths-file F. For an investigation, pass --report-only.";
            Scope::new(&entries)
                .map_err(|error| if entries.is_empty() { error.with_hint(hint) } else { error })?;
        }
        if let Some(unknown) =
            self.after.iter().chain(&Brief::parse(&brief).after).find(|after| !exists(after))
        {
            let cause = format!("the run has no goal {unknown} for {id} to come after");
            return Err(Error::new(Code::UnknownGoal, cause, "Create that goal first."));
        }
        let packet = Packet {
            id: Prose(vec![id.to_string()]),
            paths: Prose(entries),
            after: Prose(self.after.iter().map(GoalId::to_string).collect()),
            verify: Prose(self.verify.clone()),
            worker: self.worker.clone(),
            report_only: self.report_only,
            ..Packet::default()
        };
        let mut faults = Vec::new();
        let resolved = packet.resolve(&exists, Some(&brief), &defaults, &mut faults);
        plan::refuse(&faults).map_err(|error| error.with_code(Code::BadInput))?;
        let mut goal = resolved.expect("a goal id is a valid id");
        let Spec { paths, after, verify, worker, .. } = &goal.spec;
        goal.spec.input = Some(Digest::of_json((
            &brief,
            paths,
            after,
            verify,
            worker,
            &self.base,
            &self.onto,
            self.in_place,
        )));
        Ok(goal)
    }
}

/// Gives a package its spec and the files that go with it. With a `reason` it had one before.
pub(crate) fn specify(
    package: &mut Package,
    author: &Author,
    goal: Resolved,
    reason: Option<&str>,
) -> Result<()> {
    let spec = Box::new(goal.spec);
    package.attach(&[files::BRIEF], goal.brief);
    package.attach_scope(&spec.paths);
    if let Some(reason) = reason {
        return package.record(author, Event::Respecified { spec, reason: reason.to_owned() });
    }
    package.attach(&[files::REPORT], forms::REPORT_FORM);
    package.record(author, Event::Created { spec })
}
