//! Copies objects into the repository from an object directory that a confined command wrote.

use std::{
    fs::{self, File, Metadata},
    path::{Path, PathBuf},
};

use tempfile::TempPath;

use super::Repo;
use crate::{
    Result,
    error::IoContext,
    model::ids::ObjectId,
    os::disk::{self, SyncBatch},
};

impl Repo {
    /// Copies each loose object in `objects` that the repository has no file for, and syncs the copies.
    pub fn import_loose(&self, objects: &Path) -> Result<()> {
        import_files(objects, &self.common_dir.join("objects"))
    }

    /// Like [`Self::import_loose`], for the Git LFS objects in `lfs`, a directory laid out like `.git/lfs`.
    pub fn import_lfs(&self, lfs: &Path) -> Result<()> {
        import_files(&lfs.join("objects"), &self.common_dir.join("lfs/objects"))
    }

    /// Adds the objects in a pack to the repository.
    ///
    /// They are unpacked, because `git repack -ad` would delete a pack that no ref reaches yet. A
    /// promisor pack is the exception: only a pack can record that the objects it refers to may be
    /// fetched later.
    pub fn import_pack(&self, pack: &Path) -> Result<()> {
        let is_promisor = disk::exists(&pack.with_extension("promisor"))?;
        let git = if is_promisor {
            self.git(&["index-pack", "--stdin", "--promisor"])
        } else {
            self.git(&["unpack-objects", "-q"])
        };
        let file = File::open(pack).with_path(pack)?;
        git.config(&["core.fsync=loose-object"]).input_file(file).run()?;
        Ok(())
    }

    /// Fails if `commit` needs an object that the repository lacks. The history of `known_complete`
    /// is not checked.
    pub fn require_connected(&self, commit: ObjectId, known_complete: Option<ObjectId>) -> Result<()> {
        let revisions = match known_complete {
            Some(known) => format!("{commit}\n^{known}\n"),
            None => format!("{commit}\n"),
        };
        self.git(&["rev-list", "--objects", "--quiet", "--missing=allow-promisor", "--stdin"])
            .input(revisions)
            .run()?;
        Ok(())
    }
}

/// Copies the files below `from` that are named by their hash and that `to` lacks. A hard link would
/// be quicker, but the confined command could then still change the file.
fn import_files(from: &Path, to: &Path) -> Result<()> {
    let mut import = ObjectImport::default();
    let mut pending_dirs = vec![(from.to_owned(), to.to_owned())];
    while let Some((source_dir, target_dir)) = pending_dirs.pop() {
        for source in disk::list(&source_dir)? {
            let name = source.file_name().unwrap_or_default();
            if !name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit) {
                continue;
            }
            let target = target_dir.join(name);
            let Some(metadata) = source.symlink_metadata().if_exists(&source)? else { continue };
            if metadata.is_dir() {
                import.create_directory(&target, &metadata)?;
                pending_dirs.push((source, target));
            } else if metadata.is_file() && !disk::exists(&target)? {
                import.copy_file(&source, target)?;
            }
        }
    }
    import.finish()
}

/// Objects that have been copied under temporary names. Each gets its real name only after its
/// content is synced, so that a power cut cannot leave a truncated object.
#[derive(Default)]
struct ObjectImport {
    copies: Vec<CopiedObject>,
    /// The copies' content, to sync before they are renamed.
    contents: SyncBatch,
    /// The directories that get new names, to sync after the renames.
    names: SyncBatch,
}

struct CopiedObject {
    temporary: TempPath,
    target: PathBuf,
}

impl ObjectImport {
    fn create_directory(&mut self, target: &Path, source: &Metadata) -> Result<()> {
        if !disk::exists(target)? {
            self.names.make_directory(target)?;
            // Git created the source with the permissions that `core.sharedRepository` asks for.
            fs::set_permissions(target, source.permissions()).with_path(target)?;
        }
        Ok(())
    }

    fn copy_file(&mut self, source: &Path, target: PathBuf) -> Result<()> {
        let target_dir = disk::parent(&target);
        // If we are killed, `git gc` will remove a file with this prefix.
        let copied = tempfile::Builder::new()
            .prefix("tmp_obj_")
            .make_in(target_dir, |temporary| reflink_copy::reflink_or_copy(source, temporary));
        let Some(copy) = copied.if_exists(source)? else { return Ok(()) };
        self.contents.add_content(copy.path().to_owned());
        self.names.add_directory(target_dir.to_owned());
        self.copies.push(CopiedObject { temporary: copy.into_temp_path(), target });
        Ok(())
    }

    fn finish(self) -> Result<()> {
        if self.copies.is_empty() {
            return Ok(());
        }
        self.contents.sync()?;
        for CopiedObject { temporary, target } in self.copies {
            temporary.persist(&target).with_path(&target)?;
        }
        self.names.sync()
    }
}
