//! Imports plans into the run `r`, and works on their goals.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{CommandOutput, TestRepo, as_path, as_str, field_of_each};

/// Returns a goal for a plan. Its scope is the one file named `id`, unless `fields` has other `paths`.
pub fn plan_goal(id: &str, fields: Value) -> Value {
    let mut goal = json!({"id": id, "objective": format!("Write {id}."), "paths": [id]});
    goal.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    goal
}

/// Asserts that a plan was refused, and returns its faults, sorted. Each reads `<goal> <field>`, with `-`
/// as the goal if the fault is in the plan as a whole.
#[track_caller]
pub fn plan_faults(output: &CommandOutput) -> Vec<String> {
    let error = output.refused(2, "bad_plan");
    let mut faults = Vec::new();
    for fault in error["faults"].as_array().unwrap() {
        let goal = fault["goal"].as_str().unwrap_or("-");
        faults.push(format!("{goal} {}", as_str(&fault["field"])));
    }
    faults.sort();
    faults
}

impl TestRepo {
    /// Makes the sample project and imports a plan with this policy and these goals.
    #[track_caller]
    pub fn with_plan(policy: Value, goals: &[Value]) -> Self {
        let repo = Self::new();
        repo.import_plan(&json!({"policy": policy, "goals": goals}).to_string(), "").ok();
        repo
    }

    /// Makes the sample project with an independent goal for each of `ids`.
    #[track_caller]
    pub fn with_planned_goals(ids: &[&str]) -> Self {
        let goals: Vec<_> = ids.iter().map(|id| plan_goal(id, json!({}))).collect();
        Self::with_plan(json!({}), &goals)
    }

    /// The status of each goal of the run, in order.
    #[track_caller]
    pub fn statuses(&self) -> Vec<String> {
        field_of_each(&self.wp("status --run r").ok()["goals"], "status")
            .into_iter()
            .map(str::to_owned)
            .collect()
    }

    /// Makes the sample project with one goal, `a`, which has not started.
    #[track_caller]
    pub fn with_planned_goal() -> Self {
        Self::with_plan(json!({}), &[plan_goal("a", json!({}))])
    }

    /// Writes `~/plan.yaml` and runs `plan` on it.
    pub fn import_plan(&self, yaml: &str, flags: &str) -> CommandOutput {
        self.write("plan.yaml", yaml);
        self.wp(&format!("plan --run r --file ~/plan.yaml {flags}"))
    }

    /// Starts a goal made by [`plan_goal`], adds the line `work` to its file, and returns its worktree.
    #[track_caller]
    pub fn start_and_edit(&self, id: &str) -> PathBuf {
        let started = self.on_goal(id, "start").ok();
        let worktree = as_path(&started["worktreePath"]).to_owned();
        self.sh_in(&worktree, &format!("echo work >> {id}"));
        worktree
    }

    /// Like [`Self::start_and_edit`], and then takes the goal to `verified`.
    #[track_caller]
    pub fn start_and_approve(&self, id: &str) -> PathBuf {
        let worktree = self.start_and_edit(id);
        self.approve(id);
        worktree
    }

    /// Returns the command that `status` suggests for a goal, without the program's name, `--run` and `--goal`.
    #[track_caller]
    pub fn next_step(&self, id: &str) -> Option<String> {
        let command = self.goal_status(id)["next"].as_str()?.replace("work-package ", "");
        Some(command.replace(" --run r", "").replace(&format!(" --goal {id}"), ""))
    }

    /// Returns the code of each gate that `status` shows as holding the goal back.
    #[track_caller]
    pub fn closed_gates(&self, id: &str) -> Vec<String> {
        field_of_each(&self.goal_status(id)["reasons"], "code").into_iter().map(str::to_owned).collect()
    }
}
