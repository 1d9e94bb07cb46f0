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

impl ImportPlan {
    /// The goals that can be read. What is wrong with any joins `faults`.
    pub(super) fn read(
        &self,
        context: &Context,
        run: &RunId,
        faults: &mut Vec<Fault>,
    ) -> Result<Vec<ResolvedGoal>> {
        let path = context.dir.join(&self.file);
        let plan = self.parse(context, &path, faults)?;
        if plan.goals.is_empty() && faults.is_empty() {
            faults.push(Fault::general("goals", "the plan has none"));
        }
        let defaults = self.defaults(context, run, plan.policy, faults)?;
        // A goal with a fault still exists for those that depend on it.
        let reported = faults.iter().filter_map(|fault| fault.goal.clone());
        let planned: HashSet<_> = plan.goals.iter().map(Packet::name).chain(reported).collect();
        let run = context.store().find(run)?;
        let exists = |id: &GoalId| {
            planned.contains(id.as_str()) || run.as_ref().is_some_and(|run| run.has(id).unwrap_or(false))
        };

        let (mut goals, mut bytes) = (Vec::new(), 0);
        for packet in &plan.goals {
            let file = packet.brief.as_ref().map(|brief| disk::parent(&path).join(brief));
            let document =
                file.map(|file| input::read_brief(context, &file)).transpose().unwrap_or_else(|error| {
                    faults.push(Fault::new(packet.name(), "brief", error));
                    None
                });
            bytes += document.as_ref().map_or(0, String::len);
            limits::PLAN_BRIEFS.check(bytes)?;
            goals.extend(packet.resolve(&exists, document.as_deref(), &defaults, faults));
        }
        Ok(goals)
    }

    fn parse(&self, context: &Context, path: &Path, faults: &mut Vec<Fault>) -> Result<Plan> {
        match (path.is_dir(), &self.paths_file) {
            (true, Some(scopes)) => {
                let text = input::read_text(context, scopes, limits::PLAN)?;
                Plan::from_pointers(disk::list(path)?, &text, faults)
                    .map_err(|error| error.about(scopes.display()))
            }
            (false, None) => {
                let text = input::read_text(context, &self.file, limits::PLAN)?;
                let is_json =
                    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
                let syntax = if is_json { Syntax::Json } else { Syntax::Yaml };
                Plan::parse(&text, syntax, faults).map_err(|error| error.about(self.file.display()))
            }
            (true, None) => Err(Error::usage(
                format!("{} is a directory, and its issue pointers need scopes", self.file.display()),
                r#"Pass --paths-file with a JSON object such as {"api.md": ["src/api"]}."#,
            )),
            (false, Some(_)) => Err(Error::usage(
                format!("{} is not a directory of issue pointers", self.file.display()),
                "Name one, or leave out --paths-file: a plan file holds its own scopes.",
            )),
        }
    }

    /// What all of the plan's goals have in common.
    fn defaults(
        &self,
        context: &Context,
        run: &RunId,
        mut keys: PolicyKeys,
        faults: &mut Vec<Fault>,
    ) -> Result<Spec> {
        let resolved = Policy::resolve(&[&context.config()?.policy, &keys]);
        // Where the preset is the configuration's, so is the fault.
        if let (Err(cause), Some(_)) = (resolved, keys.preset) {
            faults.push(Fault::general("policy.maxRounds", cause));
            keys.max_rounds = Some(Budget::Unlimited);
        }
        self.onto.iter().try_for_each(|branch| target::require_usable(context, branch))?;
        new_goal::default_spec(context, self.onto.clone().or(target::of_run(context, run)?), &keys)
    }
}
