//! A goal on the page, and each of its rounds.

use askama::Template;
use jiff::Timestamp;

use super::{
    document::MarkdownView,
    patch::{PatchSide, PatchView},
};
use crate::{
    formats::forms,
    model::{
        event::Event,
        goal::Goal,
        ids::Actor,
        round::{Finding, FindingState, Round, TestResult, TestRun},
        text::counted,
    },
    ops::{
        page::{GoalContent, RoundContent},
        status::GoalStatus,
    },
    render::{describe, text::human_size},
};

/// Of a longer log, only the end is shown.
const MAX_LOG_BYTES: usize = 1 << 20;

/// The events of a goal or of a run.
#[derive(Template)]
#[template(path = "timeline.html", config = "src/render/page/askama.toml")]
pub struct TimelineView<'a> {
    pub rows: Vec<TimelineRow<'a>>,
}

pub struct TimelineRow<'a> {
    pub at: Timestamp,
    pub actor: &'a Option<Actor>,
    pub description: String,
}

#[derive(Template)]
#[template(path = "goal.html", config = "src/render/page/askama.toml")]
pub struct GoalView<'a> {
    id: String,
    content: &'a GoalContent,
    status: &'a GoalStatus,
    goal: &'a Goal,
    rounds: Vec<RoundView<'a>>,
}

impl<'a> GoalView<'a> {
    pub fn new(content: &'a GoalContent, colour_budget: usize) -> Self {
        let goal = &content.goal;
        let id = format!("goal.{}", goal.id);
        let rounds = goal.rounds.iter().zip(&content.rounds);
        let rounds =
            rounds.map(|(round, files)| RoundView::new(&id, goal, round, files, colour_budget)).collect();
        Self { id, content, status: &content.status, goal, rounds }
    }

    fn timeline(&self) -> TimelineView<'a> {
        let blocking = &self.goal.spec.policy.blocking;
        let rows = self.content.events.iter().map(|entry| TimelineRow {
            at: entry.at,
            actor: &entry.actor,
            description: describe(&entry.event, blocking),
        });
        TimelineView { rows: rows.collect() }
    }

    fn has_no_report(&self) -> bool {
        self.content.report.as_deref().is_ok_and(forms::report_is_blank)
    }

    /// Returns each run of the verification commands with its heading, latest first.
    fn verifications(&self) -> Vec<(String, &'a TestRun)> {
        let mut runs = Vec::new();
        for round in &self.goal.rounds {
            for run in &round.tests {
                runs.push((format!("Round {}", round.number), run));
            }
        }
        for entry in &self.content.events {
            if let Event::Landed { tests: Some(run), target, .. } = &entry.event {
                runs.push((format!("Landing on {target}"), run));
            }
        }
        runs.reverse();
        runs
    }

    fn log(&self, result: &TestResult) -> String {
        match self.content.logs.get(&result.log) {
            Some(Ok(log)) if log.is_empty() => "[It printed nothing.]".to_owned(),
            Some(Ok(log)) if log.len() > MAX_LOG_BYTES => {
                let start = log.ceil_char_boundary(log.len() - MAX_LOG_BYTES);
                format!(
                    "[The first {} is only in {}.]\n{}",
                    human_size(start as u64),
                    result.log,
                    &log[start..]
                )
            }
            Some(Ok(log)) => log.clone(),
            Some(Err(why)) => format!("[Not shown: {why}.]"),
            None => format!("[Not shown: the package has no {}.]", result.log),
        }
    }
}

#[derive(Template)]
#[template(path = "round.html", config = "src/render/page/askama.toml")]
struct RoundView<'a> {
    id: String,
    goal: &'a Goal,
    round: &'a Round,
    files: &'a RoundContent,
    patch: PatchView<'a>,
    /// The interdiff: what changed since the previous round.
    since: Option<PatchView<'a>>,
}

impl<'a> RoundView<'a> {
    fn new(
        goal_html_id: &str,
        goal: &'a Goal,
        round: &'a Round,
        files: &'a RoundContent,
        colour_budget: usize,
    ) -> Self {
        let id = format!("{goal_html_id}.round-{}", round.number);
        let findings_of_round = |number: usize, side: PatchSide| {
            goal.findings
                .iter()
                .filter(move |finding| finding.round == number)
                .map(move |finding| (finding, side))
        };
        let mut findings: Vec<_> = findings_of_round(round.number, PatchSide::New).collect();
        let patch = PatchView::new(format!("{id}.patch"), &files.patch, &findings, colour_budget);
        // The old side of the interdiff is the previous round, so that round's findings can be shown
        // there. After a rebase they cannot, because the line numbers have moved.
        let previous = round.number.checked_sub(2).map(|index| &goal.rounds[index]);
        if let Some(previous) = previous
            && previous.frozen.base_commit == round.frozen.base_commit
        {
            findings.extend(findings_of_round(previous.number, PatchSide::Old));
        }
        let since = files
            .since
            .as_ref()
            .map(|since| PatchView::new(format!("{id}.since"), since, &findings, colour_budget));
        Self { id, goal, round, files, patch, since }
    }

    fn is_latest(&self) -> bool {
        self.round.number == self.goal.rounds.len()
    }

    /// Returns this round's findings, followed by the earlier findings that this round had to address.
    fn findings(&self) -> Vec<&'a Finding> {
        let number = self.round.number;
        let is_relevant = |finding: &&Finding| {
            let still_open = finding.round < number && finding.state == FindingState::Open;
            finding.round == number || finding.round + 1 == number || still_open
        };
        let mut findings: Vec<_> = self.goal.findings.iter().filter(is_relevant).collect();
        findings.sort_by_key(|finding| finding.round != number);
        findings
    }

    /// Returns the HTML id to link a finding to: its note in a patch, or else the round that raised it.
    fn link_target(&self, finding: &Finding) -> String {
        let note_id = self.patch.note_id(finding).or_else(|| self.since.as_ref()?.note_id(finding));
        note_id.map_or_else(|| format!("goal.{}.round-{}", self.goal.id, finding.round), str::to_owned)
    }

    /// Returns the latest verdict, as a `data-state` value for the style sheet.
    fn outcome(&self) -> &'static str {
        self.round.verdicts.last().map_or("pending", |judged| if judged.passing { "PASS" } else { "FAIL" })
    }
}

pub fn state_of(finding: &Finding) -> &'static str {
    match finding.state {
        FindingState::Open => "open",
        FindingState::Closed => "closed",
        FindingState::Waived => "waived",
    }
}
