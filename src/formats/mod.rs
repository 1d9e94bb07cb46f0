//! The texts that people and agents write: briefs, reports, verdicts and plans. The secret scanner is here too.

pub(crate) mod brief;
pub(crate) mod commands;
pub(crate) mod encoding;
pub(crate) mod forms;
pub(crate) mod hints;
mod markdown;
mod path_list;
pub(crate) mod pattern;
pub(crate) mod plan;
pub(crate) mod report;
#[cfg(test)]
mod schema_tests;
pub mod secret;
mod ui_fields;
pub mod verdict;
