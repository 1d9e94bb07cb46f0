//! Reads git's configuration by asking git, so that we see exactly the values that git sees.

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
        ids::{Branch, Digest},
        local::PinnedSettings,
    },
    os::disk,
};

/// The keys whose values are paths, in lower case as git lists them.
const PATH_KEYS: [&[u8]; 3] = [b"core.hookspath", b"core.attributesfile", b"core.excludesfile"];

/// Where git finds the rules of one kind that are not committed: in a file of the user's, and then
/// in a file of the repository's.
struct RuleFiles {
    /// The key that names the user's file.
    key: &'static str,
    /// The name of the user's file in `~/.config/git`, if the key is not set.
    default_name: &'static str,
    /// The name of the repository's file in `.git/info`.
    info_name: &'static str,
}

const ATTRIBUTE_RULES: RuleFiles =
    RuleFiles { key: "core.attributesfile", default_name: "attributes", info_name: "attributes" };
const IGNORE_RULES: RuleFiles =
    RuleFiles { key: "core.excludesfile", default_name: "ignore", info_name: "exclude" };

/// The configuration of one checkout.
pub struct GitConfig {
    /// The last value of each key.
    values: BTreeMap<String, String>,
    /// The files that the configuration was read from, and the hooks directory and rule files that
    /// it names. A relative path is relative to the checkout.
    pub files: BTreeSet<PathBuf>,
    checkout: Checkout,
    /// The `info` directory in the shared git directory.
    info_dir: PathBuf,
}

impl GitConfig {
    /// Reads the configuration of `checkout`, whose shared git directory is `common_dir`.
    pub fn read(checkout: &Checkout, common_dir: &Path) -> Result<Self> {
        let listing = checkout.git(&["config", "--list", "--show-origin", "-z"]).run()?;
        let mut config = Self {
            values: BTreeMap::new(),
            files: BTreeSet::new(),
            checkout: checkout.clone(),
            info_dir: common_dir.join("info"),
        };
        let mut fields = listing.split_str("\0");
        while let Some(origin) = fields.next()
            && let Some(setting) = fields.next()
        {
            // A key with no value means true.
            let (key, value) = setting.split_once_str("\n").unwrap_or((setting, b"true"));
            if let Some(path) = origin.strip_prefix(b"file:") {
                config.add_file(path);
            }
            if PATH_KEYS.contains(&key) {
                config.add_file(value);
            }
            config.values.insert(key.to_str_lossy().into_owned(), value.to_str_lossy().into_owned());
        }
        Ok(config)
    }

    fn add_file(&mut self, path: &[u8]) {
        if !path.is_empty() {
            self.files.insert(disk::expand_home(Path::new(OsStr::from_bytes(path))));
        }
    }

    fn value(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    /// Reads a boolean setting, or returns `default` if it is unset or invalid. `key` must be in lower case.
    pub fn flag(&self, key: &str, default: bool) -> bool {
        self.value(key).and_then(|value| git2::Config::parse_bool(value).ok()).unwrap_or(default)
    }

    /// The current values of the settings that decide what counts as a change.
    pub fn settings(&self) -> Result<PinnedSettings> {
        let attributes = self.read_rules(&ATTRIBUTE_RULES)?;
        // We do not read the attributes in `attr.tree`, so we assume that they may filter.
        let others_may_filter = self.value("attr.tree").is_some() || system_attributes_may_filter();
        Ok(PinnedSettings {
            file_mode: self.flag("core.filemode", true),
            symlinks: self.flag("core.symlinks", true),
            ignore_case: self.flag("core.ignorecase", false),
            autocrlf: self.value("core.autocrlf").unwrap_or("false").to_owned(),
            eol: self.value("core.eol").unwrap_or("native").to_owned(),
            may_filter: others_may_filter || may_filter(attributes.as_bytes()),
            attributes: Digest::of(attributes),
            excludes: self.read_rules(&IGNORE_RULES)?,
            ignore_files: BTreeMap::new(),
        })
    }

    /// Returns the user's rules and then the repository's, one to a line.
    fn read_rules(&self, files: &RuleFiles) -> Result<String> {
        let paths = [self.user_rule_file(files), Some(self.info_dir.join(files.info_name))];
        let mut rules = String::new();
        for path in paths.into_iter().flatten() {
            if path.is_file() {
                let bytes = fs::read(&path).with_path(&path)?;
                append_rules(&mut rules, &bytes.to_str_lossy());
            }
        }
        Ok(rules)
    }

    fn user_rule_file(&self, files: &RuleFiles) -> Option<PathBuf> {
        if let Some(path) = self.value(files.key) {
            return Some(self.checkout.dir.join(disk::expand_home(Path::new(path))));
        }
        let config_home = match env::var_os("XDG_CONFIG_HOME") {
            Some(dir) if !dir.is_empty() => PathBuf::from(dir),
            _ => env::home_dir()?.join(".config"),
        };
        Some(config_home.join("git").join(files.default_name))
    }

    /// Every key and value that configures a filter, including what Git LFS fetches.
    pub fn filters(&self) -> Vec<(&String, &String)> {
        self.values
            .iter()
            .filter(|(key, _)| key.starts_with("filter.") || key.starts_with("lfs.fetch"))
            .collect()
    }

    /// Whether this is a partial clone, in which git fetches some objects only when it needs them.
    pub(super) fn is_partial_clone(&self) -> bool {
        self.values.keys().any(|key| key == "extensions.partialclone" || key.ends_with(".promisor"))
    }

    /// The content of the sparse-checkout file, or `None` if the checkout is not sparse.
    pub fn sparse_patterns(&self) -> Result<Option<Vec<u8>>> {
        if !self.flag("core.sparsecheckout", false) {
            return Ok(None);
        }
        let path = self.checkout.sparse_checkout_file();
        fs::read(&path).if_exists(&path)
    }
}

fn system_attributes_may_filter() -> bool {
    let paths = ["/etc/gitattributes", "/usr/local/etc/gitattributes"];
    paths.iter().any(|path| fs::read(path).is_ok_and(|text| may_filter(&text)))
}

/// Appends the lines of a rule file to `rules`, without its byte order mark, comments and empty lines.
fn append_rules(rules: &mut String, file: &str) {
    for line in file.trim_start_matches('\u{feff}').split('\n') {
        // Turn CRLF into LF, but leave a line alone if it ends in two carriage returns. The code that
        // parses `rules` removes one, and the other is part of the rule, as in macOS's `Icon\r`.
        let line = match line.strip_suffix('\r') {
            Some(rest) if !rest.ends_with('\r') => rest,
            _ => line,
        };
        if !line.is_empty() && !line.starts_with('#') {
            rules.push_str(line);
            rules.push('\n');
        }
    }
}

impl Repo {
    /// The full name of the upstream ref of `branch`, such as `refs/remotes/origin/main`.
    pub fn upstream(&self, branch: &Branch) -> Option<String> {
        let name = self.raw.branch_upstream_name(&branch.to_ref()).ok()?;
        Some(name.to_str_lossy().into_owned())
    }
}
