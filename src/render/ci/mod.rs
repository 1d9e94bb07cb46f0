//! Results in the forms that CI systems read.

pub mod github;
mod junit;
mod markdown;
mod report;

pub use self::report::Report;
