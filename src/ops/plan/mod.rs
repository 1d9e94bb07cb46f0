//! `plan`: creates all of a plan's goals, or none.

mod source;

use std::{collections::HashSet, path::PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Error, Result,
    formats::plan::ResolvedGoal,
    git::ObjectBatch,
    landing::stacking,
    model::{
        config::Config,
        event::Spec,
        files,
        goal::{Goal, Status},
        ids::{Branch, Digest, GoalId, RunId},
        limits,
        plan::{self, Fault, Placement, Task},
        text::some_of,
    },
    store::{Author, Package, Run, RunChange, Store},
    workflow::{new_goal, project, target, transaction, typos},
};

/// Create the goals of a plan as ready, and sort them into waves
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ImportPlan {
    /// A plan in JSON or YAML, or a directory of issue pointers
    #[arg(long, value_name = "PATH")]
    pub file: PathBuf,
    /// For a directory, a JSON object that maps each pointer to its scope
    #[arg(long, value_name = "FILE")]
    pub paths_file: Option<PathBuf>,
    /// The branch that the whole run lands on from now on [default: the run's target, or else the branch checked out]
    #[arg(long, value_name = "BRANCH")]
    pub onto: Option<Branch>,
    /// Check the plan and show its waves, and create nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The run.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// The goals of a run after a plan was imported, and what the import changed.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Planned {
    /// The run that the plan was imported into.
    pub run_id: RunId,
    /// Whether this was `--dry-run`. If so, the other fields say what an import would do.
    pub dry_run: bool,
    /// The ids of all of the run's goals, grouped by wave.
    pub waves: Vec<Vec<GoalId>>,
    /// Each goal's wave, and why the goal cannot be in an earlier one.
    pub goals: Vec<Placed>,
    /// The goals of the plan that the run did not have before.
    pub created: Vec<GoalId>,
    /// The goals that had not started, and were changed to match the plan.
    pub updated: Vec<GoalId>,
    /// The goals that differ from the plan but were not changed, because they have started or were cancelled.
    pub kept: Vec<GoalId>,
}

/// One goal's place in the order of the waves.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Placed {
    /// The goal that is placed.
    pub goal_id: GoalId,
    /// The goal's wave, and what keeps it out of an earlier one.
    #[serde(flatten)]
    pub placement: Placement,
}

impl Operation for ImportPlan {
    type Outcome = Planned;

    fn run(self, context: &Context) -> Result<Planned> {
        let author = self.who.author(context)?;
        let run_id = self.who.run_id(context)?;
        new_goal::require_distinct_run_id(context, &run_id)?;
        if !self.dry_run {
            // This comes first, since a brief or a command may quote a secret from one of those files.
            project::note_included_files(context, &run_id)?;
        }
        context.progress().phase("Reading the plan");
        let mut faults = Vec::new();
        let goals = source::read_goals(context, &self, &run_id, &mut faults)?;
        let is_only_a_check = self.dry_run || !faults.is_empty();

        let lay_over = |run: Option<&Run>| {
            let mut import = Import::new(context, &author, &run_id, run, faults.clone())?;
            for goal in &goals {
                import.add(goal);
            }
            import.sort_into_waves()?;
            Ok::<_, Error>(import)
        };
        if is_only_a_check {
            let import = lay_over(context.store().find(&run_id)?.as_ref())?;
            warn(context, &import.outcome, import.packages.values())?;
            return Ok(Planned { dry_run: true, ..import.outcome });
        }

        context.progress().phase("Writing the packages");
        let mut outcome = None;
        let committed = context.store().transact(&run_id, &ObjectBatch::new(&context.repo), |run| {
            let import = lay_over(run)?;
            // All the goals of a plan have the same policy, so the first speaks for them.
            if let Some(first) = import.packages.values().find(|package| package.is_changed()) {
                transaction::require_may_note(context, &author, &first.goal)?;
            }
            outcome = Some(import.outcome);
            let mut change =
                RunChange { packages: import.packages.into_values().collect(), run_entries: Vec::new() };
            if let Some(onto) = &self.onto {
                target::retarget(context, &author, run, &mut change, onto)?;
            }
            Ok(change)
        })?;
        let outcome = outcome.expect("the transaction has decided");
        warn(context, &outcome, committed.packages.iter())?;
        Ok(outcome)
    }
}

/// A run's packages, in memory, while a plan is laid over them.
struct Import<'a> {
    store: Store<'a>,
    config: &'a Config,
    author: &'a Author,
    /// The packages by their ids in lower case, in the order of creation.
    packages: IndexMap<String, Package>,
    /// The keys of the packages that the plan has named so far.
    named: HashSet<String>,
    faults: Vec<Fault>,
    outcome: Planned,
}

