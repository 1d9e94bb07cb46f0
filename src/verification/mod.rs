//! Runs verification commands on a git tree, in a checkout that no worker ever touches.

mod checkout;
pub mod commands;
mod environment;
mod isolation;
mod mirror;
mod setup_output;
mod submodules;

pub use self::checkout::{Contents, TestCheckout, test_directories};
