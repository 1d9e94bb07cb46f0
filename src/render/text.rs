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

/// An outcome that has a form for people.
pub trait Render {
    /// Adds that form to `text`.
    fn render(&self, text: &mut Text);
}

/// Lines with colour. All that is added passes through [`visible`], so the colours are our own.
#[derive(Debug, Default)]
pub struct Text(String);

impl Text {
    /// The text of an outcome.
    pub fn of(outcome: &impl Render) -> String {
        let mut text = Self::default();
        outcome.render(&mut text);
        text.0
    }

    /// Adds to the current line.
    pub fn put(&mut self, style: Style, words: impl Display) -> &mut Self {
        self.0 += &format!("{style}{}{style:#}", visible(&words.to_string()));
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

    /// Adds a field for each value, with the label on the first.
    pub fn fields<T: Display>(&mut self, label: &str, values: impl IntoIterator<Item = T>) -> &mut Self {
        for (at, value) in values.into_iter().enumerate() {
            self.field(if at == 0 { label } else { "" }, value);
        }
        self
    }
}

/// `text` on one line, with its control characters and bidirectional overrides spelled out.
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.contains(is_invisible) {
        return text.into();
    }
    text.chars()
        .map(|c| if is_invisible(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// An error with its cause, its items and the way out.
pub fn error(error: &Error) -> String {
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

pub(super) fn size(bytes: u64) -> impl Display {
    indicatif::DecimalBytes(bytes)
}