impl<'a> Import<'a> {
    fn new(
        context: &'a Context,
        author: &'a Author,
        run_id: &RunId,
        run: Option<&Run>,
        faults: Vec<Fault>,
    ) -> Result<Self> {
        let mut packages = IndexMap::new();
        if let Some(run) = run {
            for id in run.ledger()?.goals.into_keys() {
                packages.insert(id.as_str().to_lowercase(), run.sealed_package(&id)?);
            }
        }
        let outcome = Planned {
            run_id: run_id.clone(),
            dry_run: false,
            waves: Vec::new(),
            goals: Vec::new(),
            created: Vec::new(),
            updated: Vec::new(),
            kept: Vec::new(),
        };
        Ok(Self {
            store: context.store(),
            config: context.config()?,
            author,
            packages,
            named: HashSet::new(),
            faults,
            outcome,
        })
    }

    /// Creates the goal, or updates it if it differs and has not started.
    fn add(&mut self, goal: &ResolvedGoal) {
        let id = &goal.id;
        let key = id.as_str().to_lowercase();
        let differs_in_case = self.packages.get(&key).is_some_and(|package| package.goal.id != *id);
        if differs_in_case || !self.named.insert(key.clone()) {
            self.faults.push(Fault::new(
                id,
                "id",
                "a duplicate: another goal has this id, or one that differs only in case",
            ));
            return;
        }
        for (field, name) in [("agent", &goal.spec.agent), ("reviewAgent", &goal.spec.review_agent)] {
            if let Some(Err(error)) = name.as_ref().map(|name| self.config.agent(name)) {
                self.faults.push(Fault::new(
                    id,
                    field,
                    format!("{error}. {}", error.hint().trim_end_matches('.')),
                ));
            }
        }
        let recorded =
            if self.packages.contains_key(&key) { self.update(&key, goal) } else { self.create(key, goal) };
        // Recording refuses only a secret, and `verify` is the one field that goes into the journal as it was typed.
        if let Err(error) = recorded {
            self.faults.push(Fault::new(id, "verify", error));
        }
    }

    fn create(&mut self, key: String, goal: &ResolvedGoal) -> Result<()> {
        self.outcome.created.push(goal.id.clone());
        let package =
            self.packages.entry(key).or_insert(self.store.new_package(&self.outcome.run_id, &goal.id));
        new_goal::record_created(package, self.author, goal.spec.clone(), &goal.brief)
    }

    fn update(&mut self, key: &str, goal: &ResolvedGoal) -> Result<()> {
        let package = &mut self.packages[key];
        let existing = &package.goal;
        let spec = with_origin(goal.spec.clone(), existing);
        if spec == existing.spec && existing.files.get(files::BRIEF) == Some(&Digest::of(&goal.brief)) {
            return Ok(());
        }
        if existing.base.is_some() || existing.status == Status::Cancelled {
            self.outcome.kept.push(goal.id.clone());
            return Ok(());
        }
        self.outcome.updated.push(goal.id.clone());
        new_goal::record_respecified(package, self.author, spec, &goal.brief, "the plan was imported again")
    }

    /// Refuses with every fault that has been found, if there is any.
    fn sort_into_waves(&mut self) -> Result<()> {
        limits::GOALS.check(self.packages.len())?;
        let tasks: Vec<_> = self.packages.values().map(|package| Task::of(&package.goal)).collect();
        let placements = plan::schedule(&tasks).unwrap_or_else(|cycles| {
            self.faults.extend(cycles);
            Vec::new()
        });
        plan::fail_on_faults(&self.faults)?;
        let Planned { waves, goals, .. } = &mut self.outcome;
        for (task, placement) in tasks.iter().zip(placements) {
            waves.resize(waves.len().max(placement.wave), Vec::new());
            waves[placement.wave - 1].push(task.id.clone());
            goals.push(Placed { goal_id: task.id.clone(), placement });
        }
        Ok(())
    }
}

/// Warns of scope entries that look mistyped, and of goals that the plan could not change.
fn warn<'p>(context: &Context, outcome: &Planned, packages: impl Iterator<Item = &'p Package>) -> Result<()> {
    let changed_ids: HashSet<_> = outcome.created.iter().chain(&outcome.updated).collect();
    let changed: Vec<_> =
        packages.map(|package| &package.goal).filter(|goal| changed_ids.contains(&goal.id)).collect();
    if let Some(first) = changed.first() {
        let entries = changed.iter().flat_map(|goal| goal.spec.paths.entries());
        typos::warn_of_typos(context, stacking::target_tip(&context.repo, first)?, entries)?;
    }
    if !outcome.kept.is_empty() {
        context.progress().warn(&format!(
            "these goals have started or ended, and stay as they are: {}. To change one, cancel it and plan it under a new id",
            some_of(&outcome.kept)
        ));
    }
    Ok(())
}

/// `spec` with what was settled when the goal was created, and which no plan states.
fn with_origin(spec: Spec, known: &Goal) -> Spec {
    let Spec { target, created_at_commit, base, in_place, input, waived_verify, .. } = known.spec.clone();
    Spec { target, created_at_commit, base, in_place, input, waived_verify, ..spec }
}
