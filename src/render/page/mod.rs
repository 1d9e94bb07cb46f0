//! The review page: one HTML file that loads nothing else. Text from users never becomes markup.
//!
//! The page is complete without its script. Rows of code are wrapped in `<noscript>`. A browser that
//! runs scripts keeps that content as plain text, and our script turns it into elements when the
//! file is first shown. That is why a patch of thousands of files opens quickly.

mod document;
mod escape;
mod goal;
mod graph;
mod patch;
mod redact;
mod rows;
mod syntax;

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use self::{
    goal::{GoalView, TimelineRow, TimelineView},
    graph::GoalGraph,
};
use super::{
    describe_run_event,
    run::{describe_contract, describe_uat_item},
    text::{GOOD, Render, Text, human_size},
};
use crate::{
    model::{text::counted, usage::Usage},
    ops::page::{PageContent, Paged},
};

const STYLE: &str = concat!(include_str!("templates/page.css"), include_str!("templates/patch.css"));
const SCRIPT: &str = include_str!("templates/page.js");

/// Renders the review page of a run.
pub fn html(content: &PageContent) -> String {
    let rounds = content.goals.iter().flat_map(|goal| &goal.rounds);
    let patches = rounds.flat_map(|round| round.since.iter().chain([&round.patch])).flatten();
    let colour_budget = patch::colour_budget_per_patch(patches);
    let goals = content.goals.iter().map(|goal| GoalView::new(goal, colour_budget)).collect();
    let usage = content.goals.iter().map(|goal| goal.status.usage).sum();
    RunView { content, usage, graph: GoalGraph::new(&content.goals), goals }.to_string()
}

#[derive(Template)]
#[template(path = "page.html", config = "src/render/page/askama.toml")]
struct RunView<'a> {
    content: &'a PageContent,
    /// The total of the goals on the page.
    usage: Usage,
    graph: GoalGraph<'a>,
    goals: Vec<GoalView<'a>>,
}

impl RunView<'_> {
    /// Allows only our own script and style sheet, in case a user's markup ever gets past the escaper.
    fn content_security_policy(&self) -> String {
        let [script, style] = [SCRIPT, STYLE].map(|text| {
            // A checkout may have given the files CRLF line endings, but a browser hashes them with LF.
            BASE64_STANDARD.encode(Sha256::digest(text.replace("\r\n", "\n")))
        });
        format!(
            "default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; \
             base-uri 'none'; form-action 'none'"
        )
    }

    /// Returns the run's contracts and its acceptance items, each list with its heading.
    fn lists(&self) -> [(&'static str, Vec<String>); 2] {
        let state = &self.content.state;
        [
            (
                "Contracts",
                state.contracts.iter().map(|(name, state)| describe_contract(name, state)).collect(),
            ),
            ("Acceptance", state.uat.iter().map(describe_uat_item).collect()),
        ]
    }

    fn timeline(&self) -> TimelineView<'_> {
        let rows = self.content.events.iter().map(|entry| TimelineRow {
            at: entry.at,
            actor: &entry.actor,
            description: describe_run_event(&entry.event),
        });
        TimelineView { rows: rows.collect() }
    }
}

impl Render for Paged {
    fn render(&self, text: &mut Text) {
        text.put(GOOD, "Wrote").line(format!(
            " {} ({})",
            self.page_path.display(),
            human_size(self.bytes as u64)
        ));
    }
}
