//! `clean`: releasing a worktree without losing work.

mod rescue;
mod submodules;
mod unlanded_work;
mod user_files;
