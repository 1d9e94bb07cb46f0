//! What CI jobs and new users meet: `check`, the report formats, the recipes, help and the manual.

mod annotations;
mod check;
mod forge;
mod help;
mod manual;
mod recipes;
mod reports;

use std::path::{Path, PathBuf};

/// A file of this project.
fn project(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}
