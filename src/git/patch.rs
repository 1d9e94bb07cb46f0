//! The patch between two trees. No setting and no attribute shapes it, so none can hide a line.

use std::{collections::HashMap, fmt::Write};

use bstr::ByteSlice;
use git2::{Delta, DiffFindOptions, DiffOptions, Patch};
use rayon::prelude::*;
use serde::Serialize;

use super::{ObjectBatch, ObjectReader, binary, oid, quarantine::BlobSource, trees::octal};
use crate::{
    Result,
    error::IoContext,
    model::{
        path::RepoPath,
        text::is_invisible,
        tree::{Change, ChangeKind, Mode, TreeEntry},
    },
};

const CONTEXT_LINES: u32 = 12;
/// A file past this size is only named, unless it is text with a change that someone could read. The
/// repository has its content, and `git apply` takes it from there.
const LARGE: usize = 8 << 20;

/// What a patch has of a binary file.
#[derive(Clone, Copy, PartialEq)]
pub enum Binaries {
    /// Its data, so that the patch applies.
    Included,
    /// Only its header, for a reader who is shown no more.
    Named,
}

/// One file's part of a patch.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FilePatch {
    /// The file.
    pub path: RepoPath,
    /// Its path before, if it was renamed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<RepoPath>,
    /// How it changed.
    pub change: ChangeKind,
    /// The lines added.
    pub added: usize,
    /// The lines removed.
    pub removed: usize,
    /// Whether it is held as binary data.
    pub binary: bool,
    /// Its text in the patch, in git's format.
    #[serde(skip)]
    pub text: Vec<u8>,
}

impl ObjectReader<'_> {
    /// The patch that makes `changes`, a file at a time.
    pub fn patch(&self, changes: &[Change], binaries: Binaries) -> Result<Vec<FilePatch>> {
        let nodes = changes.iter().flat_map(|change| [change.old, change.new]).flatten();
        let blobs = nodes.filter(|node| node.mode.is_blob()).map(|node| node.id);
        self.repo.fetch(blobs.filter(|blob| self.in_batch(*blob).is_none()))?;
        let renames = self.renames(changes)?;
        let moved: std::collections::HashSet<_> = renames.values().map(|source| &source.path).collect();
        let mut parts = Vec::new();
        for change in changes.iter().filter(|change| !moved.contains(&change.path)) {
            match renames.get(&change.path) {
                Some(source) => {
                    parts.push((Some(&source.path), Change { old: source.old, ..change.clone() }))
                }
                // Git writes a change of type as a deletion and an addition.
                None if change.kind() == ChangeKind::Type => {
                    parts.push((None, Change { new: None, ..change.clone() }));
                    parts.push((None, Change { old: None, ..change.clone() }));
                }
                None => parts.push((None, change.clone())),
            }
        }
        let store = self.blob_source(None)?;
        let size = |side: Option<TreeEntry>| {
            side.filter(|node| node.mode.is_blob()).map_or(Ok(0), |node| self.size_of(node.id))
        };
        let is_large = |(_, change): &(_, Change)| Ok(size(change.old)?.max(size(change.new)?) > LARGE);
        let large: Vec<bool> = parts.iter().map(is_large).collect::<Result<_>>()?;
        let parts = parts.par_iter().zip(large);
        parts
            .map(|((source, change), is_large)| {
                file_patch(&store, *source, change, binaries, is_large)
                    .map_err(|error| error.about(&change.path))
            })
            .collect()
    }

    /// For each added file that is a renamed one, the deletion that it pairs with.
    fn renames<'a>(&self, changes: &'a [Change]) -> Result<HashMap<RepoPath, &'a Change>> {
        let files = |only: fn(&Change) -> Option<Option<TreeEntry>>| -> Vec<_> {
            let sides = changes.iter().filter_map(|change| Some((change.path.as_bytes(), only(change)?)));
            sides.filter(|(_, node)| node.is_some_and(|node| node.mode.is_file())).collect()
        };
        let (deleted, added) =
            (files(|c| c.new.is_none().then_some(c.old)), files(|c| c.old.is_none().then_some(c.new)));
        if deleted.is_empty() || added.is_empty() {
            return Ok(HashMap::new());
        }
        let mut batch = ObjectBatch { repo: self.repo, unwritten: self.unwritten.clone() };
        let (old, new) = (batch.edit(None, deleted)?, batch.edit(None, added)?);
        let handle = batch.open_in_libgit2()?;
        let (old, new) = (handle.find_tree(oid(old))?, handle.find_tree(oid(new))?);
        let mut diff = handle.diff_tree_to_tree(Some(&old), Some(&new), None)?;
        diff.find_similar(Some(DiffFindOptions::new().renames(true).rename_limit(10_000)))?;
        let pair = |delta: git2::DiffDelta| {
            let source = changes
                .binary_search_by_key(&delta.old_file().path_bytes()?, |change| change.path.as_bytes());
            Some((RepoPath::new(delta.new_file().path_bytes()?), &changes[source.ok()?]))
        };
        Ok(diff.deltas().filter(|delta| delta.status() == Delta::Renamed).filter_map(pair).collect())
    }
}

