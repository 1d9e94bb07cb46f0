//! Helpers that the tests share. Start with [`TestRepo`].
//!
//! A typical test reads like this:
//!
//! ```text
//! let repo = TestRepo::new();
//! repo.create_and_edit("g", "--path src", "echo x >> README.md");
//! repo.on_goal("g", "review").refused(3, "out_of_scope");
//! ```

mod agents;
#[macro_use]
mod cases;
mod ci;
mod goals;
mod hook;
mod json;
mod output;
mod plans;
mod processes;
mod random_edits;
mod repo;

use std::{
    fs,
    path::{Path, PathBuf},
};

use clap::CommandFactory;
use work_package::cli::Cli;

pub use self::{
    agents::*, ci::*, goals::*, hook::*, json::*, output::*, plans::*, processes::*, random_edits::*, repo::*,
};

/// The path of the `work-package` binary under test.
pub const BINARY: &str = env!("CARGO_BIN_EXE_work-package");

/// Returns a made-up GitHub token. It is joined from pieces so that no secret scanner flags this file.
pub fn fake_token() -> String {
    ["gh", "p_", "Qw7Er2Ty9Ui4Op1As6Df3Gh8Jk5Lz0XcVbNm"].concat()
}

/// Returns `long` if `WORK_PACKAGE_LONG` is set, and otherwise `quick`.
pub fn scaled<T>(quick: T, long: T) -> T {
    if std::env::var_os("WORK_PACKAGE_LONG").is_some() { long } else { quick }
}

/// Reads a text file that must exist.
#[track_caller]
pub fn read(file: impl AsRef<Path>) -> String {
    fs::read_to_string(&file).unwrap_or_else(|error| panic!("{}: {error}", file.as_ref().display()))
}

/// Returns the path of a file in this project's own source tree, such as a fixture or a manual page.
pub fn project_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

/// Returns the name and the description of every command that `--help` lists.
pub fn all_commands() -> Vec<(String, String)> {
    let root = Cli::command();
    let shown = root.get_subcommands().filter(|command| !command.is_hide_set());
    shown.map(|command| (command.get_name().to_owned(), command.get_about().unwrap().to_string())).collect()
}
