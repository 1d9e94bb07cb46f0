//! Tells build output and caches, which a tool can make again, from ignored files that may be somebody's work.

use std::path::Path;

use super::{Scan, host_files, ignore::IgnoreRules, stat_at, untracked::UntrackedKind};
use crate::{
    Result,
    model::{
        config::Config,
        guard::Baseline,
        path::RepoPath,
        scope::{Scope, is_glob},
        tree::change_at,
    },
    os::disk,
};

/// A directory with one of these names belongs to a tool, at any depth.
const CACHE_NAMES: &str = "node_modules __pycache__ .venv .tox .nox .gradle .next .nuxt .svelte-kit .astro .turbo .vite \
    .hypothesis .eggs .nyc_output .terraform .dart_tool .stack-work .tmp_versions CMakeFiles htmlcov";
/// A directory that holds one of these files is a cache, whatever its name.
const CACHE_MARKERS: [&str; 3] = ["CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt"];
/// A directory with one of these names is build output only at the top of a project. Deeper down, a
/// directory such as `src/build` is just as likely to hold source code.
const BUILD_NAMES: &str =
    "build _build .build dist dist-newstyle out target bin obj coverage deps vendor Pods";
/// The files that mark the top of a project.
const MANIFESTS: &str = "package.json Cargo.toml go.mod pyproject.toml setup.py pom.xml build.gradle build.gradle.kts \
    CMakeLists.txt Makefile meson.build mix.exs composer.json Gemfile Podfile Package.swift pubspec.yaml conf.py";
/// The endings of the files that compilers, test runners and editors leave behind.
const OUTPUT_ENDINGS: &str = ".o .a .so .ko .d .cmd .obj .dylib .dll .exe .class .pyc .pyo .rlib .tsbuildinfo .map .log \
    .gcda .gcno .profraw .swp .DS_Store .coverage .eslintcache Cargo.lock";

/// The limit on `ignoredPaths`. A worker may leave thousands of files, and the list is stored for ever.
const MAX_LISTED: usize = 100;

/// Whether the directory `path`, which is at `full_path` on disk, is a cache or holds installed packages.
pub fn is_cache(path: &RepoPath, full_path: &Path) -> bool {
    let name = String::from_utf8_lossy(path.name());
    CACHE_NAMES.split(' ').any(|cache| cache == name)
        || (name.starts_with('.') && name.ends_with("cache"))
        || name.ends_with(".egg-info")
        || CACHE_MARKERS.iter().any(|marker| full_path.join(marker).exists())
}

/// Whether the ignored `path`, in the checkout at `root`, is known to be a cache, build output or an agent host's own file.
pub fn is_output(root: &Path, path: &RepoPath, is_directory: bool) -> bool {
    let name = String::from_utf8_lossy(path.name());
    if !is_directory {
        return OUTPUT_ENDINGS.split(' ').any(|ending| name.ends_with(ending))
            || host_files::is_placeholder(root, path)
            || host_files::is_ignored_by_host(path);
    }
    if is_cache(path, &root.join(path)) {
        return true;
    }
    BUILD_NAMES.split(' ').any(|build| build == name) && is_top_of_project(root, &path.parent())
}

/// Whether `directory` is the root of the checkout, or holds a project's manifest.
fn is_top_of_project(root: &Path, directory: &RepoPath) -> bool {
    let full_path = root.join(directory);
    let is_dotnet_project =
        |file: &Path| file.extension().is_some_and(|ending| ending == "csproj" || ending == "fsproj");
    directory.is_root()
        || MANIFESTS.split(' ').any(|manifest| full_path.join(manifest).exists())
        || disk::list(&full_path).is_ok_and(|files| files.iter().any(|file| is_dotnet_project(file)))
}

/// Whether `is_wanted` accepts any file at any depth below `directory`, in the checkout at `root`.
pub fn has_file(root: &Path, directory: &RepoPath, is_wanted: impl Fn(&RepoPath) -> bool) -> Result<bool> {
    for file in disk::files_below(&root.join(directory)) {
        if is_wanted(&RepoPath::of(file?.path(), root)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the ignored `file` may be somebody's work: it is not known build output, and it has changed
/// after `since`, if a time is given.
pub fn may_be_work(root: &Path, file: &RepoPath, since: Option<jiff::Timestamp>) -> Result<bool> {
    let changed_at = stat_at(root, file)?.map_or(0, |stat| i128::from(stat.ctime));
    let is_recent = since.is_none_or(|since| changed_at > since.as_nanosecond());
    Ok(is_recent && !is_output(root, file, false))
}

impl Scan {
    /// The ignored paths that are not known build output, each with whether it is a directory.
    pub fn ignored_non_output<'s>(&'s self, root: &'s Path) -> impl Iterator<Item = (&'s RepoPath, bool)> {
        let ignored = self.untracked.iter().filter(|(_, kind)| kind.is_ignored());
        ignored
            .map(|(path, kind)| (path, *kind == UntrackedKind::IgnoredDirectory))
            .filter(|(path, is_directory)| !is_output(root, path, *is_directory))
    }

    /// The ignored paths in scope that the worker seems to have written. They will not be frozen, so
    /// `ignoredPaths` shows them to the reviewer. Directories end in a slash.
    pub fn ignored_work(
        &self,
        root: &Path,
        scope: &Scope,
        baseline: &Baseline,
        config: &Config,
    ) -> Result<Vec<String>> {
        let has_globs = scope.entries().iter().any(|entry| is_glob(entry));
        let declared_output =
            IgnoreRules::new([&config.keep[..], &config.disposable].concat().join("\n"), false);
        // If the scope names an ignored file exactly, the file is a working change and is frozen as usual.
        let is_left_out =
            |file: &RepoPath| scope.contains(file) && change_at(&self.observation.working, file).is_none();

        let mut work = Vec::new();
        for (path, is_directory) in self.ignored_non_output(root) {
            if work.len() >= MAX_LISTED {
                break;
            }
            let may_be_in_scope = scope.contains(path) || (is_directory && has_globs);
            if !may_be_in_scope || declared_output.selects(path, is_directory) {
                continue;
            }
            let Some(baseline_entry) = baseline.get(path) else {
                if !is_directory {
                    work.push(path.to_string());
                } else if has_file(root, path, is_left_out)? {
                    work.push(format!("{path}/"));
                }
                continue;
            };
            // The directory was there when the goal started, so only the files written since then count.
            if is_directory && let Some(since) = baseline_entry.ignored_since {
                for file in disk::files_below(&root.join(path)) {
                    let file = RepoPath::of(file?.path(), root);
                    if is_left_out(&file)
                        && !declared_output.selects(&file, false)
                        && may_be_work(root, &file, Some(since))?
                    {
                        work.push(file.to_string());
                    }
                }
            }
        }
        work.truncate(MAX_LISTED);
        Ok(work)
    }
}
