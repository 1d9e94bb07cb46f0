//! Prints `tracing` events on stderr, for `--verbose` and `WORK_PACKAGE_LOG`.

use std::{
    fmt::{self, Write},
    sync::Arc,
    time::Instant,
};

use tracing::{
    Event, Level, Metadata, Subscriber,
    field::{Field, Visit},
    level_filters::LevelFilter,
    span,
};
use tracing_subscriber::filter::Targets;

use super::{environment, narrator::Narrator};
use crate::{Progress, Result, formats::secret::redact};

const VARIABLE: &str = "WORK_PACKAGE_LOG";

/// The target of the warnings that say what a command is waiting for. They are printed even when
/// logging is off, because the command would otherwise seem to hang.
const WAIT_TARGET: &str = "work_package::wait";

/// Reads the filter in `WORK_PACKAGE_LOG`, if that is set.
pub fn filter_from_environment() -> Result<Option<Targets>> {
    environment::parse(VARIABLE).map_err(|error| {
        error.with_hint("Set it to a level such as `debug`, or to a list such as `work_package::git=debug`.")
    })
}

/// Starts printing the events that `--verbose` or `filter` selects. Times are counted from `started`.
pub fn install(narrator: Arc<Narrator>, started: Instant, verbose: bool, filter: Option<Targets>) {
    let mut filters = Vec::from_iter(filter);
    if verbose {
        filters.push(Targets::new().with_target("work_package", Level::DEBUG));
    }
    // This fails only if a program that embeds `cli::main` has its own subscriber, which then stays.
    let _ = tracing::subscriber::set_global_default(StderrLogger { narrator, started, filters });
}

/// Prints events and ignores spans. It is a subscriber of our own because `tracing_subscriber`'s
/// formatter needs a registry of spans, which every start of the hook would have to set up.
struct StderrLogger {
    narrator: Arc<Narrator>,
    started: Instant,
    /// An event is logged if any of these selects it. With logging off, there are none.
    filters: Vec<Targets>,
}

impl StderrLogger {
    fn is_selected(&self, metadata: &Metadata) -> bool {
        self.filters.iter().any(|filter| filter.would_enable(metadata.target(), metadata.level()))
    }
}

fn is_wait_warning(metadata: &Metadata) -> bool {
    metadata.target() == WAIT_TARGET && *metadata.level() <= Level::WARN
}

impl Subscriber for StderrLogger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && (self.is_selected(metadata) || is_wait_warning(metadata))
    }

    /// With logging off, this reduces each `debug!` to one comparison.
    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(if self.filters.is_empty() { LevelFilter::WARN } else { LevelFilter::TRACE })
    }

    fn event(&self, event: &Event) {
        let metadata = event.metadata();
        let mut text = EventText::default();
        event.record(&mut text);
        if self.is_selected(metadata) {
            let seconds = self.started.elapsed().as_secs_f64();
            let prefix = format!("{seconds:8.3}s {:5} {}:", metadata.level(), metadata.target());
            self.narrator.print_escaped_line(&format!("{prefix} {}", redact(&(text.message + &text.fields))));
        } else if is_wait_warning(metadata) {
            self.narrator.warn(&redact(&text.message));
        }
    }

    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}

/// Collects an event's message, and its other fields as ` name=value`.
#[derive(Default)]
struct EventText {
    message: String,
    fields: String,
}

impl Visit for EventText {
    /// The default would escape the string first, and an escaped secret may not be recognised.
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.fields, " {name}={value:?}"),
        };
    }
}
