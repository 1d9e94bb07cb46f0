//! Reads a plan and its briefs from disk.

use std::{collections::HashSet, path::Path};

use super::ImportPlan;
use crate::{
    Error, Result,
    formats::plan::{Packet, Plan, ResolvedGoal, Syntax},
    model::{
        event::Spec,
        ids::{GoalId, RunId},
        limits,
        plan::Fault,
        policy::{Budget, Policy, PolicyKeys},
    },
    ops::Context,
    os::disk,
    workflow::{input, new_goal, target},
};

/// Reads the plan, and returns the goals that could be resolved. Mistakes in the plan are added to
/// `faults` and do not stop the reading, so that the user sees them all at once.
pub(super) fn read_goals(
    context: &Context,
    request: &ImportPlan,
    run_id: &RunId,
    faults: &mut Vec<Fault>,
) -> Result<Vec<ResolvedGoal>> {
    let plan_path = context.dir.join(&request.file);
    let plan = parse_plan(context, request, &plan_path, faults)?;
    if plan.goals.is_empty() && faults.is_empty() {
        faults.push(Fault::general("goals", "the plan has none"));
    }
    let defaults = shared_spec(context, request, run_id, plan.policy, faults)?;

    // A goal that could not be parsed still counts as existing. Otherwise each goal that depends on it
    // would get a fault too.
    let mut planned: HashSet<_> = plan.goals.iter().map(Packet::name).collect();
    planned.extend(faults.iter().filter_map(|fault| fault.goal.clone()));
    let run = context.store().find(run_id)?;
    let goal_exists = |id: &GoalId| {
        planned.contains(id.as_str()) || run.as_ref().is_some_and(|run| run.has(id).unwrap_or(false))
    };

    let mut goals = Vec::new();
    let mut brief_bytes = 0;
    for packet in &plan.goals {
        let brief = read_brief(context, &plan_path, packet, faults);
        brief_bytes += brief.as_ref().map_or(0, String::len);
        limits::PLAN_BRIEFS.check(brief_bytes)?;
        if let Some(goal) = packet.resolve(&goal_exists, brief.as_deref(), &defaults, faults) {
            goals.push(goal);
        }
    }
    Ok(goals)
}

/// Parses a plan file, or a directory of issue pointers whose scopes are in `--paths-file`.
fn parse_plan(context: &Context, request: &ImportPlan, path: &Path, faults: &mut Vec<Fault>) -> Result<Plan> {
    if path.is_dir() {
        let Some(scopes_file) = &request.paths_file else {
            return Err(Error::usage(
                format!("{} is a directory, and its issue pointers need scopes", request.file.display()),
                r#"Pass --paths-file with a JSON object such as {"api.md": ["src/api"]}."#,
            ));
        };
        let scopes = input::read_text(context, scopes_file, limits::PLAN)?;
        return Plan::from_pointers(disk::list(path)?, &scopes, faults)
            .map_err(|error| error.about(scopes_file.display()));
    }

    if request.paths_file.is_some() {
        return Err(Error::usage(
            format!("{} is not a directory of issue pointers", request.file.display()),
            "Name one, or leave out --paths-file: a plan file holds its own scopes.",
        ));
    }
    let text = input::read_text(context, &request.file, limits::PLAN)?;
    let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    let syntax = if is_json { Syntax::Json } else { Syntax::Yaml };
    Plan::parse(&text, syntax, faults).map_err(|error| error.about(request.file.display()))
}

/// The parts of a spec that all of the plan's goals share, such as the target and the policy.
fn shared_spec(
    context: &Context,
    request: &ImportPlan,
    run_id: &RunId,
    mut plan_policy: PolicyKeys,
    faults: &mut Vec<Fault>,
) -> Result<Spec> {
    // If the plan chose a preset that does not resolve, that is one of the plan's faults, and reading goes
    // on with no limit on rounds. If the configuration chose it, `default_spec` reports the error.
    if let Err(cause) = Policy::resolve(&[&context.config()?.policy, &plan_policy])
        && plan_policy.preset.is_some()
    {
        faults.push(Fault::general("policy.maxRounds", cause));
        plan_policy.max_rounds = Some(Budget::Unlimited);
    }
    if let Some(branch) = &request.onto {
        target::require_usable(context, branch)?;
    }
    let target_of_run = target::of_run(context, run_id)?;
    new_goal::default_spec(context, request.onto.clone().or(target_of_run), &plan_policy)
}

/// Reads the brief that `packet` names, relative to the plan. Returns `None` if it names none, or if the
/// file cannot be read, which is a fault.
fn read_brief(
    context: &Context,
    plan_path: &Path,
    packet: &Packet,
    faults: &mut Vec<Fault>,
) -> Option<String> {
    let file = disk::parent(plan_path).join(packet.brief.as_ref()?);
    match input::read_brief(context, &file) {
        Ok(text) => Some(text),
        Err(error) => {
            faults.push(Fault::new(packet.name(), "brief", error));
            None
        }
    }
}
