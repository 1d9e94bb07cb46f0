//! The outcomes of the commands on one goal.

use anstyle::Style;

use super::text::{BAD, BOLD, BUSY, DIM, GOOD, PLAIN, Render, Text, WARN, human_size};
use crate::{
    model::{goal::Status, text::counted, verdict::Grade},
    ops::{
        check::Checked, clean::Cleaned, comment::Commented, decide::Decided, diff::Diffed,
        heartbeat::Claimed, land::Landed, rebase::Rebased, record::RecordOutcome, review::Reviewed,
        scope::Scoped, start::Started, status::Standing, verdict::VerdictTaken, verify::Verified,
    },
};

pub(super) fn status_style(status: impl Into<Standing>) -> Style {
    let Standing::Is(status) = status.into() else { return BAD };
    match status {
        Status::Verified => GOOD,
        Status::InProgress | Status::Implemented => BUSY,
        Status::Blocked => WARN,
        Status::Failed => BAD,
        Status::Ready | Status::Cancelled => DIM,
    }
}

/// Returns a clause such as ", with 2 rounds left", or nothing if rounds are not limited.
fn rounds_left_clause(rounds_left: Option<usize>) -> String {
    match rounds_left {
        Some(left) => format!(", with {} left", counted(left, "round")),
        None => String::new(),
    }
}

impl Text {
    /// Adds "GOAL is STATUS" to the current line.
    fn goal_is(&mut self, goal: impl std::fmt::Display, status: Status) -> &mut Self {
        self.put(BOLD, goal).put(PLAIN, " is ").put(status_style(status), status)
    }
}

impl Render for Started {
    fn render(&self, text: &mut Text) {
        text.goal_is(format!("{}/{}", self.run_id, self.goal_id), self.status).line("");
        text.fields("worktree", self.worktree_path.iter().map(|path| path.display()));
        text.fields("base", self.base_commit.map(|commit| commit.short()));
        text.field("brief", self.brief_path.display())
            .field("report", self.report_path.display())
            .field("scope", self.paths_path.display());
    }
}

impl Render for Reviewed {
    fn render(&self, text: &mut Text) {
        text.put(BOLD, format!("Round {} of {}", self.round, self.goal_id));
        text.line(format!(
            " is frozen: {}, {} on {}",
            counted(self.changed_paths.len(), "path"),
            human_size(self.bytes as u64),
            self.base_commit.short()
        ));
        text.fields("changed", &self.changed_paths).fields("ignored", &self.ignored_paths);
        text.field("review", self.review_package_path.display());
        text.fields("interdiff", self.interdiff_path.iter().map(|path| path.display()));
        text.field("verdict", self.verdict_path.display());
    }
}

impl Render for Checked {
    fn render(&self, text: &mut Text) {
        text.put(GOOD, "In scope").line(format!(
            ": {} changed since {}",
            counted(self.changed_paths.len(), "path"),
            self.base_commit.short()
        ));
        text.fields("changed", &self.changed_paths).fields("ignored", &self.ignored_paths);
    }
}

impl Render for VerdictTaken {
    fn render(&self, text: &mut Text) {
        text.put(BOLD, format!("Round {} ", self.round));
        text.put(if self.passed { GOOD } else { BAD }, &self.outcome).put(PLAIN, ":");
        for (axis, grade) in [("SPEC", self.spec), ("QUALITY", self.quality)] {
            text.put(if grade == Grade::Pass { GOOD } else { BAD }, format!(" {axis} {grade}"));
        }
        text.line("");
        text.fields("open", &self.findings);
        let rounds_left = if self.passed { None } else { self.rounds_left };
        text.goal_is(&self.goal_id, self.status).line(rounds_left_clause(rounds_left));
    }
}

impl Render for Verified {
    fn render(&self, text: &mut Text) {
        for logged in &self.results {
            text.put(if logged.result.passed { GOOD } else { BAD }, &logged.result)
                .line(format!(" in {} ms", logged.result.duration_ms));
            text.field("log", logged.log_path.display());
        }
    }
}

