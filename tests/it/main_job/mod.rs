//! `create`, `review` and `record`, and the guard.

mod freezing;
mod ignoring;
mod input;
mod package;
mod property;
mod rejecting;
mod secrets;
mod spares;
