//! Says when an agent may start. All the goals' threads share one [`Dispatcher`].
//!
//! An agent waits while its provider is down (`outage.rs`), or while it is suspected of being broken
//! (`crashes.rs`). Its goal's seat goes to another goal meanwhile, so it may then have to wait for one of the
//! other agents to end. After a limit has been reached, none starts any more.

use std::{
    num::NonZeroUsize,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use serde::Serialize;

use super::{
    Limits,
    crashes::CrashRecord,
    outage::{Admission, AfterOutage, Provider},
};
use crate::{
    Code, Error,
    model::{agent::FaultKind, event::AgentRole, ids::GoalId, text::some_of, usage::Usage},
    ops::exec::Executed,
    workflow::agents::Agent,
};

/// Why `drive` has stopped starting agents.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum StopReason {
    /// The run's cost has reached `--max-cost`.
    MaxCost,
    /// The run's tokens have reached `--max-tokens`.
    MaxTokens,
    /// This `drive` has run for `--max-time`.
    MaxTime,
    /// Someone has run `drive --drain`.
    Drain,
    /// An agent cannot be used, as the error explains. In JSON this is only the name.
    #[serde(serialize_with = "name_only", untagged)]
    AgentUnavailable(Error),
}

fn name_only<S: serde::Serializer>(_: &Error, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str("agent-unavailable")
}

pub struct Dispatcher {
    limits: Limits,
    /// How many agents may run at once.
    seats: NonZeroUsize,
    started: Instant,
    /// `drive --drain` makes this file.
    drain_request: PathBuf,
    state: Mutex<State>,
}

struct State {
    /// What the run's agents have used, under this `drive` and before it.
    usage: Usage,
    stop_reason: Option<StopReason>,
    agents: Vec<AgentState>,
}

struct AgentState {
    agent: Agent,
    provider: Provider,
    as_worker: CrashRecord,
    as_reviewer: CrashRecord,
}

/// Why an agent may not start yet.
#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    /// Its provider is down, or it is suspected of being broken.
    AgentIsDown,
    NoSeat,
}

/// The permission for one agent to run. It must be handed back with [`Dispatcher::note_end`].
pub struct Permit<'a> {
    pub agent: &'a Agent,
    pub role: AgentRole,
    admission: Admission,
}

impl Dispatcher {
    pub fn new(limits: Limits, seats: NonZeroUsize, usage_so_far: Usage, drain_request: PathBuf) -> Self {
        let state = Mutex::new(State { usage: usage_so_far, stop_reason: None, agents: Vec::new() });
        Self { limits, seats, started: Instant::now(), drain_request, state }
    }

    /// Why no more agents may start, if that is so.
    pub fn stop_reason(&self) -> Option<StopReason> {
        let mut state = self.lock();
        if state.stop_reason.is_none() {
            state.stop_reason = self.limit_reached(state.usage);
        }
        state.stop_reason.clone()
    }

    fn limit_reached(&self, usage: Usage) -> Option<StopReason> {
        let Limits { max_cost, max_tokens, max_time, .. } = self.limits;
        if max_cost.is_some_and(|most| usage.cost_usd.unwrap_or_default() >= most) {
            Some(StopReason::MaxCost)
        } else if max_tokens.is_some_and(|most| usage.tokens() >= most) {
            Some(StopReason::MaxTokens)
        } else if max_time.is_some_and(|most| self.started.elapsed() >= most.0) {
            Some(StopReason::MaxTime)
        } else {
            self.drain_request.exists().then_some(StopReason::Drain)
        }
    }

