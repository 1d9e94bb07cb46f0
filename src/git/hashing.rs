//! What `git add` would store for a working file.
//!
//! Git decides wherever a line ending, a filter or the file's name could have a bearing. Most files
//! are plainly beyond all three, and those are hashed here, on all cores and with no process.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
    io::Read,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
};

use bstr::ByteSlice;
use git2::{ObjectFormat, ObjectType, Oid};
use rayon::prelude::*;
use rustix::fs::OFlags;

use super::{Checkout, IndexFile, Quarantine, Repo, StatData, binary::is_dense_file, id};
use crate::{
    Result,
    error::IoContext,
    model::{
        event::PinnedSettings,
        ids::ObjectId,
        path::RepoPath,
        tree::{Mode, TreeEntry},
    },
    os::disk,
};

/// A working file to hash.
pub struct Candidate {
    pub path: RepoPath,
    /// What git is to believe that it tracks there. That decides the mode where the file system
    /// has none, and whether CRLF is kept.
    pub tracked: Option<TreeEntry>,
}

/// Keeps a private index plain, so that libgit2 can read it.
pub(super) const PLAIN_INDEX: &[&str] = &[
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "core.untrackedCache=false",
    "core.ignoreStat=false",
    "index.sparse=false",
    "index.skipHash=false",
];

/// Whether attributes with this text might rewrite a file in more than its line endings.
pub(super) fn may_filter(attributes: &[u8]) -> bool {
    ["filter", "ident", "working-tree-encoding"].iter().any(|name| attributes.contains_str(name))
}

impl Repo {
    /// What git would store for each of `files`, which are sorted. A name that git refuses is left
    /// out. The blobs are kept only if there is a quarantine to take them. In a sparse checkout,
    /// `sparse_tree` has the attributes files that are not on disk, which git reads from its index.
    pub fn hash_files(
        &self,
        checkout: &Checkout,
        settings: &PinnedSettings,
        files: &[Candidate],
        into: Option<&Quarantine>,
        sparse_tree: Option<ObjectId>,
    ) -> Result<HashMap<RepoPath, TreeEntry>> {
        let (format, root) = (self.raw.object_format(), &checkout.dir);
        let above = |file: &Candidate| file.path.ancestors().chain([RepoPath::default()]).collect::<Vec<_>>();
        let mut filtered = BTreeSet::new();
        let mut unseen = Vec::new();
        for directory in files.iter().flat_map(above).collect::<BTreeSet<_>>() {
            let path = directory.join(super::ATTRIBUTES);
            let mut attributes = disk::read_regular(&root.join(&path))?;
            if let Some(tree) = sparse_tree.filter(|_| attributes.is_none())
                && let Some(node) = self.node_at(tree, &path)?.filter(|node| node.mode.is_file())
            {
                attributes = Some(self.blob(node.id)?);
                unseen.push((path, node));
            }
            filtered.extend(attributes.filter(|text| may_filter(text)).map(|_| directory));
        }
        let plain_settings = settings.file_mode && settings.symlinks && !settings.may_filter;
        let (mut hashed, doubtful): (HashMap<_, _>, Vec<_>) = files.par_iter().partition_map(|file| {
            let plain = plain_settings
                && !may_be_reserved(&file.path)
                && !above(file).iter().any(|directory| filtered.contains(directory));
            match plain.then(|| hash_plain(&root.join(&file.path), format, into)).flatten() {
                Some(node) => rayon::iter::Either::Left((file.path.clone(), node)),
                None => rayon::iter::Either::Right(file),
            }
        });
        let objects =
            into.filter(|_| !doubtful.is_empty()).map(|quarantine| quarantine.directory(self)).transpose()?;
        let (dense, rest): (Vec<_>, Vec<_>) =
            doubtful.into_iter().partition(|file| into.is_some() && is_dense_file(&root.join(&file.path)));
        let share = rest.len().div_ceil(rayon::current_num_threads()).max(64);
        let shares =
            dense.par_chunks(1).map(|files| (files, 0)).chain(rest.par_chunks(share).map(|files| (files, 1)));
        let by_git = shares.map(|(files, level)| {
            ask_git(
                checkout,
                settings,
                format,
                files,
                &unseen,
                objects.as_deref().map(|objects| (objects, level)),
            )
        });
        hashed.extend(by_git.collect::<Result<Vec<_>>>()?.into_iter().flatten());
        Ok(hashed)
    }
}

