//! Collects the lines of a handoff, and the documents that follow them.

use std::path::Path;

use super::Handoff;
use crate::{
    Result,
    formats::{encoding, secret},
    model::{
        files,
        text::{is_invisible, joined},
    },
    os::disk,
    store::Package,
};

/// A message that is being written.
pub(super) struct HandoffMessage<'a> {
    request: &'a Handoff,
    pub package: &'a Package,
    /// Whether the agent is known to run inside `exec`, and so has an outbox.
    has_outbox: bool,
    lines: Vec<String>,
    /// What follows the lines.
    documents: Vec<String>,
}

impl<'a> HandoffMessage<'a> {
    pub fn new(request: &'a Handoff, package: &'a Package, has_outbox: bool) -> Self {
        Self { request, package, has_outbox, lines: Vec::new(), documents: Vec::new() }
    }

    pub fn is_inline(&self) -> bool {
        self.request.inline
    }

    pub fn is_unattended(&self) -> bool {
        self.request.unattended
    }

    pub fn into_text(self) -> String {
        joined(self.lines.iter().chain(&self.documents), "\n") + "\n"
    }

    pub fn add_line(&mut self, line: impl Into<String>) {
        self.lines.push(line.into());
    }

    /// Adds the path of the package file `name`, or its text if the message is inline.
    pub fn add_file(&mut self, title: &str, name: &str) -> Result<()> {
        if self.is_inline() {
            self.add_line(format!("{title}: below."));
            self.append_document(title, &self.read_package_file(name)?);
        } else {
            self.add_line(format!("{title}: {}", self.path_of(name)));
        }
        Ok(())
    }

    /// Ends the message by saying where the agent is to put its answer. `answer` describes that answer, and
    /// `form` is the package file that the agent fills in.
    pub fn ask_for_answer(&mut self, answer: &str, form: &str) -> Result<()> {
        if self.is_inline() {
            self.add_line(format!("Reply with your {answer}, in the form below, and with nothing else."));
            self.append_document("Form", &self.read_package_file(form)?);
            return Ok(());
        }
        let path = if self.has_outbox {
            self.package.form_in_outbox(self.request.role)
        } else {
            self.package.path(form)
        };
        self.add_line(format!("Write your {answer}, to: {}", path_on_one_line(&path)));
        self.add_line("Then reply briefly, in a line or two, with the outcome. Paste no document.");
        Ok(())
    }

    /// The full path of the package file `name`, as a message shows it.
    pub fn path_of(&self, name: &str) -> String {
        path_on_one_line(&self.package.path(name))
    }

    /// Reads a package file as text. A patch keeps its line endings, because they are part of the change.
    pub fn read_package_file(&self, name: &str) -> Result<String> {
        let bytes = disk::read_regular(&self.package.path(name))?.unwrap_or_default();
        if name.ends_with(files::PATCH) {
            return Ok(String::from_utf8_lossy(&bytes).into_owned());
        }
        Ok(encoding::decode_lossy(&bytes))
    }

    pub fn append_paragraph(&mut self, text: &str) {
        self.documents.push(format!("\n{text}"));
    }

    /// Appends a document in a code fence. Secrets are redacted, since the message goes to another host.
    pub fn append_document(&mut self, title: &str, text: &str) {
        let text = secret::redact(text);
        // The fence is longer than any row of backticks in the text, so that the text cannot close it.
        let most_backticks = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(most_backticks.max(2) + 1);
        let body = text.strip_suffix('\n').unwrap_or(&text);
        self.documents.push(format!("\n## {title}\n\n{fence}\n{body}\n{fence}"));
    }
}

/// Shows a path. If it has a newline or another invisible character, it is quoted and escaped.
pub(super) fn path_on_one_line(path: &Path) -> String {
    let plain = path.display().to_string();
    if plain.contains(is_invisible) { format!("{plain:?}") } else { plain }
}

/// Someone else's text, set apart from the instructions around it.
pub fn quoted(text: &str) -> String {
    joined(secret::redact(text).lines().map(|line| format!("    {line}")), "\n")
}
