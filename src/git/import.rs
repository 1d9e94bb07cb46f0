//! Copies objects into the repository from an object directory that a confined command wrote.

use std::{
    fs::{self, File},
    path::Path,
};

use super::Repo;
use crate::{
    Result,
    error::IoContext,
    model::ids::ObjectId,
    os::disk::{self, SyncBatch},
};

impl Repo {
    /// Copies the loose objects in `objects` that the repository has no file for, and syncs them.
    pub fn import_loose(&self, objects: &Path) -> Result<()> {
        import_files(objects, &self.common_dir.join("objects"))
    }

    /// Does the same for the files in `lfs`, a directory like `.git/lfs`.
    pub fn import_lfs(&self, lfs: &Path) -> Result<()> {
        import_files(&lfs.join("objects"), &self.common_dir.join("lfs/objects"))
    }

    /// Takes in the objects of a pack. They are unpacked, since `git repack -ad` deletes a pack that no ref reaches yet.
    pub fn import_pack(&self, pack: &Path) -> Result<()> {
        let args: &[&str] = match disk::exists(&pack.with_extension("promisor"))? {
            // Only a pack can say that what its objects lack may be fetched.
            true => &["index-pack", "--stdin", "--promisor"],
            false => &["unpack-objects", "-q"],
        };
        self.git(args)
            .config(&["core.fsync=loose-object"])
            .reading(File::open(pack).with_path(pack)?)
            .run()
            .map(drop)
    }

    /// Refuses a commit that needs an object which the repository lacks. All that `known` reaches is there.
    pub fn require_whole(&self, commit: ObjectId, known: Option<ObjectId>) -> Result<()> {
        let known = known.map(|known| format!("^{known}\n")).unwrap_or_default();
        let git = self.git(&["rev-list", "--objects", "--quiet", "--missing=allow-promisor", "--stdin"]);
        git.input(format!("{commit}\n{known}")).run().map(drop)
    }
}

/// Copies the files that are named by their hash, and that `to` lacks. A hard link would leave them open to their writer.
fn import_files(from: &Path, to: &Path) -> Result<()> {
    let (mut drafts, mut contents, mut names) = (Vec::new(), SyncBatch::default(), SyncBatch::default());
    let mut folders = vec![(from.to_owned(), to.to_owned())];
    while let Some((from, to)) = folders.pop() {
        for source in disk::list(&from)? {
            let name = source.file_name().unwrap_or_default();
            if !name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit) {
                continue;
            }
            let (target, found) = (to.join(name), source.symlink_metadata().if_exists(&source)?);
            match found {
                Some(found) if found.is_dir() => {
                    if !disk::exists(&target)? {
                        names.make_directory(&target)?;
                        // Git has made the source as `core.sharedRepository` asks.
                        fs::set_permissions(&target, found.permissions()).with_path(&target)?;
                    }
                    folders.push((source, target));
                }
                Some(found) if found.is_file() && !disk::exists(&target)? => {
                    // `git gc` removes a file with this prefix that a killed process leaves.
                    let copy = |draft: &Path| reflink_copy::reflink_or_copy(&source, draft);
                    let made = tempfile::Builder::new().prefix("tmp_obj_").make_in(&to, copy);
                    let Some(draft) = made.if_exists(&source)? else { continue };
                    contents.add_content(draft.path().to_owned());
                    names.add_directory(to.clone());
                    drafts.push((draft.into_temp_path(), target));
                }
                _ => {}
            }
        }
    }
    if drafts.is_empty() {
        return Ok(());
    }
    contents.sync()?;
    for (draft, target) in drafts {
        draft.persist(&target).with_path(&target)?;
    }
    names.sync()
}
