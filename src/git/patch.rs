//! Writes the patch between two trees.
//!
//! The patch ignores git's settings and attributes, so that none of them can hide a line from the reviewer.

use std::{
    collections::{HashMap, HashSet},
    fmt::Write,
};

use bstr::ByteSlice;
use git2::{Delta, DiffFindOptions, DiffOptions, Patch};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;

use super::{ObjectBatch, ObjectReader, binary, oid, quarantine::BlobSource, trees::octal};
use crate::{
    Result,
    error::IoContext,
    model::{
        path::RepoPath,
        text::is_invisible,
        tree::{Change, ChangeKind, TreeEntry},
    },
};

/// How many unchanged lines a hunk shows on each side of a change.
const CONTEXT_LINES: u32 = 12;
/// A patch only names a file above this size, unless the file is text and its diff is below this size.
/// The patch still applies, because `git apply` finds the content in the repository.
const LARGE_FILE_BYTES: usize = 8 << 20;

/// How much of a binary file a patch contains.
#[derive(Clone, Copy, PartialEq)]
pub enum BinaryFiles {
    /// The file's data, so that the patch can be applied.
    Included,
    /// Only the header. This is enough for a patch that is only displayed.
    Named,
}

/// One file's part of a patch.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FilePatch {
    /// The file's path, after any rename.
    pub path: RepoPath,
    /// The file's old path, if it was renamed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<RepoPath>,
    /// The kind of change, such as an addition or a deletion.
    pub change: ChangeKind,
    /// The number of lines added.
    pub added: usize,
    /// The number of lines removed.
    pub removed: usize,
    /// Whether the patch treats the file as binary, and so shows none of its lines.
    pub binary: bool,
    /// The header and the hunks, in git's format.
    #[serde(skip)]
    pub text: Vec<u8>,
}

/// A change as a patch shows it, under one `diff --git` header.
struct PatchSection<'a> {
    renamed_from: Option<&'a RepoPath>,
    change: Change,
}

/// A file's two names as a patch spells them, such as `a/src/lib.rs` and `b/src/lib.rs`.
struct PatchNames {
    old: String,
    new: String,
}

impl PatchNames {
    /// The old and the new name for the lines after the header, where a missing side is `/dev/null`.
    fn or_dev_null(&self, change: &Change) -> [&str; 2] {
        let old = if change.old.is_some() { &self.old } else { "/dev/null" };
        let new = if change.new.is_some() { &self.new } else { "/dev/null" };
        [old, new]
    }
}

/// For the new path of each renamed file, the change that deletes its old path.
type RenameSources<'a> = HashMap<RepoPath, &'a Change>;

impl ObjectReader<'_> {
    /// Returns the patch for `changes`, split by file. `changes` must be sorted by path.
    pub fn patch(&self, changes: &[Change], binaries: BinaryFiles) -> Result<Vec<FilePatch>> {
        let entries = changes.iter().flat_map(|change| [change.old, change.new]).flatten();
        let blobs = entries.filter(|entry| entry.mode.is_blob()).map(|entry| entry.id);
        self.repo.fetch(blobs.filter(|blob| self.in_batch(*blob).is_none()))?;

        let sections = patch_sections(changes, &self.find_renames(changes)?);
        let source = self.blob_source(None)?;
        // The reader cannot be shared between threads, so look up the sizes first.
        let sizes: Vec<_> =
            sections.iter().map(|section| self.larger_size(&section.change)).collect::<Result<_>>()?;
        sections
            .par_iter()
            .zip(sizes)
            .map(|(section, size)| {
                file_patch(&source, section, binaries, size)
                    .map_err(|error| error.about(&section.change.path))
            })
            .collect()
    }

    /// Returns the size in bytes of the larger of a file's two versions.
    fn larger_size(&self, change: &Change) -> Result<usize> {
        let mut larger = 0;
        for entry in [change.old, change.new].into_iter().flatten() {
            if entry.mode.is_blob() {
                larger = larger.max(self.size_of(entry.id)?);
            }
        }
        Ok(larger)
    }

    /// Pairs added files with the deleted files that they resemble.
    fn find_renames<'a>(&self, changes: &'a [Change]) -> Result<RenameSources<'a>> {
        let mut deleted = Vec::new();
        let mut added = Vec::new();
        for change in changes {
            let path = change.path.as_bytes();
            match (change.old, change.new) {
                (Some(old), None) if old.mode.is_file() => deleted.push((path, Some(old))),
                (None, Some(new)) if new.mode.is_file() => added.push((path, Some(new))),
                _ => {}
            }
        }
        let mut renames = RenameSources::new();
        if deleted.is_empty() || added.is_empty() {
            return Ok(renames);
        }

        // Libgit2 finds renames between two trees, so build one of the deleted files and one of the added.
        let mut batch = ObjectBatch { repo: self.repo, unwritten: self.unwritten.clone() };
        let old_tree = batch.edit(None, deleted)?;
        let new_tree = batch.edit(None, added)?;
        let handle = batch.open_in_libgit2()?;
        let old_tree = handle.find_tree(oid(old_tree))?;
        let new_tree = handle.find_tree(oid(new_tree))?;
        let mut diff = handle.diff_tree_to_tree(Some(&old_tree), Some(&new_tree), None)?;
        diff.find_similar(Some(DiffFindOptions::new().renames(true).rename_limit(10_000)))?;

        for delta in diff.deltas().filter(|delta| delta.status() == Delta::Renamed) {
            if let Some(old_path) = delta.old_file().path_bytes()
                && let Some(new_path) = delta.new_file().path_bytes()
                && let Ok(position) = changes.binary_search_by_key(&old_path, |change| change.path.as_bytes())
            {
                renames.insert(RepoPath::new(new_path), &changes[position]);
            }
        }
        Ok(renames)
    }
}

