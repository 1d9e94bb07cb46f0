//! The commands and the flags that all of them take.

use std::path::PathBuf;

use super::ci::AnyFormat;
use crate::ops;

/// Gives each coding agent a worktree and an allowlist, and lands exactly what was reviewed
#[derive(Debug, clap::Parser)]
#[command(name = "work-package", version, max_term_width = 110)]
pub struct Cli {
    /// Run as if started in this directory
    #[arg(short = 'C', value_name = "DIR", global = true, help_heading = "Global options")]
    pub(super) directory: Option<PathBuf>,
    /// json or text [default: text on a terminal, and otherwise json]; for check and review also
    /// github, and for status also markdown or junit
    #[arg(long, global = true, help_heading = "Global options", hide_possible_values = true)]
    pub(super) format: Option<AnyFormat>,
    #[command(subcommand)]
    pub(super) command: Command,
}

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    Create(ops::create::Create),
    Start(ops::start::Start),
    Review(ops::review::Review),
    Verdict(ops::verdict::GiveVerdict),
    Verify(ops::verify::Verify),
    Record(ops::record::Record),
    Land(ops::land::Land),
    Clean(ops::clean::Clean),
    Check(super::ci::CheckArgs),
    Scope(ops::scope::AmendScope),
    Rebase(ops::rebase::Rebase),
    Decide(ops::decide::Decide),
    Status(ops::status::Status),
    #[command(flatten)]
    Reviewing(super::reviewing::Reviewing),
    Log(ops::log::Log),
    Plan(ops::plan::ImportPlan),
    Next(ops::next::Next),
    #[command(flatten)]
    Running(super::running::Running),
    Transfer(ops::transfer::Transfer),
    Comment(ops::comment::Comment),
    Contract(ops::contract::RecordContract),
    Uat(ops::uat::Uat),
    #[command(flatten)]
    Upkeep(super::upkeep::Upkeep),
    #[command(flatten)]
    Agents(super::agents::Agents),
    #[command(flatten)]
    Manual(super::manual::Manual),
}
