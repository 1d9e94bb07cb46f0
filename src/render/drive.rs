//! The progress and the summary of `drive`.

use std::time::Duration;

use super::{
    goal::status_style,
    text::{BAD, BOLD, BUSY, DIM, GOOD, PLAIN, Render, Text, WARN},
};
use crate::{
    drive::{Draining, Driven, DrivenGoal, Happening, Milestone, Participant},
    model::{
        goal::Status,
        policy::Span,
        text::{counted, some_of},
    },
    ops::status::Standing,
};

/// A milestone is one line, with no newline at the end.
impl Render for Milestone {
    fn render(&self, text: &mut Text) {
        let (style, words) = match &self.what {
            Happening::Started => (DIM, "started".to_owned()),
            Happening::Working(round) => (BUSY, format!("working on round {round}")),
            Happening::Acting(action) => (DIM, action.clone()),
            Happening::Retrying(wait, cause) => {
                (WARN, format!("{cause}; trying again in {}", rounded(*wait)))
            }
            Happening::HostRetrying(cause) => (WARN, format!("{cause}; it keeps trying")),
            Happening::Waiting(agent) => (DIM, format!("waiting for {agent}")),
            Happening::Granted(entries) => (WARN, format!("the policy grants {}", some_of(entries))),
            Happening::Landing => (BUSY, "landing".to_owned()),
            Happening::LandingPutOff(error) => (WARN, format!("will land later: {error}")),
            Happening::Left => (DIM, "left".to_owned()),
            Happening::Frozen(round) => (PLAIN, format!("round {round} is frozen")),
            Happening::Verifying(round) => (BUSY, format!("verifying round {round}")),
            Happening::Reviewing(round, reviewer) => (BUSY, format!("{reviewer} is reviewing round {round}")),
            Happening::Rejected(round, open) => {
                (WARN, format!("round {round} failed review, with {}", counted(*open, "open finding")))
            }
            Happening::Returned(reason) => (WARN, format!("returned: {reason}")),
            Happening::Verified { tested: true } => (GOOD, "verified".to_owned()),
            Happening::Verified { tested: false } => {
                (GOOD, "verified, with no verification commands".to_owned())
            }
            Happening::Rebased => (WARN, "rebased, because the target has moved".to_owned()),
            Happening::Landed(commit, target) => (GOOD, format!("landed on {target} as {}", commit.short())),
            Happening::Halted(status, reason) => (status_style(*status), format!("{status}: {reason}")),
            Happening::Stopped(error) => (BAD, format!("stopped: {error}")),
        };
        text.put(BOLD, format!("{:>12} ", self.goal_id)).put(style, words);
    }
}

/// A wait of more than a second is shown in whole seconds.
fn rounded(wait: Duration) -> Span {
    Span(if wait.as_secs() > 0 {
        Duration::from_secs(wait.as_secs())
    } else {
        Duration::from_millis(wait.as_millis() as u64)
    })
}

/// A few words for the step that a goal is in after `what`, if that begins one.
pub fn describe_step(what: &Happening) -> Option<String> {
    Some(match what {
        Happening::Started | Happening::Granted(_) | Happening::Returned(_) | Happening::Rejected(..) => {
            "preparing".to_owned()
        }
        Happening::Working(round) => format!("working, round {round}"),
        Happening::Verifying(round) => format!("testing, round {round}"),
        Happening::Reviewing(round, _) => format!("in review, round {round}"),
        Happening::Retrying(..) => "waiting to retry".to_owned(),
        Happening::Waiting(agent) => format!("waiting for {agent}"),
        Happening::Landing => "landing".to_owned(),
        _ => return None,
    })
}

impl Render for Draining {
    fn render(&self, text: &mut Text) {
        text.line(if self.draining {
            format!(
                "The drive of run {} starts no more agents, and ends when those at work have finished",
                self.run_id
            )
        } else {
            format!("No drive is at work on run {}", self.run_id)
        });
    }
}

impl Render for Driven {
    fn render(&self, text: &mut Text) {
        let width = self.goals.iter().map(|goal| goal.goal_id.as_str().len()).max().unwrap_or_default();
        for wave in self.goals.chunk_by(|a, b| a.wave == b.wave) {
            text.put(BOLD, format!("Wave {}", wave[0].wave)).line("");
            for goal in wave {
                goal_row(text, goal, width);
            }
        }
        let verified = self.goals.iter().filter(|goal| goal.status == Standing::Is(Status::Verified)).count();
        let (style, word) = if self.complete { (GOOD, "complete") } else { (WARN, "incomplete") };
        let used = if self.usage.is_empty() { String::new() } else { format!(", with {}", self.usage) };
        text.put(style.bold(), format!("Run {} is {word}", self.run_id))
            .line(format!(": {verified} of {} verified{used}", counted(self.goals.len(), "goal")));
    }
}

fn goal_row(text: &mut Text, goal: &DrivenGoal, width: usize) {
    let mut facts = Vec::new();
    if goal.round > 0 {
        facts.push(format!("round {}", goal.round));
    }
    if let Some(commit) = goal.landed_commit {
        facts.push(format!("landed as {}", commit.short()));
    }
    if goal.untested {
        facts.push("no verification commands".to_owned());
    }
    if goal.unreviewed {
        facts.push("unreviewed".to_owned());
    }
    if !goal.usage.is_empty() {
        facts.push(goal.usage.to_string());
    }
    if let Some(reason) = &goal.reason {
        facts.push(reason.clone());
    }
    text.put(PLAIN, format!("  {:<width$}  ", goal.goal_id))
        .put(status_style(goal.status), format!("{:<11}  ", goal.status.to_string()))
        .line(facts.join(", "));

    let mut detail = |label: &str, value: &str| {
        text.put(DIM, format!("  {:<width$}  {label}: ", "")).line(value);
    };
    for (role, participant) in [("worker", &goal.worker), ("reviewer", &goal.reviewer)] {
        if let Some(participant) = participant {
            detail(role, &describe_participant(participant));
        }
    }
    for command in &goal.flaky {
        detail("flaky", command);
    }
    for refusal in &goal.refused_by_host {
        detail("its host refused", refusal);
    }
    if goal.reason.is_some()
        && let Some(next) = &goal.next
    {
        detail("next", next);
    }
}

/// As in `drive-worker (claude), confidence 8`.
fn describe_participant(Participant { name, agent, confidence }: &Participant) -> String {
    let name = name.as_ref().map_or("unnamed", |name| name.as_str());
    let agent = agent.as_ref().map(|agent| format!(" ({agent})")).unwrap_or_default();
    let confidence = confidence.map(|confidence| format!(", confidence {confidence}")).unwrap_or_default();
    format!("{name}{agent}{confidence}")
}
