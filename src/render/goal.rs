//! The outcomes of the commands on one goal.

use anstyle::Style;

use super::text::{BAD, BOLD, BUSY, DIM, GOOD, Render, Text, WARN, size};
use crate::{
    model::{goal::Status, text::counted, verdict::Grade},
    ops::{
        check::Checked, clean::Cleaned, comment::Commented, decide::Decided, diff::Diffed,
        heartbeat::Claimed, land::Landed, rebase::Rebased, record::Recorded, review::Reviewed, scope::Scoped,
        start::Started, status::Standing, verdict::VerdictTaken, verify::Verified,
    },
};

pub(super) fn style_of(standing: impl Into<Standing>) -> Style {
    let Standing::Is(status) = standing.into() else { return BAD };
    match status {
        Status::Verified => GOOD,
        Status::InProgress | Status::Implemented => BUSY,
        Status::Blocked => WARN,
        Status::Failed => BAD,
        Status::Ready | Status::Cancelled => DIM,
    }
}

impl Text {
    fn standing(&mut self, goal: impl std::fmt::Display, status: Status) -> &mut Self {
        self.put(BOLD, goal).put(Style::new(), " is ").put(style_of(status), status)
    }
}

impl Render for Started {
    fn render(&self, text: &mut Text) {
        text.standing(format!("{}/{}", self.run_id, self.goal_id), self.status).line("");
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
            size(self.bytes as u64),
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
        text.put(if self.passed { GOOD } else { BAD }, &self.outcome).put(Style::new(), ":");
        for (axis, grade) in [("SPEC", self.spec), ("QUALITY", self.quality)] {
            text.put(if grade == Grade::Pass { GOOD } else { BAD }, format!(" {axis} {grade}"));
        }
        let left = self
            .rounds_left
            .filter(|_| !self.passed)
            .map(|left| format!(", with {} left", counted(left, "round")));
        text.line("")
            .fields("open", &self.findings)
            .standing(&self.goal_id, self.status)
            .line(left.unwrap_or_default());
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

impl Render for Recorded {
    fn render(&self, text: &mut Text) {
        text.standing(&self.goal_id, self.status).line(if self.unreviewed { ", unreviewed" } else { "" });
    }
}

impl Render for Decided {
    fn render(&self, text: &mut Text) {
        let left = self.rounds_left.map(|left| format!(", with {} left", counted(left, "round")));
        text.standing(&self.goal_id, self.status)
            .line(left.unwrap_or_default())
            .fields("open", &self.findings)
            .fields("set aside", &self.set_aside);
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
        text.standing(&self.goal_id, self.status).line(format!(", on {}", self.base_commit.short()));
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
            text.put(BOLD, &goal.goal_id)
                .line(format!(" {} released{spare}", if self.dry_run { "would be" } else { "is" }));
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
        text.put(BOLD, &self.goal_id).line(format!(
            " is with {}",
            self.worker.as_ref().map_or("its worker", |worker| worker.as_str())
        ));
    }
}

impl Render for Commented {
    fn render(&self, text: &mut Text) {
        text.line(format!(
            "The comment is on {}",
            self.goal_id.as_ref().map_or(self.run_id.as_str(), |goal| goal.as_str())
        ));
    }
}

impl Render for Diffed {
    fn render(&self, text: &mut Text) {
        let files = match self {
            Self::Files(files) => files,
            Self::Patch(patch) => {
                return String::from_utf8_lossy(patch).lines().for_each(|line| _ = text.line(line));
            }
        };
        for file in files {
            match file.binary {
                true => text.put(DIM, format!("{:>14}", "binary")),
                false => text
                    .put(GOOD, format!("{:>7}", format!("+{}", file.added)))
                    .put(BAD, format!("{:>7}", format!("-{}", file.removed))),
            };
            text.line(
                file.renamed_from
                    .as_ref()
                    .map_or(format!("  {}", file.path), |from| format!("  {from} => {}", file.path)),
            );
        }
        let (added, removed) =
            files.iter().fold((0, 0), |(added, removed), file| (added + file.added, removed + file.removed));
        text.line(format!(
            "{} changed, {} added, {removed} removed",
            counted(files.len(), "file"),
            counted(added, "line")
        ));
    }
}
