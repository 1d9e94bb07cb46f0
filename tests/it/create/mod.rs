//! `create`: making a goal's package and worktree.

mod claims;
mod input;
mod provisioning;
mod target;
