//! Finds every way in which a workspace differs from its base.

use std::collections::{BTreeMap, HashSet};

use rayon::prelude::*;

use super::{
    Workspace,
    ignore::{GITIGNORE, Sparseness, text_in},
    stat_cache::{Seen, StatCache},
    untracked::Kind,
    walk::{Suspect, Trust, Walk, mode_at, stamp_at},
};
use crate::{
    Code, Error, Result,
    git::{ATTRIBUTES, Candidate, Checkout, GitConfig, Head, Quarantine, StatData},
    model::{
        guard::{Baseline, BaselineEntry, Observation},
        ids::ObjectId,
        path::RepoPath,
        scope::Scope,
        tree::{Change, ChangeKind, Mode, TreeEntry, change_at, is_submodule},
    },
    os::{platform, process::join_thread},
};

/// Which changed files a scan keeps the content of.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    /// None, and it writes nothing at all.
    Nothing,
    /// None, but it updates the record.
    Stamps,
    InScope,
    All,
}

/// What to scan against.
#[derive(Clone, Copy)]
pub struct ScanRequest<'a> {
    /// The base's tree.
    pub base: ObjectId,
    pub scope: &'a Scope,
    pub keep: Keep,
    /// Whether to trust no record.
    pub rehash: bool,
    pub limit: Option<SizeLimit<'a>>,
}

/// The size past which a changed file is not even read.
#[derive(Clone, Copy)]
pub struct SizeLimit<'a> {
    pub bytes: u64,
    /// The paths that were there before the worker, and are read whatever their size.
    pub except: &'a Baseline,
    /// The tree of the latest round. What it holds was let in, perhaps under a higher limit.
    pub frozen: Option<ObjectId>,
}

/// What a scan found.
#[derive(Default)]
pub struct Scan {
    pub seen: Observation,
    pub head: Head,
    /// The paths that the index has in conflict.
    pub unmerged: Vec<RepoPath>,
    /// The submodules that are checked out.
    pub submodules: Vec<(RepoPath, Checkout)>,
    is_sparse: bool,
    /// The contents that were kept.
    pub quarantine: Option<Quarantine>,
    /// What is untracked and no part of `seen.working`.
    pub untracked: Vec<(RepoPath, Kind)>,
    /// All that tracked directories hold besides.
    pub extras: Vec<(RepoPath, Option<Mode>)>,
}

impl Scan {
    pub fn staged_at(&self, path: &RepoPath) -> Option<TreeEntry> {
        change_at(&self.seen.staged, path)?.new
    }
}

/// The files for git to hash: what the base has, and the stamp to record if they match it.
type Doubts = BTreeMap<RepoPath, (Option<TreeEntry>, Option<StatData>)>;

/// Below this many bytes of hashing saved, the record is not worth writing again.
const WORTH_RECORDING: u64 = 1 << 20;

