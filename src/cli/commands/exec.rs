//! `exec`: runs an agent. Stdout belongs to the agent, so once it has run we print only on stderr.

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
    let agent_succeeded = executed.exit == 0;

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
    Ok((executed.exit as u8).into())
}
