//! The texts that people and agents write: briefs, reports, verdicts and plans. The secret scanner is here too.

pub mod brief;
pub mod encoding;
pub mod forms;
mod markdown;
pub(crate) mod pattern;
pub mod plan;
pub mod secret;
mod ui_fields;
pub mod verdict;