    /// Lets an agent start, unless it has to wait. The caller checks [`stop_reason`](Self::stop_reason) first.
    pub fn try_start<'a>(&self, agent: &'a Agent, role: AgentRole) -> Result<Permit<'a>, Hold> {
        let mut state = self.lock();
        let is_full = state.running_agents() >= self.seats.get();
        let state = state.of(agent, &self.limits);
        if state.record(role).is_in_doubt() || (is_full && state.provider.is_down()) {
            return Err(Hold::AgentIsDown);
        }
        if is_full {
            return Err(Hold::NoSeat);
        }
        let admission = state.provider.admit(Instant::now()).ok_or(Hold::AgentIsDown)?;
        state.record(role).running += 1;
        Ok(Permit { agent, role, admission })
    }

    /// Notes that the agent's model has answered. If it is a probe, the others need not wait for its end.
    pub fn note_answer(&self, permit: &mut Permit) {
        let admission = std::mem::replace(&mut permit.admission, Admission::Ordinary);
        self.lock().of(permit.agent, &self.limits).provider.answered(admission, Instant::now());
    }

    /// Notes how an agent has ended. There is no `executed` if it could not be started. If it has met an outage,
    /// this returns what follows from that.
    pub fn note_end(&self, permit: Permit, executed: Option<&Executed>) -> Option<AfterOutage> {
        let Permit { agent, role, admission } = permit;
        let run = executed.map(|executed| &executed.receipt);
        let now = Instant::now();
        let mut state = self.lock();
        state.usage += run.map(|run| run.usage).unwrap_or_default();
        let of_agent = state.of(agent, &self.limits);
        of_agent.record(role).running -= 1;

        let mut after_outage = None;
        match (run, run.and_then(|run| run.fault.as_ref())) {
            (None, _) => of_agent.provider.withdrew(admission, now),
            (_, Some(fault)) if fault.kind == FaultKind::Outage => {
                let since = now - executed.map(|executed| executed.time_retrying).unwrap_or_default();
                after_outage = Some(of_agent.provider.met_outage(admission, since, now));
                if after_outage == Some(AfterOutage::GiveUp) {
                    let error =
                        agent.unavailable(fault).about(format!("after {} of waiting", self.limits.max_wait));
                    state.stop(error);
                }
            }
            (_, Some(fault)) if fault.kind.lies_with_provider() => state.stop(agent.unavailable(fault)),
            (Some(run), _) => {
                of_agent.provider.answered(admission, now);
                if run.has_finished() {
                    of_agent.provider.finished();
                    of_agent.record(role).note_success();
                }
            }
        }
        state.stop_if(CrashRecord::is_broken);
        after_outage
    }

    pub fn running_agents(&self) -> usize {
        self.lock().running_agents()
    }

    /// How often the agent has finished a task in this role.
    pub fn successes(&self, agent: &Agent, role: AgentRole) -> u64 {
        self.lock().of(agent, &self.limits).record(role).successes
    }

    /// Notes that the agent has crashed on every try at `goal`, the last time as `crash` says.
    pub fn note_suspect(&self, agent: &Agent, role: AgentRole, goal: &GoalId, crash: &str) {
        let mut state = self.lock();
        let record = state.of(agent, &self.limits).record(role);
        record.suspects.push(goal.clone());
        record.last_crash = crash.to_owned();
        state.stop_if(CrashRecord::is_broken);
    }

    /// Notes that no other goal can go on, so that no agent will get another chance to show that it works.
    pub fn note_idle(&self) {
        self.lock().stop_if(CrashRecord::is_broken_on_all_goals);
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn running_agents(&self) -> usize {
        self.agents.iter().map(|known| known.as_worker.running + known.as_reviewer.running).sum()
    }

    fn of(&mut self, agent: &Agent, limits: &Limits) -> &mut AgentState {
        let index = self.agents.iter().position(|known| known.agent == *agent).unwrap_or_else(|| {
            self.agents.push(AgentState {
                agent: agent.clone(),
                provider: Provider::new(limits.backoff.0, limits.max_wait.0),
                as_worker: CrashRecord::default(),
                as_reviewer: CrashRecord::default(),
            });
            self.agents.len() - 1
        });
        &mut self.agents[index]
    }

    /// The first unavailable agent is the one that gets reported, even if a limit was reached before.
    fn stop(&mut self, error: Error) {
        if !matches!(self.stop_reason, Some(StopReason::AgentUnavailable(_))) {
            self.stop_reason = Some(StopReason::AgentUnavailable(error));
        }
    }

    fn stop_if(&mut self, is_broken: fn(&CrashRecord) -> bool) {
        let broken = self.agents.iter().find_map(|state| {
            let record =
                [&state.as_worker, &state.as_reviewer].into_iter().find(|record| is_broken(record))?;
            Some(format!(
                "{} crashed on {}, and finished no goal in between; the last time, {}",
                state.agent,
                some_of(&record.suspects),
                record.last_crash
            ))
        });
        if let Some(message) = broken {
            let hint = "Mend the agent, then repeat the command. No goal has failed because of this. If these goals \
                        are the cause after all, set them aside with `record --status blocked`.";
            self.stop(Error::new(Code::AgentUnavailable, message, hint));
        }
    }
}

impl AgentState {
    fn record(&mut self, role: AgentRole) -> &mut CrashRecord {
        match role {
            AgentRole::Worker => &mut self.as_worker,
            AgentRole::Reviewer => &mut self.as_reviewer,
        }
    }
}
