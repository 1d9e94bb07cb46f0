//! Detects build directories that all checkouts share.
//!
//! Cargo and make compare modification times. When checkouts share a build directory, a source file that is
//! older than another checkout's build looks up to date, so the other checkout's code is what runs.

use std::{
    env,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

/// One of Cargo's settings that name a build directory.
struct CargoDirSetting {
    /// The key in the `[build]` table of Cargo's configuration.
    key: &'static str,
    /// The environment variables that set it. The first overrides the rest and the configuration.
    variables: &'static [&'static str],
}

const CARGO_SETTINGS: [CargoDirSetting; 2] = [
    CargoDirSetting { key: "target-dir", variables: &["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"] },
    CargoDirSetting { key: "build-dir", variables: &["CARGO_BUILD_BUILD_DIR"] },
];

/// One of the configuration files that Cargo reads.
struct CargoConfigFile {
    text: String,
    is_in_checkout: bool,
}

/// Whether a build in `checkout` is known to use a shared directory.
pub fn is_shared(checkout: &Path) -> bool {
    is_shared_by_other_tools() || !cargo_variables_to_override(checkout).is_empty()
}

/// Whether the name of an environment variable suggests that it holds a build directory.
pub fn is_build_variable(name: &OsStr) -> bool {
    ["BUILD_DIR", "BUILDDIR", "TARGET_DIR"]
        .iter()
        .any(|suffix| name.as_encoded_bytes().ends_with(suffix.as_bytes()))
}

/// Whether an environment variable, other than Cargo's, names a build directory outside the checkout.
pub fn is_shared_by_other_tools() -> bool {
    env::vars_os().any(|(name, value)| {
        is_build_variable(&name)
            && !name.as_encoded_bytes().starts_with(b"CARGO_")
            && points_outside_checkout(&value.to_string_lossy())
    })
}

/// For each shared directory that Cargo would use in `checkout`, the variable that can move it elsewhere.
pub fn cargo_variables_to_override(checkout: &Path) -> Vec<&'static str> {
    let config_files = read_cargo_config(checkout);
    CARGO_SETTINGS
        .iter()
        .filter(|setting| setting.is_shared(&config_files))
        .map(|setting| setting.variables[0])
        .collect()
}

/// Reads the configuration files in `checkout`, in each directory above it, and in Cargo's home.
fn read_cargo_config(checkout: &Path) -> Vec<CargoConfigFile> {
    let cargo_home = match env::var_os("CARGO_HOME") {
        Some(dir) => Some(PathBuf::from(dir)),
        None => env::home_dir().map(|home| home.join(".cargo")),
    };
    let mut files = Vec::new();
    for dir in checkout.ancestors().map(|dir| dir.join(".cargo")).chain(cargo_home) {
        for name in ["config.toml", "config"] {
            let path = dir.join(name);
            if let Ok(text) = fs::read_to_string(&path) {
                files.push(CargoConfigFile { text, is_in_checkout: path.starts_with(checkout) });
            }
        }
    }
    files
}

impl CargoDirSetting {
    fn is_shared(&self, config_files: &[CargoConfigFile]) -> bool {
        let mut values = self.variables.iter().filter_map(|name| env::var(name).ok());
        values.any(|value| points_outside_checkout(&value))
            || config_files.iter().any(|file| file.sets_shared_directory(self.key))
    }
}

impl CargoConfigFile {
    fn sets_shared_directory(&self, key: &str) -> bool {
        self.text.lines().filter_map(|line| line.split_once('=')).any(|(name, value)| {
            let path = value.trim().trim_start_matches(['"', '\'']);
            // Cargo resolves a relative path from the file's location. So in a file outside the checkout,
            // even a relative path is shared.
            name.trim().trim_start_matches("build.") == key
                && (!self.is_in_checkout || points_outside_checkout(path))
        })
    }
}

/// Whether `path`, resolved from the top of a checkout, is outside that checkout.
fn points_outside_checkout(path: &str) -> bool {
    ["/", "..", "{cargo-cache-home}"].iter().any(|prefix| path.starts_with(prefix))
}
