//! `plan`: creates all of a plan's goals, or none.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who, create::specify, status::placements};
use crate::{
    Code, Error, Result, disk,
    model::{
        brief::{goal_named, is_markdown},
        event::Spec,
        forms,
        gates::Step,
        goal::Status,
        ids::{Branch, Digest, GoalId, RunId},
        limits,
        plan::{self, Fault, Packet, Placement, Plan, Prose, Resolved},
        policy::PolicyKeys,
        text::some_of,
    },
    store::{Depth, Package},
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
    /// The branch to land on [default: the one checked out]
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
        let (author, store, run_id) =
            (context.author(&self.who)?, context.store(), context.run_id(&self.who)?);
        let mut faults = Vec::new();
        context.progress().phase("Reading the plan");
        let goals = self.read(context, &mut faults)?;
        context.check_run_case(&run_id)?;
        let _turn = (!self.dry_run && faults.is_empty()).then(|| store.local().lock_plan()).transpose()?;
        let mut packages = indexmap::IndexMap::new();
        if let Some(run) = store.find(&run_id)? {
            for id in run.ledger()?.goals.into_keys() {
                packages.insert(id.as_str().to_lowercase(), run.package(&id, Depth::Seal)?);
            }
        }
        let mut outcome = Planned {
            run_id,
            dry_run: self.dry_run,
            waves: vec![],
            goals: vec![],
            created: vec![],
            updated: vec![],
            kept: vec![],
        };
        let mut seen = std::collections::HashSet::new();
        for mut goal in goals {
            let (id, key) = (goal.id.clone(), goal.id.as_str().to_lowercase());
            let known = packages.get(&key).map(|package: &Package| &package.goal);
            if !seen.insert(key.clone()) || known.is_some_and(|known| known.id != id) {
                faults.push(Fault::new(
                    &id,
                    "id",
                    "a duplicate: another goal has this id, or one that differs only in case",
                ));
                continue;
            }
            if let Some(known) = known {
                let Spec { target, created_at_commit, base, in_place, input, .. } = known.spec.clone();
                goal.spec = Spec {
                    target: self.onto.clone().or(target),
                    created_at_commit,
                    base,
                    in_place,
                    input,
                    ..goal.spec
                };
                if goal.spec == known.spec && known.files.get(forms::BRIEF) == Some(&Digest::of(&goal.brief))
                {
                    continue;
                } else if known.base.is_some() || known.status == Status::Cancelled {
                    outcome.kept.push(id);
                    continue;
                }
            }
            let why = known.map(|_| "the plan was imported again");
            if why.is_some() { &mut outcome.updated } else { &mut outcome.created }.push(id.clone());
            let package = packages.entry(key).or_insert(store.new_package(&outcome.run_id, &id)?);
            specify(package, &author, goal, why)
                .unwrap_or_else(|error| faults.push(Fault::new(&id, "verify", error)));
        }
        limits::GOALS.check(packages.len())?;
        let placed = placements(packages.values().map(|package| &package.goal))
            .map_err(|more| faults.extend(more))
            .unwrap_or_default();
        plan::refuse(&faults)?;
        for (package, placement) in packages.values().zip(placed) {
            outcome.waves.resize(outcome.waves.len().max(placement.wave), Vec::new());
            outcome.waves[placement.wave - 1].push(package.goal.id.clone());
            outcome.goals.push(Placed { goal_id: package.goal.id.clone(), placement });
        }
        let mut changed: Vec<_> = packages.values_mut().filter(|package| package.is_changed()).collect();
        if let Some(first) = changed.first() {
            let entries = changed.iter().flat_map(|package| package.goal.spec.paths.entries());
            context.warn_of_near_misses(context.repo.tree_of(context.target_tip(&first.goal)?)?, entries)?;
        }
        if !outcome.kept.is_empty() {
            context.progress().warn(&format!(
                "these goals have started or ended, and stay as they are: {}",
                some_of(&outcome.kept)
            ));
        }
        if !self.dry_run {
            changed.first().map(|first| context.pass_alone(Step::Note, &author, &first.goal)).transpose()?;
            context.progress().phase("Writing the packages");
            store.commit(&outcome.run_id, &mut changed, &[])?;
        }
        Ok(outcome)
    }
}