impl Render for RecordOutcome {
    fn render(&self, text: &mut Text) {
        match self {
            Self::Goal(goal) => {
                text.goal_is(&goal.goal_id, goal.status).line(if goal.unreviewed {
                    ", unreviewed"
                } else {
                    ""
                });
            }
            Self::Run(run) => {
                text.line(format!("{} requeued", counted(run.requeued.len(), "goal")))
                    .fields("ready", &run.requeued);
                for skipped in &run.skipped {
                    text.field("skipped", &skipped.refusal).field("", skipped.refusal.hint());
                }
            }
        }
    }
}

impl Render for Decided {
    fn render(&self, text: &mut Text) {
        text.goal_is(&self.goal_id, self.status).line(rounds_left_clause(self.rounds_left));
        text.fields("open", &self.findings).fields("set aside", &self.set_aside);
    }
}

impl Render for Scoped {
    fn render(&self, text: &mut Text) {
        text.put(BOLD, format!("The scope of {}", self.goal_id)).line("");
        text.fields("paths", self.paths.entries())
            .field("digest", &self.scope_digest)
            .fields("amended", &self.amendments);
    }
}

impl Render for Rebased {
    fn render(&self, text: &mut Text) {
        text.goal_is(&self.goal_id, self.status).line(format!(", on {}", self.base_commit.short()));
        text.fields("conflicts", &self.conflicts).fields("saved", &self.saved_ref);
    }
}

impl Render for Landed {
    fn render(&self, text: &mut Text) {
        for goal in &self.goals {
            text.put(BOLD, &goal.goal_id);
            match goal.commit.zip(goal.target.as_ref()) {
                Some((commit, target)) if self.landed.contains(&goal.goal_id) => {
                    text.put(GOOD, " landed").line(format!(" on {target} as {}", commit.short()))
                }
                Some((commit, target)) => {
                    text.line(format!(" was already on {target}, as {}", commit.short()))
                }
                None => text.line(" has nothing to land"),
            };
        }
    }
}

impl Render for Cleaned {
    fn render(&self, text: &mut Text) {
        if self.goals.is_empty() {
            text.line("There is nothing to release");
        }
        for goal in &self.goals {
            let spare = if goal.spare { ", and its worktree kept as a spare" } else { "" };
            let verb = if self.dry_run { "would be" } else { "is" };
            text.put(BOLD, &goal.goal_id).line(format!(" {verb} released{spare}"));
            text.fields("unlanded", &goal.unlanded)
                .fields("saved", &goal.saved_ref)
                .fields("deleted", &goal.deleted);
            text.fields("rescued", &goal.rescued)
                .fields("into", goal.rescued_path.iter().map(|path| path.display()));
        }
    }
}

impl Render for Claimed {
    fn render(&self, text: &mut Text) {
        let worker = self.worker.as_ref().map_or("its worker", |worker| worker.as_str());
        text.put(BOLD, &self.goal_id).line(format!(" is with {worker}"));
    }
}

impl Render for Commented {
    fn render(&self, text: &mut Text) {
        let subject = self.goal_id.as_ref().map_or(self.run_id.as_str(), |goal| goal.as_str());
        text.line(format!("The comment is on {subject}"));
    }
}

impl Render for Diffed {
    fn render(&self, text: &mut Text) {
        let files = match self {
            Self::Files(files) => files,
            Self::Patch(patch) => {
                for line in String::from_utf8_lossy(patch).lines() {
                    text.line(line);
                }
                return;
            }
        };
        for file in files {
            if file.binary {
                text.put(DIM, format!("{:>14}", "binary"));
            } else {
                text.put(GOOD, format!("{:>7}", format!("+{}", file.added)));
                text.put(BAD, format!("{:>7}", format!("-{}", file.removed)));
            }
            match &file.renamed_from {
                Some(from) => text.line(format!("  {from} => {}", file.path)),
                None => text.line(format!("  {}", file.path)),
            };
        }
        let added: usize = files.iter().map(|file| file.added).sum();
        let removed: usize = files.iter().map(|file| file.removed).sum();
        text.line(format!(
            "{} changed, {} added, {removed} removed",
            counted(files.len(), "file"),
            counted(added, "line")
        ));
    }
}
