//! Results in the formats that CI systems read.

pub mod github;
mod junit;
mod markdown;
mod status_report;

pub use self::status_report::StatusReport;
