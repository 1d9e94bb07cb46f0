//! Text for a terminal.

use std::{borrow::Cow, fmt::Display};

use anstyle::{AnsiColor, Style};

use crate::{Error, model::text::is_invisible};

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const GOOD: Style = AnsiColor::Green.on_default();
pub(super) const BUSY: Style = AnsiColor::Cyan.on_default();
pub(super) const WARN: Style = AnsiColor::Yellow.on_default();
pub(super) const BAD: Style = AnsiColor::Red.on_default();

/// An outcome that can be shown as text.
pub trait Render {
    /// Appends the outcome to `text`.
    fn render(&self, text: &mut Text);
}

/// Builds lines of coloured text. Everything that is added passes through [`escape_invisible`], so the
/// only escape sequences in the result are our own.
#[derive(Debug, Default)]
pub struct Text(String);

impl Text {
    /// Renders an outcome as a string, with its colours.
    pub fn of(outcome: &impl Render) -> String {
        let mut text = Self::default();
        outcome.render(&mut text);
        text.0
    }

    /// Adds to the current line.
    pub fn put(&mut self, style: Style, words: impl Display) -> &mut Self {
        self.0 += &format!("{style}{}{style:#}", escape_invisible(&words.to_string()));
        self
    }

    /// Adds to the current line, and ends it.
    pub fn line(&mut self, words: impl Display) -> &mut Self {
        self.put(PLAIN, words).0.push('\n');
        self
    }

    /// Adds an indented line with a label.
    pub fn field(&mut self, label: &str, value: impl Display) -> &mut Self {
        self.put(DIM, format!("  {label:<10}")).line(value)
    }

    /// Adds a field for each value. Only the first shows the label, and with no values nothing is added.
    pub fn fields<T: Display>(&mut self, label: &str, values: impl IntoIterator<Item = T>) -> &mut Self {
        for (index, value) in values.into_iter().enumerate() {
            self.field(if index == 0 { label } else { "" }, value);
        }
        self
    }
}

/// Replaces control characters and bidirectional overrides with escapes such as `\n`. The result is
/// always one line.
pub fn escape_invisible(text: &str) -> Cow<'_, str> {
    if !text.contains(is_invisible) {
        return text.into();
    }
    text.chars()
        .map(|c| if is_invisible(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// Renders an error: its message, its details, and what to do.
pub fn error_text(error: &Error) -> String {
    let mut text = Text::default();
    text.put(BAD.bold(), format!("error[{}]", error.code()))
        .put(BOLD, format!(": {}", error.message()))
        .line("");
    for line in error.lines() {
        text.line(format!("  {line}"));
    }
    text.put(BUSY, "hint").line(format!(": {}", error.hint()));
    text.0
}

pub(super) fn human_size(bytes: u64) -> impl Display {
    indicatif::DecimalBytes(bytes)
}
