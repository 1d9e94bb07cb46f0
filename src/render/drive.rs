//! The progress and the summary of `drive`.

use super::{
    goal::status_style,
    text::{BAD, BOLD, BUSY, DIM, GOOD, PLAIN, Render, Text, WARN},
};
use crate::{
    drive::{Driven, DrivenGoal, Happening, Milestone},
    model::{goal::Status, text::counted},
    ops::status::Standing,
};

/// A milestone is one line, with no newline at the end.
impl Render for Milestone {
    fn render(&self, text: &mut Text) {
        let (style, words) = match &self.what {
            Happening::Started => (DIM, "started".to_owned()),
            Happening::Working(round) => (BUSY, format!("working on round {round}")),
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
        text.put(style.bold(), format!("Run {} is {word}", self.run_id))
            .line(format!(": {verified} of {} verified", counted(self.goals.len(), "goal")));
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
    if let Some(reason) = &goal.reason {
        facts.push(reason.clone());
    }
    text.put(PLAIN, format!("  {:<width$}  ", goal.goal_id))
        .put(status_style(goal.status), format!("{:<11}  ", goal.status.to_string()))
        .line(facts.join(", "));
    if goal.reason.is_some()
        && let Some(next) = &goal.next
    {
        text.put(DIM, format!("  {:<width$}  next: ", "")).line(next);
    }
}
