//! Runs verification commands on a git tree, in a checkout that no worker ever touches.

mod checkout;
mod environment;
mod isolation;
mod mirror;
mod setup_output;
mod submodules;
pub mod suite;

pub use self::checkout::{TestCheckout, TestCheckoutRequest, checkout_in_slot, list_slots};