/// Groups changes as git does. A rename is one section, and a change of type is a deletion and an addition.
fn patch_sections<'a>(changes: &[Change], renames: &RenameSources<'a>) -> Vec<PatchSection<'a>> {
    let old_paths: HashSet<_> = renames.values().map(|deletion| &deletion.path).collect();
    let mut sections = Vec::new();
    for change in changes.iter().filter(|change| !old_paths.contains(&change.path)) {
        let mut add = |renamed_from, change| sections.push(PatchSection { renamed_from, change });
        if let Some(&deletion) = renames.get(&change.path) {
            add(Some(&deletion.path), Change { old: deletion.old, ..change.clone() });
        } else if change.kind() == ChangeKind::Type {
            add(None, Change { new: None, ..change.clone() });
            add(None, Change { old: None, ..change.clone() });
        } else {
            add(None, change.clone());
        }
    }
    sections
}

/// Writes one section of a patch. `size` is that of the file's larger version.
fn file_patch(
    source: &BlobSource,
    section: &PatchSection,
    binaries: BinaryFiles,
    size: usize,
) -> Result<FilePatch> {
    let change = &section.change;
    let names = PatchNames {
        old: quoted("a/", section.renamed_from.unwrap_or(&change.path)),
        new: quoted("b/", &change.path),
    };
    let mut patch = FilePatch {
        path: change.path.clone(),
        renamed_from: section.renamed_from.cloned(),
        change: change.kind(),
        added: 0,
        removed: 0,
        binary: false,
        text: header(&names, section).into_bytes(),
    };
    if has_same_content(change) {
        return Ok(patch);
    }
    if size <= LARGE_FILE_BYTES {
        with_both_versions(source, change, |old, new| {
            add_body(&mut patch, &names, change, old, new, binaries)
        })?;
        return Ok(patch);
    }

    // The file is large, so the patch only names it, unless it is text with a small enough diff.
    if change.old.is_some() && change.new.is_some() {
        let mut with_diff = patch.clone();
        let is_text = with_both_versions(source, change, |old, new| {
            if binary::is_binary(old) || binary::is_binary(new) {
                return Ok(false);
            }
            add_diff(&mut with_diff, &names, change, old, new)?;
            Ok(true)
        })?;
        if is_text && with_diff.text.len() <= LARGE_FILE_BYTES {
            return Ok(with_diff);
        }
    }
    let [old_name, new_name] = names.or_dev_null(change);
    patch.binary = true;
    patch.text.extend(format!("Binary files {old_name} and {new_name} differ\n").bytes());
    Ok(patch)
}

/// Whether only the file's path or mode changed.
fn has_same_content(change: &Change) -> bool {
    change.old.map(|entry| entry.id) == change.new.map(|entry| entry.id)
}

/// Calls `read` with the file's old and new content.
fn with_both_versions<T>(
    source: &BlobSource,
    change: &Change,
    read: impl FnOnce(&[u8], &[u8]) -> Result<T>,
) -> Result<T> {
    with_content(source, change.old, |old| with_content(source, change.new, |new| read(old, new)))
}

/// Calls `read` with one version's content. As in git, a submodule is a line that names its commit, and a
/// missing file is empty.
fn with_content<T>(
    source: &BlobSource,
    version: Option<TreeEntry>,
    read: impl FnOnce(&[u8]) -> Result<T>,
) -> Result<T> {
    match version {
        Some(entry) if entry.mode.is_blob() => source.with_blob(entry.id, read)?,
        Some(submodule) => read(format!("Subproject commit {}\n", submodule.id).as_bytes()),
        None => read(b""),
    }
}

/// Adds everything after the header. For a binary file, this skips the search for a delta if none would help.
fn add_body(
    patch: &mut FilePatch,
    names: &PatchNames,
    change: &Change,
    old: &[u8],
    new: &[u8],
    binaries: BinaryFiles,
) -> Result<()> {
    let is_delta_useless =
        binaries == BinaryFiles::Named || old.is_empty() || new.is_empty() || binary::is_incompressible(new);
    if is_delta_useless && (binary::is_binary(old) || binary::is_binary(new)) {
        add_literals(patch, old, new, binaries)
    } else {
        add_diff(patch, names, change, old, new)
    }
}