fn file_patch(
    store: &BlobSource,
    source: Option<&RepoPath>,
    change: &Change,
    binaries: Binaries,
    is_large: bool,
) -> Result<FilePatch> {
    let Change { path, old, new } = change;
    let names = [quoted("a/", source.unwrap_or(path)), quoted("b/", path)];
    let mut patch = FilePatch {
        path: path.clone(),
        renamed_from: source.cloned(),
        change: change.kind(),
        added: 0,
        removed: 0,
        binary: false,
        text: header(&names, source, change).into_bytes(),
    };
    if old.map(|node| node.id) == new.map(|node| node.id) {
        return Ok(patch);
    }
    let mut named = FilePatch { binary: true, ..patch.clone() };
    let [before, after] =
        [(old, &names[0]), (new, &names[1])].map(|(side, name)| side.map_or("/dev/null", |_| name));
    named.text.extend(format!("Binary files {before} and {after} differ\n").bytes());
    if is_large && (old.is_none() || new.is_none()) {
        return Ok(named);
    }
    let mut is_named = false;
    with_content(store, *old, |before| {
        with_content(store, *new, |after| {
            is_named = is_large && [before, after].into_iter().any(binary::is_binary);
            if is_named {
                return Ok(());
            }
            let has_no_delta = binaries == Binaries::Named
                || before.is_empty()
                || after.is_empty()
                || binary::is_incompressible(after);
            match has_no_delta && [before, after].into_iter().any(binary::is_binary) {
                true => add_literals(&mut patch, [after, before], binaries),
                false => add_body(&mut patch, &names, change, before, after),
            }
        })
    })?;
    Ok(if is_named || (is_large && patch.text.len() > LARGE) { named } else { patch })
}

/// Passes `take` what the patch shows of one side.
fn with_content(
    store: &BlobSource,
    side: Option<TreeEntry>,
    take: impl FnOnce(&[u8]) -> Result<()>,
) -> Result<()> {
    match side {
        Some(node) if node.mode.is_blob() => store.with_blob(node.id, take)?,
        Some(pointer) => take(format!("Subproject commit {}\n", pointer.id).as_bytes()),
        None => take(b""),
    }
}

/// Adds a binary file whole: the side that applying the patch gives, and then the side that reversing it gives.
fn add_literals(patch: &mut FilePatch, sides: [&[u8]; 2], binaries: Binaries) -> Result<()> {
    patch.binary = true;
    patch.text.extend(binary::BINARY_PATCH_HEADER);
    let mut held = sides.into_iter().filter(|_| binaries == Binaries::Included);
    held.try_for_each(|side| binary::push_literal(&mut patch.text, side)).with_path(&patch.path)
}

fn add_body(
    patch: &mut FilePatch,
    names: &[String; 2],
    Change { old, new, .. }: &Change,
    before: &[u8],
    after: &[u8],
) -> Result<()> {
    let mut options = DiffOptions::new();
    options.context_lines(CONTEXT_LINES).show_binary(true).indent_heuristic(true);
    let mut made = Patch::from_buffers(before, None, after, None, Some(&mut options))?;
    (_, patch.added, patch.removed) = made.line_stats()?;
    let printed = made.to_buf()?;
    let starts_body = |line: &[u8]| line.starts_with(b"@@ ") || line == binary::BINARY_PATCH_HEADER;
    let body = &printed
        [printed.lines_with_terminator().take_while(|line| !starts_body(line)).map(<[u8]>::len).sum()..];
    patch.binary = body.starts_with(b"GIT");
    if body.starts_with(b"@@") {
        for (marks, name, side) in [("---", &names[0], old), ("+++", &names[1], new)] {
            let name = if side.is_some() { name } else { "/dev/null" };
            let tab = if name.contains(' ') { "\t" } else { "" };
            patch.text.extend(format!("{marks} {name}{tab}\n").bytes());
        }
    }
    patch.text.extend_from_slice(body);
    Ok(())
}

fn header(names: &[String; 2], source: Option<&RepoPath>, Change { path, old, new }: &Change) -> String {
    let mut lines = vec![format!("diff --git {} {}", names[0], names[1])];
    let mut same_mode: Option<Mode> = None;
    match (old.map(|node| node.mode), new.map(|node| node.mode)) {
        (None, Some(mode)) => lines.push(format!("new file mode {}", octal(mode))),
        (Some(mode), None) => lines.push(format!("deleted file mode {}", octal(mode))),
        (Some(before), Some(after)) if before != after => {
            lines.push(format!("old mode {}\nnew mode {}", octal(before), octal(after)))
        }
        (mode, _) => same_mode = mode,
    }
    let [before, after] = [old, new].map(|side| side.map(|node| node.id.to_string()));
    if let Some(source) = source {
        lines.extend((before == after).then(|| "similarity index 100%".to_owned()));
        lines.push(format!("rename from {}\nrename to {}", quoted("", source), quoted("", path)));
    }
    if before != after {
        let none = "0".repeat(before.as_ref().or(after.as_ref()).map_or(0, String::len));
        let mode = same_mode.map(|mode| format!(" {}", octal(mode))).unwrap_or_default();
        lines.push(format!(
            "index {}..{}{mode}",
            before.as_ref().unwrap_or(&none),
            after.as_ref().unwrap_or(&none)
        ));
    }
    lines.join("\n") + "\n"
}

/// A name as git's patches spell it: in C's quotes if it holds anything but visible text.
fn quoted(prefix: &str, path: &RepoPath) -> String {
    let plain =
        |name: &&str| !name.contains(|c| c == '"' || c == '\\' || is_invisible(c)) && name.trim() == *name;
    if let Some(name) = path.as_bytes().to_str().ok().filter(plain) {
        return format!("{prefix}{name}");
    }
    let mut name = format!("\"{prefix}");
    for &byte in path.as_bytes() {
        let _ = match byte {
            b'"' | b'\\' => write!(name, "\\{}", byte as char),
            b' '..=b'~' => write!(name, "{}", byte as char),
            _ => write!(name, "\\{byte:03o}"),
        };
    }
    name + "\""
}
