//! A patch on the page: which files are open, which get colour, and where its findings stand.

use askama::Template;
use rayon::prelude::*;

use super::{redact::redact, rows, syntax};
use crate::{
    model::{ids::Digest, path::RepoPath, round::Finding, text::counted, tree::ChangeKind},
    ops::{FilePatch, page::Read},
    render::{
        diff::{
            hunks::{FileDiff, Line},
            words,
        },
        visible,
    },
};

/// A file with more of a patch than this starts folded.
const LARGE_FILE: usize = 40 << 10;
/// How much of one patch starts unfolded, in bytes and in files.
const UNFOLDED: (usize, usize) = (200 << 10, 60);
/// How much of one patch gets syntax colour, which is by far the slowest step.
const COLOUR_A_PATCH: usize = 400 << 10;
/// How much of one page does.
const COLOUR_A_PAGE: usize = 2 << 20;

/// How many bytes of each patch get colour. Small patches leave their share to the large ones.
pub fn colour_allowance<'a>(patches: impl Iterator<Item = &'a Vec<FilePatch>>) -> usize {
    let mut sizes: Vec<usize> = patches.map(|files| files.iter().map(|file| file.text.len()).sum()).collect();
    sizes.sort_unstable();
    let mut left = COLOUR_A_PAGE;
    for (done, size) in sizes.iter().enumerate() {
        let share = left / (sizes.len() - done);
        if *size > share {
            return share.min(COLOUR_A_PATCH);
        }
        left -= size;
    }
    COLOUR_A_PATCH
}

/// Which side of a patch a finding's line number counts in.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Old,
    New,
}

/// A finding, beside the code that it is about.
#[derive(Template)]
#[template(path = "note.html", config = "src/render/page/askama.toml")]
pub struct Note<'a> {
    id: String,
    finding: &'a Finding,
    side: Side,
}

impl Note<'_> {
    pub fn is_at(&self, line: &Line) -> bool {
        let number = if self.side == Side::Old { line.old } else { line.new };
        number.is_some() && number == self.finding.remark.line
    }
}

#[derive(Template)]
#[template(path = "patch.html", config = "src/render/page/askama.toml")]
pub struct Patch<'a> {
    pub id: String,
    files: Vec<File<'a>>,
    /// Why the patch could not be made.
    fault: Option<&'a String>,
}

struct File<'a> {
    id: String,
    patch: &'a FilePatch,
    notes: Vec<Note<'a>>,
    open: bool,
    gets_colour: bool,
    /// What the reader should know of how it is shown.
    remarks: Vec<String>,
    /// The notes whose lines the patch does not show, by their place in `notes`.
    adrift: Vec<usize>,
    /// Each hunk's header and rows.
    hunks: Vec<(String, String)>,
}

