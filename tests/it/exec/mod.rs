//! `exec`: running an agent in a goal's worktree.

mod confinement;
mod credentials;
mod history;
mod process;
