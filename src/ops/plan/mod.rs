//! `plan`: creates all of a plan's goals, or none.

mod source;

use std::{collections::HashSet, path::PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who, create::specify, target};
use crate::{
    Result,
    formats::plan::Resolved,
    model::{
        event::Spec,
        files,
        gates::Step,
        goal::{Goal, Status},
        ids::{Branch, Digest, GoalId, RunId},
        limits,
        plan::{self, Fault, Placement, Task},
        text::some_of,
    },
    store::{Author, FileCheck, Package},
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

/// A run after a plan was imported.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Planned {
    /// The run.
    pub run_id: RunId,
    /// Whether nothing was changed.
    pub dry_run: bool,
    /// All of the run's goals, by wave.
    pub waves: Vec<Vec<GoalId>>,
    /// Each goal's wave, and why it is no earlier.
    pub goals: Vec<Placed>,
    /// The goals that are new.
    pub created: Vec<GoalId>,
    /// The goals that had not started, and were changed.
    pub updated: Vec<GoalId>,
    /// The goals that differ from the plan, and are left as they are because they have started.
    pub kept: Vec<GoalId>,
}

/// A goal in its wave.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Placed {
    /// The goal.
    pub goal_id: GoalId,
    /// Its wave, and why.
    #[serde(flatten)]
    pub placement: Placement,
}

impl Operation for ImportPlan {
    type Outcome = Planned;

    fn run(self, context: &Context) -> Result<Planned> {
        let (author, run_id) = (context.author(&self.who)?, context.run_id(&self.who)?);
        context.check_run_case(&run_id)?;
        if !self.dry_run {
            // A brief or a command may quote one of their values.
            context.note_included(&run_id)?;
        }
        context.progress().phase("Reading the plan");
        let mut faults = Vec::new();
        let goals = self.read(context, &run_id, &mut faults)?;

        let writes = !self.dry_run && faults.is_empty();
        let _turn = writes.then(|| context.store().local().lock_plan()).transpose()?;
        let mut import = Import::open(context, author, run_id, &self, faults)?;
        for goal in goals {
            import.add(goal)?;
        }
        import.schedule()?;
        import.warn()?;
        if writes {
            import.save()?;
        }
        Ok(import.outcome)
    }
}

/// A run's packages while a plan is laid over them. Nothing is stored until they are saved.
struct Import<'a> {
    context: &'a Context,
    author: Author,
    onto: Option<Branch>,
    /// The packages by their ids in lower case, in the order of creation.
    packages: IndexMap<String, Package>,
    /// The keys of those that the plan has named so far.
    named: HashSet<String>,
    faults: Vec<Fault>,
    outcome: Planned,
}

impl<'a> Import<'a> {
    fn open(
        context: &'a Context,
        author: Author,
        run_id: RunId,
        request: &ImportPlan,
        faults: Vec<Fault>,
    ) -> Result<Self> {
        let mut packages = IndexMap::new();
        if let Some(run) = context.store().find(&run_id)? {
            for id in run.ledger()?.goals.into_keys() {
                packages.insert(id.as_str().to_lowercase(), run.package(&id, FileCheck::Seal)?);
            }
        }
        let outcome = Planned {
            run_id,
            dry_run: request.dry_run,
            waves: Vec::new(),
            goals: Vec::new(),
            created: Vec::new(),
            updated: Vec::new(),
            kept: Vec::new(),
        };
        let onto = request.onto.clone();
        Ok(Self { context, author, onto, packages, named: HashSet::new(), faults, outcome })
    }

    /// Creates the goal, or updates it if it differs and has not started.
    fn add(&mut self, mut goal: Resolved) -> Result<()> {
        let (id, key) = (goal.id.clone(), goal.id.as_str().to_lowercase());
        let known = self.packages.get(&key).map(|package| &package.goal);
        if known.is_some_and(|known| known.id != id) || !self.named.insert(key.clone()) {
            let cause = "a duplicate: another goal has this id, or one that differs only in case";
            self.faults.push(Fault::new(id, "id", cause));
            return Ok(());
        }
        let reason = known.map(|_| "the plan was imported again");
        if let Some(known) = known {
            goal.spec = with_origin(goal.spec, known);
            let same_brief = known.files.get(files::BRIEF) == Some(&Digest::of(&goal.brief));
            if same_brief && goal.spec == known.spec {
                return Ok(());
            }
            if known.base.is_some() || known.status == Status::Cancelled {
                self.outcome.kept.push(id);
                return Ok(());
            }
            self.outcome.updated.push(id.clone());
        } else {
            self.packages.insert(key.clone(), self.context.store().new_package(&self.outcome.run_id, &id)?);
            self.outcome.created.push(id.clone());
        }
        // Only a secret is refused here, and `verify` is the text that goes into the journal as it is.
        if let Err(error) = specify(&mut self.packages[&key], &self.author, goal, reason) {
            self.faults.push(Fault::new(id, "verify", error));
        }
        Ok(())
    }

    /// Sorts the run into waves, or refuses with every fault that was found.
    fn schedule(&mut self) -> Result<()> {
        limits::GOALS.check(self.packages.len())?;
        let tasks: Vec<_> = self.packages.values().map(|package| Task::of(&package.goal)).collect();
        let placements = plan::schedule(&tasks).unwrap_or_else(|cycles| {
            self.faults.extend(cycles);
            Vec::new()
        });
        plan::refuse(&self.faults)?;
        let Planned { waves, goals, .. } = &mut self.outcome;
        for (task, placement) in tasks.iter().zip(placements) {
            waves.resize(waves.len().max(placement.wave), Vec::new());
            waves[placement.wave - 1].push(task.id.clone());
            goals.push(Placed { goal_id: task.id.clone(), placement });
        }
        Ok(())
    }

    fn changed(&self) -> impl Iterator<Item = &Goal> {
        self.packages.values().filter(|package| package.is_changed()).map(|package| &package.goal)
    }

    fn warn(&self) -> Result<()> {
        let context = self.context;
        if let Some(first) = self.changed().next() {
            let tree = context.repo.tree_of(context.target_tip(first)?)?;
            context.warn_of_near_misses(tree, self.changed().flat_map(|goal| goal.spec.paths.entries()))?;
        }
        if !self.outcome.kept.is_empty() {
            let kept = some_of(&self.outcome.kept);
            context
                .progress()
                .warn(&format!("these goals have started or ended, and stay as they are: {kept}. To change one, cancel it and plan it under a new id"));
        }
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        // All that a plan changes have the one policy.
        if let Some(first) = self.changed().next() {
            self.context.pass_alone(Step::Note, &self.author, first)?;
        }
        self.context.progress().phase("Writing the packages");
        let mut packages: Vec<_> = self.packages.values_mut().collect();
        let run = &self.outcome.run_id;
        let event = match &self.onto {
            Some(onto) => target::retarget(self.context, &self.author, run, &mut packages, onto)?,
            None => None,
        };
        self.context.store().commit(run, &mut packages, event.as_slice())
    }
}

/// `spec` with what was settled when the goal was created, and which no plan states.
fn with_origin(spec: Spec, known: &Goal) -> Spec {
    let Spec { target, created_at_commit, base, in_place, input, waived_verify, .. } = known.spec.clone();
    Spec { target, created_at_commit, base, in_place, input, waived_verify, ..spec }
}
