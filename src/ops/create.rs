//! `create`: makes a goal's package, and starts it.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Operation, Who, start::Started};
use crate::{
    Code, Error, Result,
    formats::{
        brief::Brief,
        plan::{Packet, Prose, ResolvedGoal},
    },
    landing::stacking,
    model::{
        event::Spec,
        gates::Step,
        goal::{Goal, Status},
        ids::{Actor, Branch, Digest, GoalId, RunId},
        plan,
        policy::PolicyKeys,
        scope::Scope,
    },
    store::Run,
    workflow::{
        input, new_goal, project, starting, target,
        transaction::{self, GoalTransaction},
        typos,
    },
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
        let author = self.who.author(context)?;
        let (run_id, id) = self.who.goal_id(context)?;
        let run = context.store().find(&run_id)?;
        new_goal::require_distinct_run_id(context, &run_id)?;
        // This comes first, since the brief or a command may quote a secret from one of those files.
        project::note_included_files(context, &run_id)?;
        let goal = self.read_goal(context, &run_id, run.as_ref(), &id)?;
        if let Some(run) = &run {
            new_goal::require_distinct_goal_id(run, &id)?;
        }

        transaction::on_new_goal(context, &author, &run_id, &id, |tx| {
            if tx.package.entries.is_empty() {
                self.create(tx, &goal)?;
            } else {
                require_same_input(context, tx.goal(), &goal.spec)?;
            }
            Started::of(context, &tx.package)
        })
    }
}

impl Create {
    /// Reads and checks the request's brief, scope and dependencies.
    fn read_goal(
        &self,
        context: &Context,
        run_id: &RunId,
        run: Option<&Run>,
        id: &GoalId,
    ) -> Result<ResolvedGoal> {
        if let Some(branch) = &self.onto {
            target::require_usable(context, branch)?;
        }
        let onto = self.onto.clone().or(target::of_run(context, run_id)?);
        let mut defaults = new_goal::default_spec(context, onto, &PolicyKeys::default())?;
        defaults.base = self.base.as_deref().map(|revision| context.repo.resolve(revision)).transpose()?;
        defaults.in_place = self.in_place;
        let brief = input::read_brief(context, &self.brief)?;
        let entries = self.read_scope(context)?;

        let is_other_goal =
            |other: &GoalId| other != id && run.is_some_and(|run| run.has(other).unwrap_or(false));
        if let Some(unknown) =
            self.after.iter().chain(&Brief::parse(&brief).after).find(|after| !is_other_goal(after))
        {
            let message = format!("the run has no goal {unknown} for {id} to come after");
            return Err(Error::new(Code::UnknownGoal, message, "Create that goal first."));
        }

        // From here on, the request is checked as a goal of a plan would be.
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
        let resolved = packet.resolve(&is_other_goal, Some(&brief), &defaults, &mut faults);
        plan::fail_on_faults(&faults).map_err(|error| error.with_code(Code::BadInput))?;
        let mut goal = resolved.expect("only a goal with an invalid id does not resolve");

        let Spec { paths, after, verify, worker, .. } = &goal.spec;
        let input = (&brief, paths, after, verify, worker, &self.base, &self.onto, self.in_place);
        goal.spec.input = Some(Digest::of_json(input));
        Ok(goal)
    }

    fn read_scope(&self, context: &Context) -> Result<Vec<String>> {
        let entries = input::scope_entries(context, self.paths_file.as_deref(), &self.paths)?;
        if self.report_only {
            return Ok(entries);
        }
        match Scope::new(&entries) {
            Ok(_) => Ok(entries),
            Err(error) if entries.is_empty() => Err(error.with_hint(
                "Name what the goal may change, with --path P or --paths-file F. For an investigation, pass --report-only.",
            )),
            Err(error) => Err(error),
        }
    }

    /// Makes the package, and starts the goal unless it has to wait. Both are one commit.
    fn create(&self, tx: &mut GoalTransaction, new: &ResolvedGoal) -> Result<()> {
        let context = tx.context;
        new_goal::record_created(&mut tx.package, &tx.author, new.spec.clone(), &new.brief)?;
        let goal = tx.goal();
        let start = match goal.spec.base {
            Some(commit) => commit,
            None => stacking::target_tip(&context.repo, goal)?,
        };
        typos::warn_of_typos(context, start, goal.spec.paths.entries())?;
        if self.no_start || has_unverified_dependency(context, goal)? {
            tx.require(Step::Note)?;
            tx.commit()
        } else {
            starting::start(tx, None)
        }
    }
}

fn has_unverified_dependency(context: &Context, goal: &Goal) -> Result<bool> {
    if goal.spec.after.is_empty() {
        return Ok(false);
    }
    let dependencies = context.store().open(&goal.run)?.summaries(&goal.spec.after)?;
    Ok(!goal.spec.after.iter().all(|id| dependencies.is_verified(id)))
}

/// Repeating a `create` succeeds and changes nothing, so that a script can retry. Other input is refused.
fn require_same_input(context: &Context, existing: &Goal, requested: &Spec) -> Result<()> {
    let Goal { id, run, .. } = existing;
    if existing.spec.input != requested.input {
        let hint = "Use another goal id. `scope` amends a scope, and `record --status ready --brief FILE` changes a brief.";
        return Err(Error::new(
            Code::GoalExists,
            format!("{id} exists in run {run}, with other input"),
            hint,
        ));
    }
    if existing.status == Status::Cancelled {
        context.progress().warn(&format!("{id} was cancelled, and stays so; new work needs another goal id"));
    }
    Ok(())
}
