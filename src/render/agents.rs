//! The outcomes of `init`, `handoff` and `exec`.

use super::text::{Render, Text};
use crate::{
    hosts::Host,
    model::text::counted,
    ops::{
        exec::Executed,
        handoff::Dispatch,
        init::{FileAction, Initialised},
    },
};

impl Render for Initialised {
    fn render(&self, text: &mut Text) {
        let written = self
            .files
            .iter()
            .filter(|file| matches!(file.action, FileAction::Created | FileAction::Updated))
            .count();
        if !self.files.is_empty() {
            text.line(format!("{} written", counted(written, "file")));
        }
        for file in &self.files {
            let suffix = if file.action == FileAction::Kept {
                " (edited; delete it to get the current one)"
            } else {
                ""
            };
            text.field(&file.action.to_string(), format!("{}{suffix}", file.path));
        }
        if self.files.is_empty() || !self.trusted.is_empty() {
            text.line(format!("{} approved", counted(self.trusted.len(), "command")))
                .fields("trusted", &self.trusted);
        }
        if !self.untrusted.is_empty() {
            text.line("Read these commands, then approve them with `work-package init --trust`:")
                .fields("waiting", &self.untrusted);
        }
        if written > 0 {
            text.line("Commit these files: a goal's worktree has only what is committed.");
        }
        if written > 0 && self.hosts.contains(&Host::Codex) {
            text.line("Codex runs the hook once you have trusted it under /hooks.");
        }
    }
}

impl Render for Dispatch {
    fn render(&self, text: &mut Text) {
        put_lines(text, &self.text);
    }
}

/// A built-in host's final answer. A command has printed its own output.
impl Render for Executed {
    fn render(&self, text: &mut Text) {
        put_lines(text, self.answer.as_deref().unwrap_or_default());
    }
}

fn put_lines(text: &mut Text, lines: &str) {
    for line in lines.lines() {
        text.line(line.replace('\t', "    "));
    }
}
