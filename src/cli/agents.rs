//! The commands that serve agents and their hosts.

use std::{
    env,
    io::{self, IsTerminal, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::ValueEnum;
use serde_json::json;

use super::{
    output::{Format, Output},
    session::Session,
};
use crate::{
    Error, Result,
    hosts::Payload,
    mcp::{self, Audience},
    model::event::AgentRole,
    ops::{Options, handoff::Handoff, hook::Hook, init::Init},
    render,
};

/// The one exit status that every host reads as a denial.
const DENY: u8 = 2;

#[derive(Debug, clap::Subcommand)]
pub enum Agents {
    Handoff(Handoff),
    /// Judge the edit that an agent's host describes on stdin: exit 0 passes it, and 2 denies it
    Hook,
    /// Serve the commands as Model Context Protocol tools, on stdin and stdout
    Mcp {
        /// Offer only what this role may do
        #[arg(long, default_value = "scheduler")]
        role: Audience,
    },
    Init(Init),
}

impl Agents {
    pub fn run(self, session: &Session) -> Result<ExitCode> {
        match self {
            Self::Handoff(request) => session.handoff(request),
            Self::Hook => Ok(session.hook()),
            Self::Mcp { role } => Ok(session.mcp(role)),
            Self::Init(request) => session.answer(request),
        }
    }
}

impl Session {
    fn handoff(&self, request: Handoff) -> Result<ExitCode> {
        let dispatch = self.perform(request)?;
        if self.output.chosen == Some(Format::Json) || io::stdout().is_terminal() {
            return Output::new(self.output.chosen).outcome(&dispatch);
        }
        self.output.document(dispatch.text.as_bytes())
    }

    pub(super) fn hook(&self) -> ExitCode {
        if io::stdin().is_terminal() {
            let hint = "`work-package init --host NAME` has a host run it before each edit.";
            complain(&Error::usage("the hook reads a host's payload on stdin", hint));
            return DENY.into();
        }
        let payload = Payload::read(io::stdin().lock());
        let from_cursor = payload.from_cursor;
        let ruling = self.judge(payload);
        // To the other hosts, a printed "allow" would mean that the user need not be asked.
        if from_cursor {
            let answer = match &ruling {
                Ok(()) => json!({"permission": "allow"}),
                Err(error) => {
                    let advice = format!("{error}. {}", error.hint());
                    json!({"permission": "deny", "user_message": error.message(), "agent_message": advice})
                }
            };
            let _ = writeln!(io::stdout(), "{answer}");
        }
        ruling.inspect_err(complain).map_or(DENY.into(), |()| ExitCode::SUCCESS)
    }

    fn judge(&self, payload: Payload) -> Result<()> {
        let set = |name| env::var_os(name).filter(|value| !value.is_empty());
        // A malformed variable must not stop an agent that has no goal.
        let options = match self.options() {
            Err(_) if set("WORK_PACKAGE_GOAL").is_none() => Options::default(),
            options => options?,
        };
        let role = set("WORK_PACKAGE_ROLE").and_then(|name| AgentRole::from_str(name.to_str()?, true).ok());
        // `exec` sets both variables, and the one that is not the role's is there to be read.
        let forms: &[_] = match role {
            Some(AgentRole::Worker) => &["WORK_PACKAGE_REPORT"],
            Some(AgentRole::Reviewer) => &["WORK_PACKAGE_VERDICT"],
            None => &["WORK_PACKAGE_REPORT", "WORK_PACKAGE_VERDICT"],
        };
        let outbox = forms.iter().copied().filter_map(set);
        let dir = std::path::absolute(&self.directory).unwrap_or_else(|_| "/".into());
        Hook { payload, dir, role, outbox: outbox.map(PathBuf::from).collect() }.judge(&options)
    }

    /// Stdout belongs to the protocol, so a failure goes to stderr alone.
    fn mcp(&self, role: Audience) -> ExitCode {
        let served = self.options().and_then(|options| mcp::serve(self.directory.clone(), options, role));
        served.inspect_err(complain).map_or_else(|error| error.code().exit().into(), |()| ExitCode::SUCCESS)
    }
}

fn complain(error: &Error) {
    let _ = anstream::stderr().write_all(render::error(error).as_bytes());
}
