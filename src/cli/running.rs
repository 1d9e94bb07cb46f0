//! The commands that keep agents running.

use std::process::ExitCode;

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};

use super::{output::Format, session::Session};
use crate::{
    Result,
    drive::Drive,
    error::IoContext,
    model::event::AgentRole,
    ops::{
        exec::{Exec, Signals},
        heartbeat::Heartbeat,
    },
    os::platform,
    render::{self, Text},
};

#[derive(Debug, clap::Subcommand)]
pub enum Running {
    Heartbeat(Heartbeat),
    Exec(Exec),
    Drive(Drive),
}

impl Running {
    pub fn run(self, session: &Session) -> Result<ExitCode> {
        match self {
            Self::Heartbeat(request) => session.answer(request),
            Self::Exec(request) => exec(session, request),
            Self::Drive(request) => drive(session, request),
        }
    }
}

/// Standard output is the command's, so nothing of ours goes there once it has run.
fn exec(session: &Session, request: Exec) -> Result<ExitCode> {
    let signals = relay(&[SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH])?;
    let role = request.role;
    let ran = session.perform(Exec { signals, ..request })?;
    match &ran.refusal {
        Some(refusal) => session.narrator.say(render::error(refusal).trim_end()),
        None if role == AgentRole::Reviewer && !ran.taken_in => {
            let cause = if ran.exit == 0 { "wrote none" } else { "failed" };
            crate::Progress::warn(
                &*session.narrator,
                &format!("no verdict is taken in: the reviewer {cause}"),
            );
        }
        None => {}
    }
    let refused = ran.refusal.filter(|_| ran.exit == 0).map(|refusal| refusal.code().exit());
    Ok(refused.unwrap_or(ran.exit as u8).into())
}

fn drive(session: &Session, request: Drive) -> Result<ExitCode> {
    let request = Drive { signals: relay(&[SIGHUP, SIGINT, SIGTERM])?, ..request };
    let driven =
        request.run_observed(&session.context()?, &|milestone| session.narrator.say(&Text::of(milestone)));
    session.narrator.finish();
    let driven = driven?;
    let Some(refusal) = driven.refusal() else { return session.output.outcome(&driven) };
    if session.output.format == Format::Text {
        session.output.outcome(&driven)?;
    }
    let status = session.output.failure(&refusal);
    Ok(driven.signal.map_or(status, |number| (128 + number as u8).into()))
}

/// Catches these signals, so that they are passed on and do not end this process.
fn relay(numbers: &[i32]) -> Result<Signals> {
    // A handler would undo what `nohup` has done.
    let wanted = numbers.iter().filter(|&&number| number != SIGHUP || !platform::ignores_signal(number));
    let (mut caught, signals) =
        (signal_hook::iterator::Signals::new(wanted).with_path("signals")?, Signals::default());
    let relayed = signals.clone();
    std::thread::spawn(move || caught.forever().for_each(|number| relayed.raise(number)));
    Ok(signals)
}
