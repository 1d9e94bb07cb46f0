//! Finds build directories that all checkouts share.
//!
//! Cargo and make go by file times. With a shared directory, a file that is older than another
//! checkout's build looks built already, and that other build is what runs.

use std::{
    env,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

/// Each of Cargo's settings, with the variables that set it. The first of them overrides all else.
const CARGO: [(&str, &[&str]); 2] = [
    ("target-dir", &["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"]),
    ("build-dir", &["CARGO_BUILD_BUILD_DIR"]),
];

/// Whether a build in the checkout at `dir` is known to use a shared directory.
pub fn is_shared(dir: &Path) -> bool {
    is_named_by_environment() || !shared_by_cargo(dir).is_empty()
}

/// Whether the variable's name says that it holds a build directory.
pub fn is_build_variable(name: &OsStr) -> bool {
    ["BUILD_DIR", "BUILDDIR", "TARGET_DIR"]
        .iter()
        .any(|end| name.as_encoded_bytes().ends_with(end.as_bytes()))
}

/// Whether a variable that is not Cargo's names a build directory outside the checkout.
pub fn is_named_by_environment() -> bool {
    env::vars_os().any(|(name, value)| {
        is_build_variable(&name)
            && !name.as_encoded_bytes().starts_with(b"CARGO_")
            && leaves(&value.to_string_lossy())
    })
}

/// The variables that would move Cargo's shared directories, for a build in the checkout at `dir`.
pub fn shared_by_cargo(dir: &Path) -> Vec<&'static str> {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    let folders = dir.ancestors().map(|above| above.join(".cargo")).chain(home);
    let files = folders.flat_map(|folder| ["config.toml", "config"].map(|name| folder.join(name)));
    let configs: Vec<_> =
        files.filter_map(|file| Some((file.starts_with(dir), fs::read_to_string(file).ok()?))).collect();

    let is_shared = |key: &str, variables: &[&str]| {
        let sets_it = |is_own: bool, line: &str| {
            let Some((name, value)) = line.split_once('=') else { return false };
            // A relative path in a file outside the checkout starts from that file's place.
            name.trim().trim_start_matches("build.") == key
                && (!is_own || leaves(value.trim().trim_start_matches(['"', '\''])))
        };
        variables.iter().filter_map(|name| env::var(name).ok()).any(|value| leaves(&value))
            || configs.iter().any(|(is_own, text)| text.lines().any(|line| sets_it(*is_own, line)))
    };
    CARGO
        .iter()
        .filter(|(key, variables)| is_shared(key, variables))
        .map(|(_, variables)| variables[0])
        .collect()
}

/// Whether a path, given for any checkout, leads out of it.
fn leaves(path: &str) -> bool {
    ["/", "..", "{cargo-cache-home}"].iter().any(|start| path.starts_with(start))
}
