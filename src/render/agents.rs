//! The outcomes of the commands that serve agents.

use super::text::{Render, Text};
use crate::{model::text::counted, ops::init::Initialised};

impl Render for Initialised {
    fn render(&self, text: &mut Text) {
        text.line(format!("{} approved", counted(self.trusted.len(), "command")))
            .fields("trusted", &self.trusted);
    }
}

impl Render for crate::ops::handoff::Dispatch {
    fn render(&self, text: &mut Text) {
        for line in self.text.lines() {
            text.line(line.replace('\t', "    "));
        }
    }
}
