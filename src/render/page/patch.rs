//! A patch on the page: which files start unfolded, which get colour, and where the findings go.

use askama::Template;
use rayon::prelude::*;

use super::{
    redact::redact,
    rows,
    syntax::{self, LineColours},
};
use crate::{
    model::{ids::Digest, path::RepoPath, round::Finding, text::counted, tree::ChangeKind},
    ops::{FilePatch, page::ContentOrError},
    render::{
        diff::{
            hunks::{DiffLine, FileDiff},
            words,
        },
        escape_invisible,
    },
};

/// A file whose part of the patch is larger than this starts folded.
const LARGE_FILE_BYTES: usize = 40 << 10;
/// How much of one patch starts unfolded.
const MAX_UNFOLDED_BYTES: usize = 200 << 10;
const MAX_UNFOLDED_FILES: usize = 60;
/// How much gets syntax colour. Colouring is by far the slowest step.
const MAX_COLOURED_BYTES_PER_PATCH: usize = 400 << 10;
const MAX_COLOURED_BYTES_PER_PAGE: usize = 2 << 20;

/// Returns how many bytes of each patch may get syntax colour. The page's budget is shared equally,
/// and what a small patch does not use goes to the larger ones.
pub fn colour_budget_per_patch<'a>(patches: impl Iterator<Item = &'a Vec<FilePatch>>) -> usize {
    let mut sizes: Vec<usize> = patches.map(|files| files.iter().map(|file| file.text.len()).sum()).collect();
    sizes.sort_unstable();
    let mut bytes_left = MAX_COLOURED_BYTES_PER_PAGE;
    for (index, size) in sizes.iter().enumerate() {
        let share = bytes_left / (sizes.len() - index);
        if *size > share {
            return share.min(MAX_COLOURED_BYTES_PER_PATCH);
        }
        bytes_left -= size;
    }
    MAX_COLOURED_BYTES_PER_PATCH
}

/// Which side of a patch a finding's line number refers to.
#[derive(Clone, Copy, PartialEq)]
pub enum PatchSide {
    Old,
    New,
}

/// A finding, shown below the line that it is about.
#[derive(Template)]
#[template(path = "note.html", config = "src/render/page/askama.toml")]
pub struct FindingNote<'a> {
    id: String,
    finding: &'a Finding,
    side: PatchSide,
}

impl FindingNote<'_> {
    pub fn is_at(&self, line: &DiffLine) -> bool {
        let number = if self.side == PatchSide::Old { line.old } else { line.new };
        number.is_some() && number == self.finding.remark.line
    }
}

#[derive(Template)]
#[template(path = "patch.html", config = "src/render/page/askama.toml")]
pub struct PatchView<'a> {
    pub id: String,
    files: Vec<FileView<'a>>,
    /// Why the patch could not be made.
    error: Option<&'a String>,
}

struct FileView<'a> {
    id: String,
    patch: &'a FilePatch,
    notes: Vec<FindingNote<'a>>,
    /// Whether the file starts unfolded.
    open: bool,
    /// Whether colouring the file would go over the budget.
    colour_skipped: bool,
    /// Sentences for the reader on how the file is shown, such as that a secret is redacted.
    notices: Vec<String>,
    /// The indices in `notes` of the findings whose lines are not in the patch.
    notes_outside_hunks: Vec<usize>,
    hunks: Vec<HunkView>,
}

struct HunkView {
    header: String,
    rows_html: String,
}

