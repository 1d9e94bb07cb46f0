//! The commands and the global flags. Clap turns the doc comments in this file into help text.

use std::path::PathBuf;

use super::format::FormatFlag;
use crate::{Error, Result, drive, mcp::Audience, ops};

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
    pub(super) format: Option<FormatFlag>,
    /// Trace git calls, locks and timings on stderr, as WORK_PACKAGE_LOG=work_package=debug does
    #[arg(long, global = true, help_heading = "Global options")]
    pub(super) verbose: bool,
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
    Check(CheckArgs),
    Scope(ops::scope::AmendScope),
    Rebase(ops::rebase::Rebase),
    Decide(ops::decide::Decide),
    Status(ops::status::ShowStatus),
    Diff(ops::diff::Diff),
    Page(ops::page::Page),
    Log(ops::log::Log),
    Plan(ops::plan::ImportPlan),
    Next(ops::next::Next),
    Heartbeat(ops::heartbeat::Heartbeat),
    Exec(ops::exec::Exec),
    Drive(DriveArgs),
    Transfer(ops::transfer::Transfer),
    Comment(ops::comment::Comment),
    Contract(ops::contract::RecordContract),
    Uat(ops::uat::Uat),
    Pool(ops::pool::Pool),
    Doctor(ops::doctor::Doctor),
    Handoff(ops::handoff::Handoff),
    /// Judge the edit that an agent's host describes on stdin: exit 0 passes it, and 2 denies it
    Hook,
    /// Serve the commands as Model Context Protocol tools, on stdin and stdout
    Mcp {
        /// Offer only what this role may do [default: scheduler, or inside a goal, that of its agent]
        #[arg(long)]
        role: Option<Audience>,
    },
    Init(ops::init::Init),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    Man(ManArgs),
}

impl Command {
    /// Fails if `format` is a CI format that this command cannot write.
    pub fn require_format(&self, format: Option<FormatFlag>) -> Result<()> {
        let (name, supported_by) = match (format, self) {
            (None | Some(FormatFlag::Json | FormatFlag::Text), _)
            | (Some(FormatFlag::Github), Self::Check(_) | Self::Review(_))
            | (Some(FormatFlag::Markdown | FormatFlag::Junit), Self::Status(_)) => return Ok(()),
            (Some(FormatFlag::Github), _) => ("github", "`check` and `review` have"),
            (Some(FormatFlag::Markdown), _) => ("markdown", "`status` has"),
            (Some(FormatFlag::Junit), _) => ("junit", "`status` has"),
        };
        let hint = format!("Only {supported_by} it. Pass --format json or --format text.");
        Err(Error::usage(format!("this command has no --format {name}"), hint))
    }
}

/// Check the scope, and change nothing
#[derive(Debug, clap::Args)]
pub struct CheckArgs {
    #[command(flatten)]
    pub request: ops::check::Check,
    /// Print the scope's digest, for --scope-digest, and check nothing
    #[arg(long, conflicts_with_all = ["base", "head", "scope_digest"], help_heading = None::<&str>)]
    pub print_digest: bool,
}

/// Run a plan to its end, with agents as its workers and reviewers
#[derive(Debug, clap::Args)]
pub struct DriveArgs {
    #[command(flatten)]
    pub request: drive::Drive,
    /// Tell the run's `drive` to start no more agents, and to end when those at work have finished
    #[arg(long, help_heading = "Limits")]
    pub drain: bool,
}

/// Print a man page, or write them all to a directory
#[derive(Debug, clap::Args)]
pub struct ManArgs {
    /// The command whose page to print [default: the program's own]
    pub command: Option<String>,
    /// Write every page to this directory, which is made if it is missing
    #[arg(long, value_name = "DIR", conflicts_with = "command")]
    pub output: Option<PathBuf>,
}
