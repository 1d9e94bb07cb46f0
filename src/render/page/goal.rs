//! A goal on the page, and each of its rounds.

use askama::Template;
use jiff::Timestamp;

use super::{
    document::Document,
    patch::{Patch, Side},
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
        page::{GoalDossier, RoundDossier},
        status::GoalStatus,
    },
    render::{describe, text::size},
};

/// How much of the end of a log is shown.
const LOG_TAIL: usize = 1 << 20;

/// A list of what happened.
#[derive(Template)]
#[template(path = "timeline.html", config = "src/render/page/askama.toml")]
pub struct Timeline<'a> {
    pub moments: Vec<(Timestamp, &'a Option<Actor>, String)>,
}

#[derive(Template)]
#[template(path = "goal.html", config = "src/render/page/askama.toml")]
pub struct GoalView<'a> {
    id: String,
    dossier: &'a GoalDossier,
    status: &'a GoalStatus,
    goal: &'a Goal,
    rounds: Vec<RoundView<'a>>,
}

impl<'a> GoalView<'a> {
    pub fn new(dossier: &'a GoalDossier, colour: usize) -> Self {
        let (goal, id) = (&dossier.goal, format!("goal.{}", dossier.goal.id));
        let rounds = goal.rounds.iter().zip(&dossier.rounds);
        let rounds = rounds.map(|(round, files)| RoundView::new(&id, goal, round, files, colour)).collect();
        Self { id, dossier, status: &dossier.status, goal, rounds }
    }

    fn timeline(&self) -> Timeline<'a> {
        let events = self.dossier.events.iter();
        Timeline {
            moments: events
                .map(|entry| {
                    (entry.at, &entry.actor, describe(&entry.event, &self.goal.spec.policy.blocking))
                })
                .collect(),
        }
    }

    fn has_no_report(&self) -> bool {
        self.dossier.report.as_deref().is_ok_and(forms::report_is_blank)
    }

    /// Each verification run with its occasion, the latest first.
    fn verifications(&self) -> Vec<(String, &'a TestRun)> {
        let of_round =
            |round: &'a Round| round.tests.iter().map(|run| (format!("Round {}", round.number), run));
        let mut runs: Vec<_> = self.goal.rounds.iter().flat_map(of_round).collect();
        for entry in &self.dossier.events {
            if let Event::Landed { tests: Some(run), target, .. } = &entry.event {
                runs.push((format!("Landing on {target}"), run));
            }
        }
        runs.reverse();
        runs
    }

    fn log(&self, result: &TestResult) -> String {
        match self.dossier.logs.get(&result.log) {
            Some(Ok(log)) if log.is_empty() => "[It printed nothing.]".to_owned(),
            Some(Ok(log)) if log.len() > LOG_TAIL => {
                let start = log.ceil_char_boundary(log.len() - LOG_TAIL);
                format!("[The first {} is only in {}.]\n{}", size(start as u64), result.log, &log[start..])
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
    files: &'a RoundDossier,
    patch: Patch<'a>,
    since: Option<Patch<'a>>,
}

impl<'a> RoundView<'a> {
    fn new(parent: &str, goal: &'a Goal, round: &'a Round, files: &'a RoundDossier, colour: usize) -> Self {
        let id = format!("{parent}.round-{}", round.number);
        let raised_on = |number: usize, side: Side| {
            goal.findings
                .iter()
                .filter(move |finding| finding.round == number)
                .map(move |found| (found, side))
        };
        let mut findings: Vec<_> = raised_on(round.number, Side::New).collect();
        let patch = Patch::new(format!("{id}.patch"), &files.patch, &findings, colour);
        // The old side of an interdiff is the round before, unless a new base has moved its lines.
        let before = round.number.checked_sub(2).map(|at| &goal.rounds[at]);
        if let Some(before) = before.filter(|before| before.frozen.base_commit == round.frozen.base_commit) {
            findings.extend(raised_on(before.number, Side::Old));
        }
        let since =
            files.since.as_ref().map(|since| Patch::new(format!("{id}.since"), since, &findings, colour));
        Self { id, goal, round, files, patch, since }
    }

    fn is_latest(&self) -> bool {
        self.round.number == self.goal.rounds.len()
    }

    /// Its own findings, and those of earlier rounds that it has to answer.
    fn findings(&self) -> Vec<&'a Finding> {
        let number = self.round.number;
        let concerns = |finding: &&Finding| {
            let still_open = finding.round < number && finding.state == FindingState::Open;
            finding.round == number || finding.round + 1 == number || still_open
        };
        let mut findings: Vec<_> = self.goal.findings.iter().filter(concerns).collect();
        findings.sort_by_key(|finding| finding.round != number);
        findings
    }

    /// The id of the place where a finding is best read.
    fn place_of(&self, finding: &Finding) -> String {
        let place = self.patch.place_of(finding).or_else(|| self.since.as_ref()?.place_of(finding));
        place.map_or_else(|| format!("goal.{}.round-{}", self.goal.id, finding.round), str::to_owned)
    }

    /// The verdict that counts, as the style sheet names it.
    fn outcome(&self) -> &'static str {
        self.round.verdicts.last().map_or("pending", |judged| if judged.passing { "PASS" } else { "FAIL" })
    }
}

/// A finding's state in a word.
pub fn state_of(finding: &Finding) -> &'static str {
    match finding.state {
        FindingState::Open => "open",
        FindingState::Closed => "closed",
        FindingState::Waived => "waived",
    }
}
