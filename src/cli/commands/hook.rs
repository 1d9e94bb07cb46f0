//! `hook`: reads a planned edit from an agent's host, and answers in the way that the host expects.

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
    process::ExitCode,
};

use crate::{
    Error, Result,
    cli::{app::App, environment, output::print_error_on_stderr},
    hosts::{HookAnswer, Payload},
    model::event::AgentRole,
    ops::{Options, hook::Hook},
};

pub fn run(app: &App) -> ExitCode {
    if io::stdin().is_terminal() {
        let hint = "`work-package init --host NAME` has a host run it before each edit.";
        print_error_on_stderr(&Error::usage("the hook reads a host's payload on stdin", hint));
        return HookAnswer::DENY.into();
    }
    let payload = Payload::read(io::stdin().lock());
    let sender = payload.sender;
    let denial = check_edit(app, payload).err();
    let answer = sender.answer(denial.as_ref());
    if let Some(json) = answer.json {
        let _ = writeln!(io::stdout(), "{json}");
    }
    if let Some(error) = &denial {
        print_error_on_stderr(error);
    }
    answer.exit.into()
}

fn check_edit(app: &App, payload: Payload) -> Result<()> {
    let options = match app.options() {
        // A malformed variable must not stop an agent that has no goal.
        Err(_) if environment::get("WORK_PACKAGE_GOAL").is_none() => Options::default(),
        options => options?,
    };
    let role = environment::agent_role();
    let dir = std::path::absolute(&app.directory).unwrap_or_else(|_| "/".into());
    Hook { payload, dir, role, outbox: writable_forms(role) }.check(&options)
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
