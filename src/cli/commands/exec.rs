//! `exec`: runs an agent. Stdout belongs to the agent, so all that we print there is a built-in host's answer.

use std::process::ExitCode;

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};

use crate::{
    Progress, Result,
    cli::{app::App, signals},
    model::event::AgentRole,
    ops::exec::Exec,
    render,
};

pub fn run(app: &App, mut request: Exec) -> Result<ExitCode> {
    request.signals = signals::forward(&[SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH])?;
    let role = request.role;
    let executed = app.run(request)?;
    let receipt = &executed.receipt;
    let agent_succeeded = receipt.has_finished();
    app.output.print_text(&executed)?;
    if let (Some(failure), Some(log)) = (receipt.failure(), &executed.log_path) {
        app.narrator.warn(&format!("the {role} {failure}; see {}", log.display()));
    }

    if let Some(refusal) = &executed.refusal {
        app.narrator.print_line(render::error_text(refusal).trim_end());
        // If the agent failed too, its exit status wins over the refusal's.
        if agent_succeeded {
            return Ok(refusal.code().exit().into());
        }
    } else if role == AgentRole::Reviewer && !executed.taken_in {
        let cause = if agent_succeeded { "wrote none" } else { "failed" };
        app.narrator.warn(&format!("no verdict is taken in: the reviewer {cause}"));
    }
    // A host may exit with 0 although it has failed.
    Ok(if agent_succeeded { ExitCode::SUCCESS } else { (receipt.exit.max(1) as u8).into() })
}
