//! `exec`: runs an agent in its worktree, confined.
