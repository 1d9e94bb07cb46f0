//! Asks git about a checkout's index and working files.

use std::{collections::BTreeSet, fs};

use bstr::ByteSlice;

use crate::{
    Result,
    error::IoContext,
    git::{Checkout, failure, index},
    model::{
        ids::ObjectId,
        path::RepoPath,
        tree::{Change, Mode, TreeEntry},
    },
};

/// How an index differs from a tree.
#[derive(Debug, Default)]
pub struct IndexDiff {
    /// The staged changes, sorted by path.
    pub changes: Vec<Change>,
    /// The paths that are in conflict.
    pub unmerged: Vec<RepoPath>,
}

impl Checkout {
    /// Compares the index with `tree`. Git skips each directory that its cache tree shows to be the same.
    pub fn diff_index(&self, tree: ObjectId) -> Result<IndexDiff> {
        if index::is_known_to_match(&self.git_dir.join("index"), tree) {
            return Ok(IndexDiff::default());
        }
        let args = [
            "diff-index",
            "--cached",
            "--raw",
            "-z",
            "--no-renames",
            "--no-abbrev",
            "--ignore-submodules=none",
        ];
        let listing = self
            .git(&args)
            .arg(tree.to_string())
            .arg("--")
            .config(&["index.threads=1", "core.preloadIndex=false"])
            .run()?;
        parse_raw_diff(&listing)
    }

    /// The files that `git status` reports as changed or untracked. A worker can influence the
    /// answer, so it is only a hint and the guard does not use it.
    pub fn dirty_paths(&self) -> Result<Vec<RepoPath>> {
        let status =
            self.git(&["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"]).run()?;
        // Each record is two status letters, a space and the path.
        Ok(status.split_str("\0").filter_map(|record| record.get(3..)).map(RepoPath::new).collect())
    }

    /// Those of `values` that occur in some tracked file. If git fails, the set is empty.
    pub fn found_in_tracked_files(&self, values: &[&str]) -> BTreeSet<String> {
        let git = self.git(&["grep", "--no-color", "--no-line-number", "--no-column", "-hoIF", "-f", "-"]);
        let matches = git.input(values.join("\n")).run().unwrap_or_default();
        matches.lines().map(|line| line.to_str_lossy().into_owned()).collect()
    }

    /// Those of `paths` that Git LFS stores.
    pub fn stored_by_lfs(&self, paths: &[RepoPath]) -> Result<Vec<RepoPath>> {
        let listing = self.git(&["check-attr", "-z", "--stdin", "filter"]).input_paths(paths).run()?;
        let fields: Vec<_> = listing.split_str("\0").collect();
        let (records, _) = fields.as_chunks();
        let mut lfs_paths = Vec::new();
        for &[path, _attribute, value] in records {
            if value == b"lfs" {
                lfs_paths.push(RepoPath::new(path));
            }
        }
        Ok(lfs_paths)
    }

    /// The untracked files that match `patterns`, which are in gitignore syntax.
    pub fn untracked_matching(&self, patterns: &str) -> Result<Vec<RepoPath>> {
        let patterns_file = tempfile::NamedTempFile::new().with_path(std::env::temp_dir())?;
        fs::write(&patterns_file, patterns).with_path(std::env::temp_dir())?;
        let listing = self
            .git(&["ls-files", "-z", "--others", "--ignored", "--exclude-from"])
            .arg(patterns_file.path())
            .run()?;
        // Git lists a nested repository as a directory, with a trailing slash.
        let files = listing.split_str("\0").filter(|path| !path.is_empty() && !path.ends_with(b"/"));
        Ok(files.map(RepoPath::new).collect())
    }
}

/// Parses the output of `git diff-index --raw -z`. Each record is
/// `:OLD_MODE NEW_MODE OLD_ID NEW_ID STATUS` and then the path, each ended by a NUL byte.
fn parse_raw_diff(listing: &[u8]) -> Result<IndexDiff> {
    let mut diff = IndexDiff::default();
    let mut fields = listing.split_str("\0");
    while let Some(header) = fields.next()
        && let Some(path) = fields.next()
    {
        let path = RepoPath::new(path);
        let header_text = header.to_str_lossy();
        let words: Vec<_> = header_text.trim_start_matches(':').split(' ').collect();
        match words[..] {
            [.., "U"] => diff.unmerged.push(path),
            [old_mode, new_mode, old_id, new_id, _status] => {
                let old = parse_entry(old_mode, old_id);
                let new = parse_entry(new_mode, new_id);
                diff.changes.push(Change { path, old, new });
            }
            _ => return Err(failure(format!("git diff-index printed {:?}", header.as_bstr()))),
        }
    }
    diff.changes.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(diff)
}

/// Parses one side of a raw diff. A side on which the file does not exist has the mode `000000`,
/// and yields `None`.
fn parse_entry(octal_mode: &str, id: &str) -> Option<TreeEntry> {
    let mode = Mode::from_bits(u32::from_str_radix(octal_mode, 8).ok()?)?;
    Some(TreeEntry { mode, id: id.parse().ok()? })
}
