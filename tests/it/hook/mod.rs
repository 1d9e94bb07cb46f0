//! `hook`: allowing or denying an edit that an agent's host is about to make.

mod agrees_with_check;
mod decisions;