impl Workspace<'_> {
    pub fn scan(&self, look: ScanRequest) -> Result<Scan> {
        for _ in 0..4 {
            match self.scan_once(look) {
                Err(error) if error.code() == Code::WorktreeBusy => {}
                other => return other,
            }
        }
        self.scan_once(look)
    }

    fn scan_once(&self, look: ScanRequest) -> Result<Scan> {
        let (root, clock) = (&self.checkout.dir, platform::file_clock());
        let (checkout, common_dir) = (&self.checkout, &self.repo.common_dir);
        let (walked, asked) = std::thread::scope(|threads| {
            let asking = threads.spawn(|| {
                Result::<_>::Ok((checkout.index_against(look.base)?, GitConfig::read(checkout, common_dir)?))
            });
            let mut record = if look.rehash {
                StatCache::empty(&self.settings)
            } else {
                StatCache::load(&self.record, &self.settings)
            };
            let walk =
                record.retarget(self.repo, look.base).and_then(|()| Walk::of(root, &record, Trust::Recorded));
            (walk.map(|walk| (record, walk)), join_thread(asking))
        });
        let ((mut record, mut walk), (index, config)) = (walked?, asked?);
        let current = config.settings()?;
        self.follow_conversions(look.base, &index.changes, &record, &mut walk)?;

        let mut scan = Scan {
            head: checkout.head()?,
            unmerged: index.unmerged,
            extras: std::mem::take(&mut walk.extras),
            ..Scan::default()
        };
        let head_tree = scan
            .head
            .commit
            .map_or_else(|| self.repo.edit(None, Vec::new()), |commit| self.repo.tree_of(commit))?;
        (scan.seen.staged, scan.seen.committed) = (index.changes, self.repo.diff(look.base, head_tree)?);
        let sparse = Sparseness::of(&config)?;
        scan.is_sparse = sparse.is_sparse();
        scan.untracked = self.sort_untracked(look.base, &scan.extras, &current.excludes, &sparse)?;
        scan.quarantine = matches!(look.keep, Keep::InScope | Keep::All).then(Quarantine::default);

        // Of a file that a sparse checkout leaves out, the index has the only version.
        for change in scan.seen.staged.iter().filter(|change| sparse.leaves_out(&change.path)) {
            scan.seen.working.extend(stamp_at(root, &change.path)?.is_none().then(|| change.clone()));
        }
        let deleted = walk.missing.drain(..).filter(|(path, _)| !sparse.leaves_out(path));
        scan.seen.working.extend(deleted.map(|(path, old)| Change { path, old: Some(old), new: None }));
        for (path, node) in walk.submodules.drain(..) {
            self.scan_submodule(path, Some(node), &mut scan)?;
        }
        let (mut unchanged, mut doubts) = self.compare_bytes(std::mem::take(&mut walk.suspects));
        self.doubt_untracked(look, &mut scan, &mut doubts)?;

        // New attributes can change what git stores for a file that nobody touched.
        let attributes = doubts.extract_if(.., |path, _| path.name() == ATTRIBUTES).collect();
        let mut converted = self.hash(attributes, look, &mut scan)?;
        let paths = scan
            .seen
            .working
            .iter()
            .map(|change| &change.path)
            .chain(scan.untracked.iter().map(|(path, _)| path));
        let governed: Vec<_> = paths.filter(|path| path.name() == ATTRIBUTES).map(RepoPath::parent).collect();
        for directory in &governed {
            if self.repo.node_at(look.base, directory)?.is_some_and(|node| node.mode == Mode::Tree) {
                let mut files = Vec::new();
                record.files_below(directory, &mut files);
                for (path, node) in
                    files.into_iter().filter(|(path, node)| node.mode.is_file() && path.name() != ATTRIBUTES)
                {
                    if mode_at(root, &path)?.is_some_and(Mode::is_file) {
                        doubts.entry(path).or_insert((Some(node), None));
                    }
                }
            }
        }
        if let Some(limit) = look.limit {
            for path in self.past_limit(limit, &doubts, &scan.seen.working)? {
                doubts.remove(&path);
                scan.seen.foreign.insert(path, ChangeKind::TooLarge);
            }
        }
        converted.extend(self.hash(doubts, look, &mut scan)?);
        if current.attributes == self.settings.attributes {
            unchanged.extend(
                converted
                    .into_iter()
                    .filter(|(path, _)| !governed.iter().any(|directory| path.is_within(directory))),
            );
        } else {
            scan.seen.disguised = converted.into_iter().map(|(path, _)| path).collect();
        }
        scan.seen.working.sort_by(|a, b| (&a.path, a.new.is_none()).cmp(&(&b.path, b.new.is_none())));
        scan.seen.working.dedup_by(|later, first| {
            // A file that became a submodule was seen to go, and the submodule to come.
            (later.path == first.path).then(|| first.old = later.old).is_some()
        });

        let listings = walk.listings(clock, false);
        let saving =
            unchanged.iter().map(|(_, stamp)| stamp.size + 4096).sum::<u64>() + 4096 * listings.len() as u64;
        if look.keep != Keep::Nothing && !look.rehash && saving >= WORTH_RECORDING {
            let stamps: Vec<_> = unchanged
                .into_iter()
                .map(|(path, stamp)| (path, Seen::settled(stamp, clock, false)))
                .collect();
            record.learn(&stamps, &listings);
            record.save(&self.record)?;
        }
        Ok(scan)
    }

    /// The files among `doubts` that bring new content past the limit. `changes` has the deletions.
    fn past_limit(&self, limit: SizeLimit, doubts: &Doubts, changes: &[Change]) -> Result<Vec<RepoPath>> {
        let mut large = Vec::new();
        for (path, (old, stamp)) in doubts.iter().filter(|(path, _)| !limit.except.contains_key(path)) {
            // A tracked file with no stamp is in doubt only because its attributes have changed.
            let stamp = if old.is_some() { *stamp } else { stamp_at(&self.checkout.dir, path)? };
            let Some(StatData { size, .. }) = stamp.filter(|stamp| stamp.size > limit.bytes) else {
                continue;
            };
            // By its size, it may be a file that was renamed, or one that is frozen already.
            let frozen = limit.frozen.map(|tree| self.repo.node_at(tree, path)).transpose()?.flatten();
            let deleted =
                changes.iter().filter(|change| change.new.is_none()).filter_map(|change| change.old);
            let mut is_known = false;
            for node in deleted.chain(frozen).filter(|node| node.mode.is_file()) {
                is_known |= self.repo.size_of(node.id)? as u64 == size;
            }
            if !is_known {
                large.push(path.clone());
            }
        }
        if !large.is_empty() {
            let exempt = self.checkout.stored_by_lfs(&large)?;
            large.retain(|path| !exempt.contains(path));
        }
        Ok(large)
    }

    /// Parts the suspects whose bytes are their blob's from those that git must look at.
    fn compare_bytes(&self, suspects: Vec<Suspect>) -> (Vec<(RepoPath, StatData)>, Doubts) {
        let (hash, root, file_mode) = (self.repo.raw_hasher(), &self.checkout.dir, self.settings.file_mode);
        suspects.into_par_iter().partition_map(|Suspect { path, node, stamp, resized }| {
            let same_kind =
                |mode: &Mode| *mode == node.mode || (!file_mode && mode.is_file() && node.mode.is_file());
            match Mode::from_bits(stamp.mode).filter(|mode| !resized && same_kind(mode)) {
                Some(mode) if hash(&root.join(&path), mode) == Some(node.id) => {
                    rayon::iter::Either::Left((path, stamp))
                }
                _ => rayon::iter::Either::Right((path, (Some(node), Some(stamp)))),
            }
        })
    }

    /// Adds the new files that are part of the change, and notes what else is untracked.
    fn doubt_untracked(&self, look: ScanRequest, scan: &mut Scan, doubts: &mut Doubts) -> Result<()> {
        let kind_of = |path: &RepoPath| {
            let found = |path: RepoPath| scan.untracked.binary_search_by_key(&&path, |(path, _)| path).ok();
            path.ancestors().chain([path.clone()]).find_map(found).map(|at| scan.untracked[at].1)
        };
        // Ignored files count if the worker has added them, or the scope names them.
        let added = scan
            .seen
            .staged
            .iter()
            .filter(|change| change.old.is_none())
            .map(|change| &change.path)
            .chain(&scan.unmerged);
        let added = added.filter(|path| kind_of(path).is_some_and(|kind| kind >= Kind::HiddenFile)).cloned();
        let named = look.scope.named().filter(|path| {
            kind_of(path).is_some_and(|kind| kind >= Kind::IgnoredFile) && look.scope.contains(path)
        });
        // Where files have no executable bit, the index is the only place to change it.
        let chmods = scan
            .seen
            .staged
            .iter()
            .filter(|change| !self.settings.file_mode && change.kind() == ChangeKind::Mode);
        for (path, old) in added
            .chain(named)
            .map(|path| (path, None))
            .chain(chmods.map(|change| (change.path.clone(), change.old)))
        {
            if mode_at(&self.checkout.dir, &path)?.is_some_and(Mode::is_blob) {
                doubts.insert(path, (old, None));
            }
        }
        // An ignored directory that the scope names, or points into, is likely to hold work.
        let entries = look.scope.named().filter(|entry| !doubts.contains_key(entry));
        let aimed_at: HashSet<_> = entries
            .filter(|entry| kind_of(entry) == Some(Kind::IgnoredDirectory))
            .flat_map(|entry| entry.ancestors().chain([entry.clone()]).collect::<Vec<_>>())
            .collect();
        let mut nested = HashSet::new();
        for (path, kind) in std::mem::take(&mut scan.untracked) {
            match kind {
                Kind::Visible => drop(doubts.insert(path.clone(), (None, None))),
                Kind::Repository => drop(nested.insert(path.clone())),
                _ if doubts.contains_key(&path) => continue,
                Kind::HiddenFile => scan.seen.hidden_files.push(path.clone()),
                Kind::HiddenDirectory => scan.seen.hidden_directories.push(path.clone()),
                Kind::IgnoredDirectory if aimed_at.contains(&path) => {
                    scan.seen.hidden_directories.push(path.clone())
                }
                Kind::IgnoredFile | Kind::IgnoredDirectory => {}
            }
            scan.untracked.extend((kind != Kind::Visible).then_some((path, kind)));
        }
        let pointers =
            scan.seen.staged.iter().filter(|change| is_submodule(change.new) && !is_submodule(change.old));
        let fresh: Vec<_> = pointers.map(|change| change.path.clone()).collect();
        for path in fresh {
            if self.is_declared_submodule(&path)? && mode_at(&self.checkout.dir, &path)? == Some(Mode::Tree) {
                nested.remove(&path);
                self.scan_submodule(path, None, scan)?;
            }
        }
        scan.seen.foreign.extend(nested.into_iter().map(|path| (path, ChangeKind::NestedRepository)));
        Ok(())
    }

    /// Has git hash `doubts`. Those that differ from the base join the scan, and the rest are given back.
    fn hash(&self, doubts: Doubts, look: ScanRequest, scan: &mut Scan) -> Result<Vec<(RepoPath, StatData)>> {
        let (root, settings) = (&self.checkout.dir, &self.settings);
        let candidate = |(path, (old, _)): (&RepoPath, &(Option<TreeEntry>, _))| {
            let staged = scan
                .staged_at(path)
                .filter(|node| node.mode.is_blob() && !(settings.file_mode && settings.symlinks));
            let tracked =
                staged.map(|staged| TreeEntry { mode: staged.mode, ..old.unwrap_or(staged) }).or(*old);
            Candidate { path: path.clone(), tracked: tracked.filter(|node| node.mode.is_blob()) }
        };
        let keeps = |file: &Candidate| look.keep != Keep::InScope || look.scope.contains(&file.path);
        let (kept, others): (Vec<_>, Vec<_>) = doubts.iter().map(candidate).partition(keeps);
        let sparse_tree = scan.is_sparse.then_some(look.base);
        let began = platform::file_clock();
        let hashed = self
            .repo
            .hash_files(&self.checkout, settings, &kept, scan.quarantine.as_ref(), sparse_tree)
            .and_then(|mut hashed| {
                hashed.extend(self.repo.hash_files(&self.checkout, settings, &others, None, sparse_tree)?);
                Ok(hashed)
            });
        let hashed = hashed.map_err(|error| {
            let moving = doubts.keys().find(|path| {
                stamp_at(root, path).is_ok_and(|stamp| stamp.is_none_or(|stamp| stamp.ctime >= began))
            });
            let hint = "Stop whatever writes there, then repeat the command.";
            moving.map_or(error, |path| {
                Error::new(Code::WorktreeBusy, format!("{path} kept changing while it was read"), hint)
            })
        })?;
        let mut unchanged = Vec::new();
        for (path, (old, stamp)) in doubts {
            match hashed.get(&path).copied() {
                None => drop(scan.seen.foreign.insert(path, ChangeKind::ReservedName)),
                new if new == old => unchanged.extend(stamp.map(|stamp| (path, stamp))),
                new => scan.seen.working.push(Change { path, old, new }),
            }
        }
        Ok(unchanged)
    }

    /// Pins the ignore rules that are in force, and gives what is dirty now as forgiven, but for
    /// the paths that `counts` as the goal's work.
    pub fn take_baseline(
        &mut self,
        base: ObjectId,
        scope: &Scope,
        counts: impl Fn(&RepoPath) -> bool,
    ) -> Result<Baseline> {
        let scan = self.scan(ScanRequest { base, scope, keep: Keep::Stamps, rehash: false, limit: None })?;
        let files = scan
            .seen
            .working
            .iter()
            .map(|change| &change.path)
            .chain(scan.untracked.iter().map(|(path, _)| path));
        let ruled = files
            .filter(|path| path.name() == GITIGNORE)
            .map(RepoPath::parent)
            .chain(scan.seen.hidden_directories.iter().cloned());
        for directory in ruled {
            let text = String::from_utf8_lossy(&text_in(&self.checkout.dir, &directory)?).into_owned();
            self.settings.ignore_files.insert(directory, text);
        }
        let mut dirt = scan.seen.as_dirt(&counts);
        let provided = BaselineEntry {
            working: None,
            tracked: Vec::new(),
            as_base: true,
            ignored_since: Some(jiff::Timestamp::now()),
        };
        for (path, _) in scan.unexplained(&self.checkout.dir).filter(|(path, _)| !counts(path)) {
            dirt.entry(path.clone()).or_insert(provided.clone());
        }
        Ok(dirt)
    }
}
