//! Has git hash working files as `git add` would, with line endings and filters applied.

use std::{collections::HashMap, fs, path::PathBuf};

use rayon::prelude::*;
use tempfile::TempDir;

use super::{Checkout, IndexFile, Repo, Stamp, failure, id, objects::loose_path, oid};
use crate::{
    Result, disk,
    error::At,
    model::{
        event::Settings,
        ids::ObjectId,
        path::RepoPath,
        tree::{Mode, Node},
    },
};

/// A working file to hash.
pub struct Candidate {
    pub path: RepoPath,
    /// What git is to believe that it tracks there. That decides the mode where the file system
    /// has none, and whether CRLF is kept.
    pub tracked: Option<Node>,
}

/// Holds new blobs outside the repository until they have passed the guard, so that a refused
/// secret is never among its objects.
pub struct Quarantine {
    directory: TempDir,
}

/// Reads blobs, from any thread.
pub struct BlobSource<'r>(git2::Odb<'r>);

impl BlobSource<'_> {
    /// Passes a blob's content to `read`.
    pub fn with_blob<T>(&self, blob: ObjectId, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        Ok(read(self.0.read(oid(blob))?.data()))
    }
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

impl Quarantine {
    pub fn new(repo: &Repo) -> Result<Self> {
        // `git gc` removes what a killed process leaves under this prefix.
        let objects = repo.common_dir.join("objects");
        let directory = TempDir::with_prefix_in("tmp_objdir-", &objects).at(&objects)?;
        let info = directory.path().join("info");
        fs::create_dir(&info).and_then(|()| fs::write(info.join("alternates"), "..\n")).at(&info)?;
        Ok(Self { directory })
    }

    /// Moves the blobs of `nodes` into the repository.
    pub fn admit(&self, repo: &Repo, nodes: impl IntoIterator<Item = Node>) -> Result<()> {
        for node in nodes.into_iter().filter(|node| node.mode.is_blob()) {
            let held = loose_path(self.directory.path(), node.id);
            if held.exists() {
                disk::rename(&held, &loose_path(&repo.common_dir.join("objects"), node.id))?;
            }
            repo.unsynced.borrow_mut().push(node.id);
        }
        Ok(())
    }
}

impl Repo {
    /// The blobs of the repository, and of `quarantine`.
    pub fn blob_source(&self, quarantine: Option<&Quarantine>) -> Result<BlobSource<'_>> {
        let Some(quarantine) = quarantine else { return Ok(BlobSource(self.raw.odb()?)) };
        let store = git2::Odb::new_ext(self.raw.object_format())?;
        for directory in [quarantine.directory.path(), &self.common_dir.join("objects")] {
            store.add_disk_alternate(
                directory.to_str().ok_or_else(|| failure("the git directory's path is not UTF-8"))?,
            )?;
        }
        Ok(BlobSource(store))
    }

    /// What git would store for each of `files`, which are sorted. A name that git refuses is left
    /// out. The blobs are written only if there is a quarantine to take them.
    pub fn hash_files(
        &self,
        checkout: &Checkout,
        settings: &Settings,
        files: &[Candidate],
        into: Option<&Quarantine>,
    ) -> Result<HashMap<RepoPath, Node>> {
        let format = self.raw.object_format();
        let sample = id(git2::Oid::hash_object_ext(git2::ObjectType::Blob, b"", format)?);
        let objects: Option<PathBuf> = into.map(|quarantine| quarantine.directory.path().to_owned());
        let pinned = [
            format!("core.fileMode={}", settings.file_mode),
            format!("core.symlinks={}", settings.symlinks),
            format!("core.autocrlf={}", settings.autocrlf),
            format!("core.eol={}", settings.eol),
        ];
        let hash = |files: &[Candidate]| -> Result<Vec<(RepoPath, Node)>> {
            let directory = tempfile::tempdir().at(std::env::temp_dir())?;
            let (path, mut index) = (directory.path().join("index"), IndexFile::new(sample));
            for (file, node) in files.iter().filter_map(|file| Some((file, file.tracked?))) {
                index.add(&[file.path.as_bytes()], node, Stamp::default());
            }
            index.write(&path)?;
            let git = checkout
                .git(&["update-index", "--add", "--replace", "-z"])
                .config(PLAIN_INDEX)
                .config(&pinned);
            // Every blob is to be a loose file, which `admit` can move and the next ref update syncs.
            let git = git.config(&[
                "core.safecrlf=false",
                "core.ignoreCase=false",
                "core.bigFileThreshold=1024g",
                "core.fsync=none",
            ]);
            let git = match &objects {
                Some(objects) => git.env("GIT_OBJECT_DIRECTORY", objects),
                None => git.arg("--info-only"),
            };
            git.arg("--stdin")
                .env("GIT_INDEX_FILE", &path)
                .paths(files.iter().map(|file| &file.path))
                .run()?;
            let node = |entry: &git2::IndexEntry| {
                Some(Node { mode: Mode::from_bits(entry.mode)?, id: id(entry.id) })
            };
            Ok(git2::Index::open_ext(&path, format)?
                .iter()
                .filter_map(|entry| Some((RepoPath::new(&entry.path), node(&entry)?)))
                .collect())
        };
        let share = files.len().div_ceil(rayon::current_num_threads()).max(64);
        let hashed: Vec<_> = files.par_chunks(share).map(hash).collect::<Result<_>>()?;
        Ok(hashed.into_iter().flatten().collect())
    }
}
