//! `hook`: reads a planned edit from an agent's host, and answers in the way that the host expects.

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::ValueEnum;
use serde_json::json;

use crate::{
    Error, Result,
    cli::{app::App, environment, output::print_error_on_stderr},
    hosts::Payload,
    model::event::AgentRole,
    ops::{Options, hook::Hook},
};

/// The only exit status that every host reads as a denial.
const DENY: u8 = 2;

pub fn run(app: &App) -> ExitCode {
    if io::stdin().is_terminal() {
        let hint = "`work-package init --host NAME` has a host run it before each edit.";
        print_error_on_stderr(&Error::usage("the hook reads a host's payload on stdin", hint));
        return DENY.into();
    }
    let payload = Payload::read(io::stdin().lock());
    let from_cursor = payload.from_cursor;
    let decision = check_edit(app, payload);
    // Only Cursor gets an answer on stdout. The other hosts would take a printed "allow" to mean
    // that they need not ask the user.
    if from_cursor {
        print_answer_for_cursor(&decision);
    }
    match decision {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            print_error_on_stderr(&error);
            DENY.into()
        }
    }
}

fn check_edit(app: &App, payload: Payload) -> Result<()> {
    let options = match app.options() {
        // A malformed variable must not stop an agent that has no goal.
        Err(_) if environment::get("WORK_PACKAGE_GOAL").is_none() => Options::default(),
        options => options?,
    };
    let role = agent_role();
    let dir = std::path::absolute(&app.directory).unwrap_or_else(|_| "/".into());
    Hook { payload, dir, role, outbox: writable_forms(role) }.check(&options)
}

fn agent_role() -> Option<AgentRole> {
    let name = environment::get("WORK_PACKAGE_ROLE")?;
    let ignore_case = true;
    AgentRole::from_str(name.to_str()?, ignore_case).ok()
}

/// Returns the forms that the agent may fill in. `exec` sets both variables for both roles, but the
/// other role's form is only for reading.
fn writable_forms(role: Option<AgentRole>) -> Vec<PathBuf> {
    let variables: &[&str] = match role {
        Some(AgentRole::Worker) => &["WORK_PACKAGE_REPORT"],
        Some(AgentRole::Reviewer) => &["WORK_PACKAGE_VERDICT"],
        None => &["WORK_PACKAGE_REPORT", "WORK_PACKAGE_VERDICT"],
    };
    variables.iter().filter_map(|name| environment::get(name)).map(PathBuf::from).collect()
}

fn print_answer_for_cursor(decision: &Result<()>) {
    let answer = match decision {
        Ok(()) => json!({"permission": "allow"}),
        Err(error) => {
            let advice = format!("{error}. {}", error.hint());
            json!({"permission": "deny", "user_message": error.message(), "agent_message": advice})
        }
    };
    let _ = writeln!(io::stdout(), "{answer}");
}