impl ImportPlan {
    /// The goals that can be read, and the faults of all.
    fn read(&self, context: &Context, faults: &mut Vec<Fault>) -> Result<Vec<Resolved>> {
        let path = context.dir.join(&self.file);
        let (plan, folder) = match (path.is_dir(), &self.paths_file) {
            (true, Some(scopes)) => (pointers(context, &path, scopes, faults)?, path.as_path()),
            (false, None) => {
                let text = context.read_text(&self.file, limits::PLAN)?;
                let json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
                (
                    Plan::parse(&text, json, faults).map_err(|error| error.about(self.file.display()))?,
                    disk::parent(&path),
                )
            }
            _ => {
                return Err(Error::usage(
                    "--paths-file goes with a directory of issue pointers, and only with one",
                    "Pass both, or a plan file alone.",
                ));
            }
        };
        if plan.goals.is_empty() && faults.is_empty() {
            faults.push(Fault::general("goals", "the plan has none"));
        }
        let defaults = match context.spec_defaults(self.onto.clone(), &plan.policy) {
            Err(error)
                if error.code() == Code::BadConfig
                    && plan.policy.preset.is_some()
                    && context.config().is_ok() =>
            {
                faults.push(Fault::general("policy.maxRounds", error));
                context.spec_defaults(
                    self.onto.clone(),
                    &PolicyKeys { preset: Some(Default::default()), ..plan.policy.clone() },
                )?
            }
            other => other?,
        };
        let (mut goals, mut bytes) = (Vec::new(), 0);
        for packet in &plan.goals {
            let document =
                packet.brief.as_ref().map(|brief| context.read_brief(&folder.join(brief))).transpose();
            let document = document.unwrap_or_else(|error| {
                faults.push(Fault::new(packet.name(), "brief", error));
                None
            });
            let goal = packet.resolve(document.as_deref(), &defaults, faults);
            bytes += goal.as_ref().map_or(0, |goal| goal.brief.len());
            limits::PLAN_BRIEFS.check(bytes)?;
            goals.extend(goal);
        }
        Ok(goals)
    }
}

/// The plan that a directory of issue pointers and their scopes make.
fn pointers(context: &Context, folder: &Path, scopes: &Path, faults: &mut Vec<Fault>) -> Result<Plan> {
    let mapping: BTreeMap<String, Prose> = serde_json::from_str(&context.read_text(scopes, limits::PLAN)?)
        .map_err(|error| {
            let hint = r#"Write a JSON object such as {"api.md": ["src/api"]}."#;
            Error::new(Code::BadPlan, format!("{}: {error}", scopes.display()), hint)
        })?;
    let mut by_goal = HashMap::new();
    for (name, paths) in mapping {
        let key = goal_named(name.trim()).map_or(name.clone(), |goal| goal.to_string());
        faults.extend(
            by_goal.insert(key, paths).map(|_| Fault::new(name, "paths", "the scope file lists it twice")),
        );
    }
    let mut plan = Plan::default();
    for file in disk::list(folder)?
        .into_iter()
        .filter(|file| file.extension().is_some_and(|extension| is_markdown(&extension.to_string_lossy())))
    {
        let id = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let paths = by_goal.remove(&id);
        // An index of the pointers, or an editor's hidden file, is not one of them.
        if paths.is_none() && (id.eq_ignore_ascii_case("readme") || id.starts_with('.')) {
            continue;
        }
        faults.extend(
            paths
                .is_none()
                .then(|| Fault::new(&id, "paths", format!("{} gives it no scope", scopes.display()))),
        );
        let faulty = paths.is_none().then(|| "paths".to_owned()).into_iter().collect();
        plan.goals.push(Packet {
            id: Prose(vec![id]),
            brief: Some(file),
            paths: paths.unwrap_or_default(),
            faulty,
            ..Packet::default()
        });
    }
    let unknown: std::collections::BTreeSet<_> = by_goal.into_keys().collect();
    faults.extend(
        unknown
            .into_iter()
            .map(|name| Fault::new(name, "paths", format!("{} has no such pointer", folder.display()))),
    );
    Ok(plan)
}
