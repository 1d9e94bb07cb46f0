//! Tells the user what is going on while a command runs: warnings, and on a terminal a progress bar.

use std::{
    io::{IsTerminal, Write},
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use anstyle::AnsiColor;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::{
    output::{ActionsMode, print_bytes},
    timing::PhaseTimer,
};
use crate::{
    Progress,
    render::{ci::github, escape_invisible},
};

/// The bar stays hidden for this long, so that a quick command never shows one.
const BAR_DELAY: Duration = Duration::from_secs(1);

/// The command line's implementation of [`Progress`]. It owns stderr while a command runs.
pub struct Narrator {
    actions: ActionsMode,
    /// Made on first use. It is `None` if stderr is not a terminal.
    bar: OnceLock<Option<ProgressBar>>,
    /// Holds the bar, and any live lines above it. It is hidden until the bar is due.
    display: OnceLock<MultiProgress>,
    /// Set when the command has finished, after which the bar must not appear.
    finished: Arc<Mutex<bool>>,
    phases: PhaseTimer,
}

impl Narrator {
    pub fn new(actions: ActionsMode) -> Self {
        Self {
            actions,
            bar: OnceLock::new(),
            display: OnceLock::new(),
            finished: Arc::default(),
            phases: PhaseTimer::default(),
        }
    }

    /// Ends the last phase and clears the bar. Call this before printing a result.
    pub fn finish(&self) {
        self.phases.end();
        if let Some(bar) = self.existing_bar()
            && let Ok(mut finished) = self.finished.lock()
        {
            *finished = true;
            bar.finish_and_clear();
        }
    }

    /// Prints a line on stderr, above the bar. The caller must have escaped any user's text in it.
    pub fn print_line(&self, line: &str) {
        let print = || {
            let _ = writeln!(anstream::stderr(), "{line}");
        };
        match self.existing_bar() {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    /// Prints text from any source as one line on stderr, which no terminal or runner will obey.
    pub fn print_escaped_line(&self, text: &str) {
        let line = escape_invisible(text);
        match self.actions {
            ActionsMode::Off => self.print_line(&line),
            ActionsMode::Escape | ActionsMode::Annotate => self.print_line(&github::escape_commands(&line)),
        }
    }

    /// The place for live lines, if stderr is a terminal. The bar is its last line.
    pub fn live_display(&self) -> Option<MultiProgress> {
        self.bar().and(self.display.get().cloned())
    }

    fn print_warning(&self, message: &str) {
        let yellow = AnsiColor::Yellow.on_default().bold();
        self.print_line(&format!("{yellow}warning{yellow:#}: {}", escape_invisible(message)));
    }

    fn existing_bar(&self) -> Option<&ProgressBar> {
        self.bar.get()?.as_ref()
    }

    fn bar(&self) -> Option<&ProgressBar> {
        self.bar.get_or_init(|| std::io::stderr().is_terminal().then(|| self.start_delayed_bar())).as_ref()
    }

    fn start_delayed_bar(&self) -> ProgressBar {
        let display = self
            .display
            .get_or_init(|| MultiProgress::with_draw_target(ProgressDrawTarget::hidden()))
            .clone();
        let bar = display.add(ProgressBar::no_length());
        let delayed = bar.clone();
        let finished = self.finished.clone();
        std::thread::spawn(move || {
            std::thread::sleep(BAR_DELAY);
            // The lock is held while the bar is shown, so that `finish` cannot come in between.
            if let Ok(finished) = finished.lock()
                && !*finished
            {
                display.set_draw_target(ProgressDrawTarget::stderr());
                delayed.enable_steady_tick(Duration::from_millis(100));
            }
        });
        bar
    }
}

impl Progress for Narrator {
    fn warn(&self, message: &str) {
        match self.actions {
            ActionsMode::Off => self.print_warning(message),
            ActionsMode::Escape => self.print_warning(&github::escape_commands(message)),
            ActionsMode::Annotate => {
                let _ = print_bytes(github::warning_annotation(message).as_bytes());
            }
        }
    }

    fn phase(&self, what: &str) {
        self.phases.begin(what);
        if let Some(bar) = self.bar() {
            bar.set_style(bar_style("{spinner} {elapsed} {wide_msg}"));
            bar.set_message(escape_invisible(what).into_owned());
            bar.unset_length();
        }
    }

    fn advance(&self, done: u64, total: u64) {
        if let Some(bar) = self.bar() {
            if bar.length().is_none() {
                bar.set_style(bar_style("{spinner} {elapsed} {msg} [{wide_bar}] {pos}/{len}"));
            }
            bar.set_length(total);
            bar.set_position(done);
        }
    }
}

fn bar_style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is fixed").progress_chars("=> ")
}
