//! Git's configuration, as git itself reads it.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;

use super::{Checkout, Repo, hashing::may_filter};
use crate::{
    Result,
    error::IoContext,
    model::{
        event::PinnedSettings,
        ids::{Branch, Digest},
    },
    os::disk,
};

/// The keys whose values are paths, as git lists them.
const PATH_KEYS: [&[u8]; 3] = [b"core.hookspath", b"core.attributesfile", b"core.excludesfile"];

/// The configuration of one checkout.
pub struct GitConfig {
    values: BTreeMap<String, String>,
    /// What it was read from, and the hooks and rules that it points at. A relative path is the checkout's own.
    pub files: BTreeSet<PathBuf>,
    checkout: Checkout,
    info_dir: PathBuf,
}

impl GitConfig {
    /// Reads the configuration of `checkout`, whose repository is at `common_dir`.
    pub fn read(checkout: &Checkout, common_dir: &Path) -> Result<Self> {
        let listing = checkout.git(&["config", "--list", "--show-origin", "-z"]).run()?;
        let (mut values, mut files) = (BTreeMap::new(), BTreeSet::new());
        let mut fields = listing.split_str("\0");
        while let Some((origin, entry)) = fields.next().zip(fields.next()) {
            let (key, value) = entry.split_once_str("\n").unwrap_or((entry, b"true"));
            let named = [origin.strip_prefix(b"file:"), PATH_KEYS.contains(&key).then_some(value)];
            files.extend(
                named
                    .into_iter()
                    .flatten()
                    .filter(|path| !path.is_empty())
                    .map(|path| disk::expand_home(Path::new(OsStr::from_bytes(path)))),
            );
            values.insert(key.to_str_lossy().into_owned(), value.to_str_lossy().into_owned());
        }
        Ok(Self { values, files, checkout: checkout.clone(), info_dir: common_dir.join("info") })
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    /// A boolean setting. Keys are in lower case.
    pub fn flag(&self, key: &str, default: bool) -> bool {
        self.text(key).and_then(|value| git2::Config::parse_bool(value).ok()).unwrap_or(default)
    }

    /// The user's own file of this kind, then the repository's in `info/`.
    fn rules(&self, key: &str, users: &str, repositorys: &str) -> Result<String> {
        let xdg = env::var_os("XDG_CONFIG_HOME").filter(|dir| !dir.is_empty()).map(PathBuf::from);
        let own = match self.text(key) {
            Some(path) => Some(self.checkout.dir.join(disk::expand_home(Path::new(path)))),
            None => {
                xdg.or_else(|| Some(env::home_dir()?.join(".config"))).map(|dir| dir.join("git").join(users))
            }
        };
        let mut text = String::new();
        for path in own.into_iter().chain([self.info_dir.join(repositorys)]).filter(|path| path.is_file()) {
            let bytes = fs::read(&path).with_path(&path)?;
            let file = bytes.to_str_lossy();
            // Whoever reads the rules takes one carriage return off a line. A second is part of the rule, as in macOS's `Icon\r`.
            let rules = file
                .trim_start_matches('\u{feff}')
                .split('\n')
                .map(|line| match line.strip_suffix('\r') {
                    Some(rest) if !rest.ends_with('\r') => rest,
                    _ => line,
                })
                .filter(|line| !line.is_empty() && !line.starts_with('#'));
            text.extend(rules.flat_map(|line| [line, "\n"]));
        }
        Ok(text)
    }

    /// The settings that decide what counts as a change, as they are now.
    pub fn settings(&self) -> Result<PinnedSettings> {
        let attributes = self.rules("core.attributesfile", "attributes", "attributes")?;
        let elsewhere = self.text("attr.tree").is_some()
            || ["/etc", "/usr/local/etc"]
                .iter()
                .any(|etc| fs::read(format!("{etc}/gitattributes")).is_ok_and(|text| may_filter(&text)));
        Ok(PinnedSettings {
            file_mode: self.flag("core.filemode", true),
            symlinks: self.flag("core.symlinks", true),
            ignore_case: self.flag("core.ignorecase", false),
            autocrlf: self.text("core.autocrlf").unwrap_or("false").to_owned(),
            eol: self.text("core.eol").unwrap_or("native").to_owned(),
            may_filter: elsewhere || may_filter(attributes.as_bytes()),
            attributes: Digest::of(attributes),
            excludes: self.rules("core.excludesfile", "ignore", "exclude")?,
            ignore_files: BTreeMap::new(),
        })
    }

    /// The commands and settings of every filter.
    pub fn filters(&self) -> Vec<(&String, &String)> {
        self.values
            .iter()
            .filter(|(key, _)| key.starts_with("filter.") || key.starts_with("lfs.fetch"))
            .collect()
    }

    /// Whether objects may be missing until they are asked for.
    pub fn is_partial_clone(&self) -> bool {
        self.values.keys().any(|key| key == "extensions.partialclone" || key.ends_with(".promisor"))
    }

    /// The patterns of the files that a sparse checkout has.
    pub fn sparse_patterns(&self) -> Result<Option<Vec<u8>>> {
        let path = self.checkout.sparse_file();
        if self.flag("core.sparsecheckout", false) { fs::read(&path).if_exists(&path) } else { Ok(None) }
    }
}

impl Repo {
    /// The ref that `branch` follows.
    pub fn upstream(&self, branch: &Branch) -> Option<String> {
        Some(self.raw.branch_upstream_name(&branch.to_ref()).ok()?.to_str_lossy().into_owned())
    }
}
