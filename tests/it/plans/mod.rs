//! Whole plans: import, waves, gates, and the next step of each goal.

mod dependencies;
mod documents;
mod gates;
mod import;
mod journeys;
mod limits;
mod people;
mod pointers;
mod resuming;
mod waves;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::{Reply, Sandbox, path, texts};

fn project_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

/// Imports a plan into the run `r`.
fn import(sandbox: &Sandbox, yaml: &str, flags: &str) -> Reply {
    sandbox.write("plan.yaml", yaml);
    sandbox.wp(&format!("plan --run r --file ~/plan.yaml {flags}"))
}

/// A goal that may change the file of its own name, with `more` fields.
fn goal(id: &str, more: Value) -> Value {
    let mut goal = json!({"id": id, "objective": format!("Write {id}."), "paths": [id]});
    goal.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    goal
}

/// The sample project, with these goals imported into the run `r`.
#[track_caller]
fn planned(policy: Value, goals: &[Value]) -> Sandbox {
    let sandbox = Sandbox::new();
    import(&sandbox, &json!({"policy": policy, "goals": goals}).to_string(), "").ok();
    sandbox
}

/// Starts a goal, adds a line to the file of its own name, and gives its worktree.
#[track_caller]
fn work(sandbox: &Sandbox, id: &str) -> PathBuf {
    let worktree = path(&sandbox.on(id, "start").ok()["worktreePath"]).to_owned();
    sandbox.sh_in(&worktree, &format!("echo work >> {id}"));
    worktree
}

/// Takes a waiting goal to verified, and gives its worktree.
#[track_caller]
fn finish(sandbox: &Sandbox, id: &str) -> PathBuf {
    let worktree = work(sandbox, id);
    sandbox.approve(id);
    worktree
}

/// The next step that `status` gives a goal, without the program, the run and the goal.
#[track_caller]
fn next_step(sandbox: &Sandbox, id: &str) -> Option<String> {
    let command = sandbox.status(id)["next"].as_str()?.replace("work-package ", "");
    Some(command.replace(" --run r", "").replace(&format!(" --goal {id}"), ""))
}

/// The codes of the gates that `status` shows as shut.
#[track_caller]
fn shut(sandbox: &Sandbox, id: &str) -> Vec<String> {
    texts(&sandbox.status(id)["reasons"], "code").into_iter().map(str::to_owned).collect()
}

/// The faults of a refused plan, each as `goal field`, sorted.
#[track_caller]
fn faults(reply: &Reply) -> Vec<String> {
    let error = reply.refused(2, "bad_plan");
    let name = |fault: &Value| {
        format!("{} {}", fault["goal"].as_str().unwrap_or("-"), fault["field"].as_str().unwrap())
    };
    let mut faults: Vec<_> = error["faults"].as_array().unwrap().iter().map(name).collect();
    faults.sort();
    faults
}
