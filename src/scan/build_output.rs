//! Tells the ignored paths that a tool makes again from those that may be somebody's work.

use std::path::Path;

use super::{Scan, ignore::Rules, stamp_at, untracked::Kind};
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

/// Directories that are a tool's own wherever they stand.
const CACHES: &str = "node_modules __pycache__ .venv .tox .nox .gradle .next .nuxt .svelte-kit .astro .turbo .vite \
    .hypothesis .eggs .nyc_output .terraform .dart_tool .stack-work .tmp_versions CMakeFiles htmlcov";
/// Directories that are build output beside a project's manifest. Deeper down, `src/build` is as likely to be source.
const BUILDS: &str = "build _build .build dist dist-newstyle out target bin obj coverage deps vendor Pods";
const MANIFESTS: &str = "package.json Cargo.toml go.mod pyproject.toml setup.py pom.xml build.gradle build.gradle.kts \
    CMakeLists.txt Makefile meson.build mix.exs composer.json Gemfile Podfile Package.swift pubspec.yaml conf.py";
/// The endings of files that compilers, test runners and editors leave.
const OUTPUT_FILES: &str = ".o .a .so .ko .d .cmd .obj .dylib .dll .exe .class .pyc .pyo .rlib .tsbuildinfo .map .log \
    .gcda .gcno .profraw .swp .DS_Store .coverage .eslintcache Cargo.lock";

/// A worker may leave thousands, and the list is on the record for good.
const MOST_LISTED: usize = 100;

/// Whether the directory at `place` is a cache, or holds installed packages.
pub fn is_cache(path: &RepoPath, place: &Path) -> bool {
    let name = String::from_utf8_lossy(path.name());
    CACHES.split(' ').any(|cache| cache == name)
        || (name.starts_with('.') && name.ends_with("cache"))
        || name.ends_with(".egg-info")
        || ["CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt"].iter().any(|tag| place.join(tag).exists())
}

/// Whether the ignored `path` in the checkout at `root` is known to be a cache or build output.
pub fn is_output(root: &Path, path: &RepoPath, is_directory: bool) -> bool {
    let name = String::from_utf8_lossy(path.name());
    if !is_directory {
        return OUTPUT_FILES.split(' ').any(|ending| name.ends_with(ending));
    }
    let parent = root.join(path.parent());
    let is_project = || {
        let is_dotnet =
            |file: &Path| file.extension().is_some_and(|ending| ending == "csproj" || ending == "fsproj");
        path.ancestors().next().is_none()
            || MANIFESTS.split(' ').any(|manifest| parent.join(manifest).exists())
            || disk::list(&parent).is_ok_and(|files| files.iter().any(|file| is_dotnet(file)))
    };
    is_cache(path, &root.join(path)) || (BUILDS.split(' ').any(|build| build == name) && is_project())
}

/// Whether any file in `directory`, of the checkout at `root`, is `wanted`.
pub fn has_file(root: &Path, directory: &RepoPath, wanted: impl Fn(&RepoPath) -> bool) -> Result<bool> {
    for file in disk::files_below(&root.join(directory)) {
        if wanted(&RepoPath::of(file?.path(), root)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the ignored `file` is no known output, and has changed after `since` if that is given.
pub fn is_written(root: &Path, file: &RepoPath, since: Option<jiff::Timestamp>) -> Result<bool> {
    let changed = stamp_at(root, file)?.map_or(0, |stamp| i128::from(stamp.ctime));
    Ok(since.is_none_or(|since| changed > since.as_nanosecond()) && !is_output(root, file, false))
}

impl Scan {
    /// The ignored paths that are no known output, with whether each is a directory.
    pub fn unexplained<'s>(&'s self, root: &'s Path) -> impl Iterator<Item = (&'s RepoPath, bool)> {
        let ignored = self.untracked.iter().filter(|(_, kind)| *kind >= Kind::IgnoredFile);
        ignored
            .map(|(path, kind)| (path, *kind == Kind::IgnoredDirectory))
            .filter(|(path, is_directory)| !is_output(root, path, *is_directory))
    }

    /// Those that are new and in scope, as `ignoredPaths` lists them.
    pub fn ignored_work(
        &self,
        root: &Path,
        scope: &Scope,
        baseline: &Baseline,
        config: &Config,
    ) -> Result<Vec<String>> {
        let has_globs = scope.entries().iter().any(|entry| is_glob(entry));
        let declared = Rules::new([&config.keep[..], &config.disposable].concat().join("\n"), false);
        // An ignored file that the scope names by itself is frozen like any other.
        let is_left_out =
            |file: &RepoPath| scope.contains(file) && change_at(&self.seen.working, file).is_none();
        let mut work = Vec::new();
        for (path, is_directory) in self.unexplained(root) {
            let may_be_in_scope = scope.contains(path) || (is_directory && has_globs);
            if work.len() >= MOST_LISTED || !may_be_in_scope || declared.selects(path, is_directory) {
                continue;
            }
            match (baseline.get(path).map(|provided| provided.ignored_since), is_directory) {
                (None, false) => work.push(path.to_string()),
                (None, true) if has_file(root, path, is_left_out)? => work.push(format!("{path}/")),
                // The directory was there at the start, and the worker may have written in it since.
                (Some(Some(since)), true) => {
                    for file in disk::files_below(&root.join(path)) {
                        let file = RepoPath::of(file?.path(), root);
                        if is_left_out(&file)
                            && !declared.selects(&file, false)
                            && is_written(root, &file, Some(since))?
                        {
                            work.push(file.to_string());
                        }
                    }
                }
                _ => {}
            }
        }
        work.truncate(MOST_LISTED);
        Ok(work)
    }
}
