//! Narration on stderr: warnings, and on a terminal a progress bar for what takes over a second.

use std::{
    io::{IsTerminal, Write},
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use anstyle::AnsiColor;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::{Progress, render::visible};

const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Narrator {
    bar: OnceLock<Option<ProgressBar>>,
    finished: Arc<Mutex<bool>>,
}

impl Narrator {
    /// The bar, which stays hidden until the command has taken a second.
    fn bar(&self) -> Option<&ProgressBar> {
        let start = || {
            let (bar, finished) = (ProgressBar::hidden(), self.finished.clone());
            let shown = bar.clone();
            std::thread::spawn(move || {
                std::thread::sleep(PATIENCE);
                if let Some(_turn) = finished.lock().ok().filter(|finished| !**finished) {
                    shown.set_draw_target(ProgressDrawTarget::stderr());
                    shown.enable_steady_tick(Duration::from_millis(100));
                }
            });
            bar
        };
        self.bar.get_or_init(|| std::io::stderr().is_terminal().then(start)).as_ref()
    }

    /// Clears the bar, before a result is printed.
    pub fn finish(&self) {
        if let (Ok(mut finished), Some(Some(bar))) = (self.finished.lock(), self.bar.get()) {
            *finished = true;
            bar.finish_and_clear();
        }
    }

    /// Prints a line of our own above the bar.
    pub fn say(&self, line: &str) {
        let print = || drop(writeln!(anstream::stderr(), "{line}"));
        self.bar.get().and_then(Option::as_ref).map_or_else(print, |bar| bar.suspend(print));
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is fixed").progress_chars("=> ")
}

impl Progress for Narrator {
    fn warn(&self, message: &str) {
        let yellow = AnsiColor::Yellow.on_default().bold();
        self.say(&format!("{yellow}warning{yellow:#}: {}", visible(message)));
    }

    fn phase(&self, what: &str) {
        if let Some(bar) = self.bar() {
            bar.set_style(style("{spinner} {elapsed} {wide_msg}"));
            bar.set_message(visible(what).into_owned());
            bar.unset_length();
        }
    }

    fn advance(&self, done: u64, total: u64) {
        if let Some(bar) = self.bar() {
            if bar.length().is_none() {
                bar.set_style(style("{spinner} {elapsed} {msg} [{wide_bar}] {pos}/{len}"));
            }
            bar.set_length(total);
            bar.set_position(done);
        }
    }
}