impl<'a> Patch<'a> {
    /// Lays out `read` with its `findings`, and gives colour to `allowance` bytes of it.
    pub fn new(
        id: String,
        read: &'a Read<Vec<FilePatch>>,
        findings: &[(&'a Finding, Side)],
        mut allowance: usize,
    ) -> Self {
        let patches = read.as_deref().unwrap_or_default();
        let mut files: Vec<_> =
            patches.iter().enumerate().map(|(at, patch)| File::new(format!("{id}.{at}"), patch)).collect();
        for &(finding, side) in findings {
            if let Some(file) = file_of(patches, finding, side).map(|at| &mut files[at]) {
                // A deleted file has only its old lines to speak of.
                let side = if file.patch.change == ChangeKind::Deleted { Side::Old } else { side };
                file.notes.push(Note { id: format!("{}.{}", file.id, finding.id), finding, side });
            }
        }
        let mut by_interest: Vec<_> = files.iter_mut().collect();
        by_interest.sort_by_key(|file| (file.notes.is_empty(), file.is_large()));
        let mut unfolded = UNFOLDED.0;
        for (rank, file) in by_interest.into_iter().enumerate() {
            let size = if file.patch.binary { 0 } else { file.patch.text.len() };
            file.open = !file.is_large() && rank < UNFOLDED.1 && spend(&mut unfolded, size);
            file.gets_colour = syntax::grammar_of(&file.patch.path).is_none() || spend(&mut allowance, size);
        }
        files.par_iter_mut().for_each(File::lay_out);
        Self { id, files, fault: read.as_ref().err() }
    }

    /// The id of the place where a finding stands in this patch, if it does.
    pub fn place_of(&self, finding: &Finding) -> Option<&str> {
        let mut notes = self.files.iter().flat_map(|file| &file.notes);
        notes.find(|note| note.finding.id == finding.id).map(|note| note.id.as_str())
    }

    /// The lines added, and the lines removed.
    pub fn totals(&self) -> (usize, usize) {
        let total = |count: fn(&FilePatch) -> usize| self.files.iter().map(|file| count(file.patch)).sum();
        (total(|patch| patch.added), total(|patch| patch.removed))
    }

    /// How many files it has, and how many of them are folded or plain.
    fn summary(&self) -> String {
        let count = |test: fn(&&File) -> bool| self.files.iter().filter(test).count();
        let lesser = [
            (count(|file| !file.open), "folded"),
            (count(|file| !file.gets_colour), "without syntax colour"),
        ];
        let lesser =
            lesser.iter().filter(|(files, _)| *files > 0).map(|(files, how)| format!(", {files} {how}"));
        counted(self.files.len(), "file") + &lesser.collect::<String>()
    }
}

fn spend(allowance: &mut usize, cost: usize) -> bool {
    allowance.checked_sub(cost).map(|left| *allowance = left).is_some()
}

/// The file that a finding names. Reviewers also write `./x`, the patch's `b/x`, or a bare name.
fn file_of(patches: &[FilePatch], finding: &Finding, side: Side) -> Option<usize> {
    let named = finding.remark.path.as_deref()?;
    let paths = patches
        .iter()
        .map(|patch| patch.renamed_from.as_ref().filter(|_| side == Side::Old).unwrap_or(&patch.path));
    let bare = ["./", "a/", "b/"].into_iter().find_map(|prefix| named.strip_prefix(prefix));
    let exactly = |name: &str| paths.clone().rposition(|path| path.as_bytes() == name.as_bytes());
    exactly(named).or_else(|| exactly(bare?)).or_else(|| {
        let mut namesakes = paths.clone().enumerate().filter(|(_, path)| path.name() == named.as_bytes());
        namesakes.next().filter(|_| namesakes.next().is_none()).map(|(at, _)| at)
    })
}

impl<'a> File<'a> {
    fn new(id: String, patch: &'a FilePatch) -> Self {
        let (notes, remarks, adrift, hunks) = Default::default();
        Self { id, patch, notes, open: false, gets_colour: false, remarks, adrift, hunks }
    }

    fn is_large(&self) -> bool {
        !self.patch.binary && self.patch.text.len() > LARGE_FILE
    }

    fn name(&self, path: &RepoPath) -> String {
        visible(&path.to_string()).into_owned()
    }

    /// Stands for this change, so that a file marked as viewed stays so only while it is the same.
    fn fingerprint(&self) -> String {
        Digest::of(&self.patch.text).as_str()[..16].to_owned()
    }

    fn lay_out(&mut self) {
        let mut diff = FileDiff::parse(&self.patch.text);
        self.remarks = remarks_on(&diff);
        let mut remark = |applies: bool, text: &str| self.remarks.extend(applies.then(|| text.to_owned()));
        let redacted = diff.hunks.iter_mut().map(redact).filter(|found| *found).count() > 0;
        remark(redacted, "A secret is redacted here. `work-package diff` prints the patch as it is.");
        remark(!words::mark(&mut diff), "Some changes are too large to mark word by word.");

        let grammar = syntax::grammar_of(&self.patch.path).filter(|_| self.gets_colour);
        let colours: Vec<_> = diff.hunks.iter().map(|hunk| syntax::colour(hunk, grammar?)).collect();
        let has_long_line = diff.lines().any(|line| line.text.len() > syntax::LONGEST_LINE);
        remark(!self.gets_colour, "Syntax colour is skipped: the patch is too large to colour it all.");
        remark(grammar.is_some() && has_long_line, "Syntax colour is skipped on very long lines.");
        remark(grammar.is_some() && colours.contains(&None), "Syntax colour is skipped where it failed.");

        let is_adrift = |at: &usize| !diff.lines().any(|line| self.notes[*at].is_at(line));
        self.adrift = (0..self.notes.len()).filter(is_adrift).collect();
        for (hunk, colours) in diff.hunks.iter().zip(colours) {
            let rows = rows::html(hunk, &colours.unwrap_or_default(), &self.notes);
            self.hunks.push((hunk.header.clone(), rows));
        }
    }
}

/// What a file's header says that its lines do not.
fn remarks_on(diff: &FileDiff) -> Vec<String> {
    let field = |name: &str| diff.header.iter().find_map(|line| line.strip_prefix(name));
    let kept_mode = field("index ").and_then(|rest| rest.split(' ').nth(1));
    let mut remarks = Vec::new();
    if let (Some(old), Some(new)) = (field("old mode "), field("new mode ")) {
        remarks.push(format!("Mode changed from {old} to {new}."));
    }
    match field("new file mode ").or(field("deleted file mode ")).or(kept_mode) {
        Some("100755") if kept_mode.is_none() => remarks.push("Executable.".to_owned()),
        Some("120000") => remarks.push("Symbolic link: the line is its target.".to_owned()),
        Some("160000") => remarks.push("Submodule.".to_owned()),
        _ => {}
    }
    if diff.binary {
        remarks.push("Binary file: its content is not shown. The round's patch holds it.".to_owned());
    } else if diff.hunks.is_empty() {
        let is_empty = field("index ").is_some();
        remarks.push(if is_empty { "Empty file." } else { "Its content is unchanged." }.to_owned());
    }
    remarks
}
