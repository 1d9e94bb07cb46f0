//! The live lines of `drive` on a terminal: one for each goal that is at work, above the progress bar.

use std::{collections::HashMap, time::Duration};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::{
    drive::{Happening, Milestone},
    model::ids::GoalId,
    render::{describe_step, escape_invisible},
};

/// The goal and its step, the time in that step, and the agent's latest action.
const TEMPLATE: &str = "{prefix} {elapsed:>3.dim}  {wide_msg:.dim}";

pub struct GoalLines {
    display: MultiProgress,
    lines: HashMap<GoalId, ProgressBar>,
}

impl GoalLines {
    pub fn new(display: MultiProgress) -> Self {
        Self { display, lines: HashMap::new() }
    }

    pub fn show(&mut self, Milestone { goal_id, what }: &Milestone) {
        match (what, describe_step(what)) {
            (Happening::Left, _) => {
                if let Some(line) = self.lines.remove(goal_id) {
                    line.finish_and_clear();
                    self.display.remove(&line);
                }
            }
            (Happening::Acting(action), _) => {
                self.line(goal_id).set_message(escape_invisible(action).into_owned())
            }
            (_, Some(step)) => {
                let line = self.line(goal_id);
                line.reset_elapsed();
                line.set_message("");
                line.set_prefix(format!("{goal_id:>12} {:<18}", escape_invisible(&step)));
            }
            (_, None) => {}
        }
    }

    fn line(&mut self, goal: &GoalId) -> &ProgressBar {
        self.lines.entry(goal.clone()).or_insert_with(|| {
            let style = ProgressStyle::with_template(TEMPLATE).expect("the template is fixed");
            let line = self.display.insert_from_back(1, ProgressBar::new_spinner().with_style(style));
            line.enable_steady_tick(Duration::from_millis(500));
            line
        })
    }
}
