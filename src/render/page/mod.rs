//! The review page: one HTML file that loads nothing, and in which what users wrote stays text.
//!
//! The page is complete without its script. Rows of code stand in `<noscript>`, which a browser
//! that runs scripts keeps as plain text; the script turns them into elements when their file is
//! first seen. That is why a patch of thousands of files opens promptly.

mod document;
mod goal;
mod graph;
mod inert;
mod patch;
mod redact;
mod rows;
mod syntax;

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use self::{
    goal::{GoalView, Timeline},
    graph::Graph,
};
use super::{
    describe_run_event,
    run::{contract, item},
    text::{GOOD, Render, Text, size},
};
use crate::{
    model::text::counted,
    ops::page::{Dossier, Paged},
};

const STYLE: &str = concat!(include_str!("templates/page.css"), include_str!("templates/patch.css"));
const SCRIPT: &str = include_str!("templates/page.js");

/// The page of a run.
pub fn html(dossier: &Dossier) -> String {
    let rounds = dossier.goals.iter().flat_map(|goal| &goal.rounds);
    let patches = rounds.flat_map(|round| round.since.iter().chain([&round.patch])).flatten();
    let colour = patch::colour_allowance(patches);
    let goals = dossier.goals.iter().map(|goal| GoalView::new(goal, colour)).collect();
    RunView { dossier, graph: Graph::new(&dossier.goals), goals }.to_string()
}

#[derive(Template)]
#[template(path = "page.html", config = "src/render/page/askama.toml")]
struct RunView<'a> {
    dossier: &'a Dossier,
    graph: Graph<'a>,
    goals: Vec<GoalView<'a>>,
}

impl RunView<'_> {
    /// Allows our own script and style sheet and nothing else, should any markup ever slip through.
    fn policy(&self) -> String {
        let [script, style] = [SCRIPT, STYLE].map(|text| {
            // A browser hashes the text with line feeds, whatever a checkout made of them.
            BASE64_STANDARD.encode(Sha256::digest(text.replace("\r\n", "\n")))
        });
        format!(
            "default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; \
             base-uri 'none'; form-action 'none'"
        )
    }

    /// The run's contracts and acceptance items, under their headings.
    fn lists(&self) -> [(&'static str, Vec<String>); 2] {
        let state = &self.dossier.state;
        [
            ("Contracts", state.contracts.iter().map(|(name, state)| contract(name, state)).collect()),
            ("Acceptance", state.uat.iter().map(item).collect()),
        ]
    }

    fn timeline(&self) -> Timeline<'_> {
        let events = self.dossier.events.iter();
        let moments = events.map(|entry| (entry.at, &entry.actor, describe_run_event(&entry.event)));
        Timeline { moments: moments.collect() }
    }
}

impl Render for Paged {
    fn render(&self, text: &mut Text) {
        text.put(GOOD, "Wrote").line(format!(" {} ({})", self.page_path.display(), size(self.bytes as u64)));
    }
}