/// Whether a part of the path might be one of git's spellings of `.git` or `.gitmodules`.
fn may_be_reserved(path: &RepoPath) -> bool {
    let bytes = path.as_bytes();
    !bytes.is_ascii() || bytes.contains(&b'~') || bytes.to_ascii_lowercase().contains_str(".git")
}

/// Hashes a small regular file that has no CRLF to convert. Anything else is for git.
fn hash_plain(path: &Path, format: ObjectFormat, into: Option<&Quarantine>) -> Option<TreeEntry> {
    const LARGEST: u64 = 4 << 20;
    let unfollowed = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
    let file = fs::File::options().read(true).custom_flags(unfollowed).open(path).ok()?;
    let found = file.metadata().ok().filter(|found| found.is_file() && found.len() <= LARGEST)?;
    let mut bytes = Vec::with_capacity(found.len() as usize + 1);
    file.take(LARGEST + 1).read_to_end(&mut bytes).ok()?;
    if bytes.len() as u64 > LARGEST
        || bytes.contains_str("\r\n")
        || into.is_some_and(|quarantine| !quarantine.reserve(bytes.len()))
    {
        return None;
    }
    let node = TreeEntry {
        mode: Mode::from_bits(found.mode())?,
        id: id(Oid::hash_object_ext(ObjectType::Blob, &bytes, format).ok()?),
    };
    if let Some(quarantine) = into {
        quarantine.hold(node.id, bytes);
    }
    Some(node)
}

/// Has git add `files` to an index of their own. It writes their blobs only if `objects` says where, and at
/// which level of compression.
fn ask_git(
    checkout: &Checkout,
    settings: &PinnedSettings,
    format: ObjectFormat,
    files: &[&Candidate],
    unseen_attributes: &[(RepoPath, TreeEntry)],
    objects: Option<(&Path, u32)>,
) -> Result<Vec<(RepoPath, TreeEntry)>> {
    let directory = tempfile::tempdir().with_path(std::env::temp_dir())?;
    let path = directory.path().join("index");
    let mut index = IndexFile::new(id(Oid::hash_object_ext(ObjectType::Blob, b"", format)?));
    let tracked = files.iter().filter_map(|file| Some((&file.path, file.tracked?)));
    let entries: BTreeMap<_, _> =
        tracked.chain(unseen_attributes.iter().map(|(path, node)| (path, *node))).collect();
    entries.iter().for_each(|(path, node)| index.add(&[path.as_bytes()], *node, StatData::default()));
    index.write(&path)?;
    let pinned = [
        format!("core.fileMode={}", settings.file_mode),
        format!("core.symlinks={}", settings.symlinks),
        format!("core.autocrlf={}", settings.autocrlf),
        format!("core.eol={}", settings.eol),
    ];
    // Every blob is to be a loose file, which the quarantine can move and the next ref update syncs.
    let loose =
        ["core.safecrlf=false", "core.ignoreCase=false", "core.bigFileThreshold=1024g", "core.fsync=none"];
    let git = checkout
        .git(&["update-index", "--add", "--replace", "-z"])
        .config(PLAIN_INDEX)
        .config(&pinned)
        .config(&loose);
    let git = match objects {
        Some((objects, level)) => {
            git.env("GIT_OBJECT_DIRECTORY", objects).config(&[format!("core.looseCompression={level}")])
        }
        None => git.arg("--info-only"),
    };
    git.arg("--stdin").env("GIT_INDEX_FILE", &path).paths(files.iter().map(|file| &file.path)).run()?;
    let added = |entry: git2::IndexEntry| {
        Some((RepoPath::new(&entry.path), TreeEntry { mode: Mode::from_bits(entry.mode)?, id: id(entry.id) }))
    };
    Ok(git2::Index::open_ext(&path, format)?.iter().filter_map(added).collect())
}
