//! Confines a command to its worktree.
