//! Reads and writes what people and agents write: briefs, reports, verdicts and plans. It also finds secrets.

pub mod brief;
pub mod encoding;
pub mod forms;
mod markdown;
pub mod plan;
pub mod secret;
mod ui_fields;
pub mod verdict;