impl<'a> PatchView<'a> {
    /// Lays out a patch with its findings. At most `colour_budget` bytes get syntax colour.
    pub fn new(
        id: String,
        patch: &'a ContentOrError<Vec<FilePatch>>,
        findings: &[(&'a Finding, PatchSide)],
        colour_budget: usize,
    ) -> Self {
        let patches = patch.as_deref().unwrap_or_default();
        let mut files: Vec<_> = patches
            .iter()
            .enumerate()
            .map(|(index, patch)| FileView::new(format!("{id}.{index}"), patch))
            .collect();
        for &(finding, side) in findings {
            if let Some(index) = find_file(patches, finding, side) {
                files[index].add_note(finding, side);
            }
        }
        choose_unfolded_and_coloured(&mut files, colour_budget);
        files.par_iter_mut().for_each(FileView::lay_out);
        Self { id, files, error: patch.as_ref().err() }
    }

    /// Returns the HTML id of a finding's note, if this patch shows the finding.
    pub fn note_id(&self, finding: &Finding) -> Option<&str> {
        let mut notes = self.files.iter().flat_map(|file| &file.notes);
        notes.find(|note| note.finding.id == finding.id).map(|note| note.id.as_str())
    }

    fn lines_added(&self) -> usize {
        self.files.iter().map(|file| file.patch.added).sum()
    }

    fn lines_removed(&self) -> usize {
        self.files.iter().map(|file| file.patch.removed).sum()
    }

    /// Says how many files the patch has, and how many of them are folded or have no colour.
    fn summary(&self) -> String {
        let mut summary = counted(self.files.len(), "file");
        let folded = self.files.iter().filter(|file| !file.open).count();
        if folded > 0 {
            summary += &format!(", {folded} folded");
        }
        let uncoloured = self.files.iter().filter(|file| file.colour_skipped).count();
        if uncoloured > 0 {
            summary += &format!(", {uncoloured} without syntax colour");
        }
        summary
    }
}

/// Spends both budgets on the files with findings first, and on large files last.
fn choose_unfolded_and_coloured(files: &mut [FileView], mut colour_budget: usize) {
    let mut unfolded_budget = MAX_UNFOLDED_BYTES;
    let mut by_priority: Vec<_> = files.iter_mut().collect();
    by_priority.sort_by_key(|file| (file.notes.is_empty(), file.is_large()));
    for (rank, file) in by_priority.into_iter().enumerate() {
        let size = if file.patch.binary { 0 } else { file.patch.text.len() };
        file.open = !file.is_large() && rank < MAX_UNFOLDED_FILES && try_spend(&mut unfolded_budget, size);
        file.colour_skipped =
            syntax::grammar_of(&file.patch.path).is_some() && !try_spend(&mut colour_budget, size);
    }
}

/// Takes `cost` from `budget` if it fits, and returns whether it did.
fn try_spend(budget: &mut usize, cost: usize) -> bool {
    let fits = cost <= *budget;
    if fits {
        *budget -= cost;
    }
    fits
}

/// Returns the index of the file that a finding names. Besides the exact path, reviewers write `./x`,
/// the patch's `a/x` or `b/x`, or only the file name.
fn find_file(patches: &[FilePatch], finding: &Finding, side: PatchSide) -> Option<usize> {
    let named = finding.remark.path.as_deref()?;
    let paths = patches.iter().map(|patch| match (side, &patch.renamed_from) {
        (PatchSide::Old, Some(old_path)) => old_path,
        _ => &patch.path,
    });
    let find_exact = |name: &str| paths.clone().rposition(|path| path.as_bytes() == name.as_bytes());
    if let Some(index) = find_exact(named) {
        return Some(index);
    }
    let unprefixed = ["./", "a/", "b/"].into_iter().find_map(|prefix| named.strip_prefix(prefix));
    if let Some(index) = unprefixed.and_then(find_exact) {
        return Some(index);
    }
    let mut same_name = paths.enumerate().filter(|(_, path)| path.name() == named.as_bytes());
    match (same_name.next(), same_name.next()) {
        (Some((index, _)), None) => Some(index),
        _ => None,
    }
}

impl<'a> FileView<'a> {
    fn new(id: String, patch: &'a FilePatch) -> Self {
        Self {
            id,
            patch,
            notes: Vec::new(),
            open: false,
            colour_skipped: false,
            notices: Vec::new(),
            notes_outside_hunks: Vec::new(),
            hunks: Vec::new(),
        }
    }

    fn add_note(&mut self, finding: &'a Finding, side: PatchSide) {
        // A deleted file has no new side, so the finding must be about its old lines.
        let side = if self.patch.change == ChangeKind::Deleted { PatchSide::Old } else { side };
        self.notes.push(FindingNote { id: format!("{}.{}", self.id, finding.id), finding, side });
    }

    fn is_large(&self) -> bool {
        !self.patch.binary && self.patch.text.len() > LARGE_FILE_BYTES
    }

    fn display_path(&self, path: &RepoPath) -> String {
        escape_invisible(&path.to_string()).into_owned()
    }

    /// Identifies this change. The script stores it with the "viewed" mark, so that the mark is
    /// dropped when the change is different.
    fn fingerprint(&self) -> String {
        Digest::of(&self.patch.text).as_str()[..16].to_owned()
    }

    /// Parses, redacts and colours the file's patch, and fills in `hunks`, `notices` and
    /// `notes_outside_hunks`.
    fn lay_out(&mut self) {
        let mut diff = FileDiff::parse(&self.patch.text);
        self.notices = header_notices(&diff);

        let mut found_secret = false;
        for hunk in &mut diff.hunks {
            found_secret |= redact(hunk);
        }
        if found_secret {
            self.add_notice("A secret is redacted here. `work-package diff` prints the patch as it is.");
        }
        if !words::mark_changed_words(&mut diff) {
            self.add_notice("Some changes are too large to mark word by word.");
        }
        let colours = self.colour_hunks(&diff);

        for (index, note) in self.notes.iter().enumerate() {
            if !diff.lines().any(|line| note.is_at(line)) {
                self.notes_outside_hunks.push(index);
            }
        }
        for (hunk, colours) in diff.hunks.iter().zip(colours) {
            let rows_html = rows::html(hunk, &colours.unwrap_or_default(), &self.notes);
            self.hunks.push(HunkView { header: hunk.header.clone(), rows_html });
        }
    }

    /// Returns the colours of each hunk's lines, and adds a notice for any that had to be skipped.
    fn colour_hunks(&mut self, diff: &FileDiff) -> Vec<Option<Vec<LineColours>>> {
        let no_colours = || vec![None; diff.hunks.len()];
        if self.colour_skipped {
            self.add_notice("Syntax colour is skipped: the patch is too large to colour it all.");
            return no_colours();
        }
        let Some(grammar) = syntax::grammar_of(&self.patch.path) else { return no_colours() };
        let colours: Vec<_> = diff.hunks.iter().map(|hunk| syntax::colour_hunk(hunk, grammar)).collect();
        if diff.lines().any(|line| line.text.len() > syntax::MAX_LINE_BYTES) {
            self.add_notice("Syntax colour is skipped on very long lines.");
        }
        if colours.contains(&None) {
            self.add_notice("Syntax colour is skipped where it failed.");
        }
        colours
    }

    fn add_notice(&mut self, notice: &str) {
        self.notices.push(notice.to_owned());
    }
}

/// Describes what only a file's header shows, such as a change of mode.
fn header_notices(diff: &FileDiff) -> Vec<String> {
    let field = |name: &str| diff.header.iter().find_map(|line| line.strip_prefix(name));
    let unchanged_mode = field("index ").and_then(|rest| rest.split(' ').nth(1));
    let mut notices = Vec::new();
    if let (Some(old), Some(new)) = (field("old mode "), field("new mode ")) {
        notices.push(format!("Mode changed from {old} to {new}."));
    }
    match field("new file mode ").or(field("deleted file mode ")).or(unchanged_mode) {
        Some("100755") if unchanged_mode.is_none() => notices.push("Executable.".to_owned()),
        Some("120000") => notices.push("Symbolic link: the line is its target.".to_owned()),
        Some("160000") => notices.push("Submodule.".to_owned()),
        _ => {}
    }
    if diff.binary {
        notices.push("Binary file: its content is not shown. The round's patch holds it.".to_owned());
    } else if diff.hunks.is_empty() {
        let is_empty = field("index ").is_some();
        notices.push(if is_empty { "Empty file." } else { "Its content is unchanged." }.to_owned());
    }
    notices
}
