//! Tests that run the real binary on real repositories. docs/testing.md says where a new test belongs.

#[macro_use]
mod harness;

// One module for each command.
mod check;
mod clean;
mod comment;
mod completions;
mod create;
mod decide;
mod diff;
mod doctor;
mod drive;
mod exec;
mod handoff;
mod heartbeat;
mod hook;
mod init;
mod land;
mod log;
mod man;
mod mcp;
mod page;
mod plan;
mod pool;
mod rebase;
mod record;
mod review;
mod scope;
mod start;
mod status;
mod transfer;
mod uat;
mod verbose;
mod verdict;
mod verify;

// What spans several commands.
mod basics;
mod ci_recipes;
mod crashes;
mod damage;
mod dependencies;
mod example_plans;
mod gates;
mod git_settings;
mod github_annotations;
mod help;
mod hosts;
mod in_place;
mod large_files;
mod leases;
mod limits;
mod manual;
mod project_commands;
mod races;
mod repositories;
mod secrets;
mod store;
mod stored_formats;
mod syncing;
mod text_output;