/// Adds both versions of a binary file whole: the new one to apply the patch, then the old one to reverse it.
fn add_literals(patch: &mut FilePatch, old: &[u8], new: &[u8], binaries: BinaryFiles) -> Result<()> {
    patch.binary = true;
    patch.text.extend(binary::BINARY_PATCH_HEADER);
    if binaries == BinaryFiles::Included {
        for content in [new, old] {
            binary::push_literal(&mut patch.text, content).with_path(&patch.path)?;
        }
    }
    Ok(())
}

/// Adds libgit2's diff of the two versions, which is hunks for text and a binary patch otherwise.
fn add_diff(
    patch: &mut FilePatch,
    names: &PatchNames,
    change: &Change,
    old: &[u8],
    new: &[u8],
) -> Result<()> {
    let mut options = DiffOptions::new();
    options.context_lines(CONTEXT_LINES).show_binary(true).indent_heuristic(true);
    let mut diff = Patch::from_buffers(old, None, new, None, Some(&mut options))?;
    (_, patch.added, patch.removed) = diff.line_stats()?;
    let printed = diff.to_buf()?;
    let body = without_header(&printed);
    patch.binary = body.starts_with(b"GIT");
    if body.starts_with(b"@@") {
        let [old_name, new_name] = names.or_dev_null(change);
        for (marker, name) in [("---", old_name), ("+++", new_name)] {
            // Git ends a name that contains a space with a tab.
            let tab = if name.contains(' ') { "\t" } else { "" };
            patch.text.extend(format!("{marker} {name}{tab}\n").bytes());
        }
    }
    patch.text.extend_from_slice(body);
    Ok(())
}

/// Skips the header that libgit2 prints, which has neither the file's names nor its modes.
fn without_header(printed: &[u8]) -> &[u8] {
    let starts_body = |line: &[u8]| line.starts_with(b"@@ ") || line == binary::BINARY_PATCH_HEADER;
    let header_lines = printed.lines_with_terminator().take_while(|line| !starts_body(line));
    let header_length: usize = header_lines.map(<[u8]>::len).sum();
    &printed[header_length..]
}

/// Returns the `diff --git` line, and the lines after it that describe modes, a rename and the blob ids.
fn header(names: &PatchNames, section: &PatchSection) -> String {
    let change = &section.change;
    let mut lines = vec![format!("diff --git {} {}", names.old, names.new)];
    let mut unchanged_mode = None;
    match (change.old.map(|entry| entry.mode), change.new.map(|entry| entry.mode)) {
        (None, Some(mode)) => lines.push(format!("new file mode {}", octal(mode))),
        (Some(mode), None) => lines.push(format!("deleted file mode {}", octal(mode))),
        (Some(old), Some(new)) if old != new => {
            lines.push(format!("old mode {}\nnew mode {}", octal(old), octal(new)));
        }
        (mode, _) => unchanged_mode = mode,
    }
    if let Some(old_path) = section.renamed_from {
        if has_same_content(change) {
            lines.push("similarity index 100%".to_owned());
        }
        lines.push(format!("rename from {}\nrename to {}", quoted("", old_path), quoted("", &change.path)));
    }
    if !has_same_content(change) {
        let mode = unchanged_mode.map(|mode| format!(" {}", octal(mode))).unwrap_or_default();
        lines.push(format!("index {}{mode}", id_range(change)));
    }
    lines.join("\n") + "\n"
}

/// Returns `old..new` for the `index` line. The id of a missing version is all zeros.
fn id_range(change: &Change) -> String {
    let id_length = change.old.or(change.new).map_or(0, |entry| entry.id.as_bytes().len());
    let hex_id = |version: Option<TreeEntry>| match version {
        Some(entry) => entry.id.to_string(),
        None => "00".repeat(id_length),
    };
    format!("{}..{}", hex_id(change.old), hex_id(change.new))
}

/// Spells a path as git does in a patch: as a C string literal, unless it is plain, visible text.
fn quoted(prefix: &str, path: &RepoPath) -> String {
    let needs_escape = |c| c == '"' || c == '\\' || is_invisible(c);
    if let Ok(name) = path.as_bytes().to_str()
        && !name.contains(needs_escape)
        && name.trim() == name
    {
        return format!("{prefix}{name}");
    }
    let mut name = format!("\"{prefix}");
    for &byte in path.as_bytes() {
        // Writing to a `String` cannot fail.
        let _ = match byte {
            b'"' | b'\\' => write!(name, "\\{}", byte as char),
            b' '..=b'~' => write!(name, "{}", byte as char),
            _ => write!(name, "\\{byte:03o}"),
        };
    }
    name + "\""
}
