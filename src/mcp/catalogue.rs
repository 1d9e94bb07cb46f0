//! Which tools each role is offered.

use std::path::Path;

use super::tool::{
    Effect::{Adds, Overwrites, Reads},
    Tool,
};
use crate::{
    model::event::AgentRole,
    ops::{self, Context, Options},
    render,
};

/// The role of the agent that a server is started for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Audience {
    /// Every tool
    Scheduler,
    /// Reading, and freezing and testing its own work
    Worker,
    /// Reading, testing, and giving a verdict
    Reviewer,
}

/// The tools that work for a server in `dir`.
///
/// With no `audience`, a server inside a goal is for that goal's agent: its worker, unless `role` says otherwise.
pub(super) fn tools_for(
    dir: &Path,
    options: &Options,
    audience: Option<Audience>,
    role: Option<AgentRole>,
) -> Vec<Tool> {
    let context = Context::open(dir, options.clone()).ok();
    let is_in_worktree = context.as_ref().is_some_and(|context| context.owner.is_some());
    let audience = audience.unwrap_or(match role {
        Some(AgentRole::Reviewer) => Audience::Reviewer,
        _ if is_in_worktree || options.defaults.goal.is_some() => Audience::Worker,
        _ => Audience::Scheduler,
    });
    // Codex passes a server none of the variables that `exec` sets, so the sandbox has to be recognised too.
    let is_sandboxed = is_in_worktree && context.is_some_and(|context| context.store().is_read_only());

    let mut tools = audience.tools();
    if options.confined || is_sandboxed {
        tools.retain(|tool| tool.effect == Reads);
    }
    tools
}

impl Audience {
    /// Returns the tools that this role is offered.
    ///
    /// No role gets `exec` or `drive`, because they need the streams that carry the protocol. No role
    /// gets `init`, because only a person should approve commands.
    fn tools(self) -> Vec<Tool> {
        let mut tools = vec![
            Tool::of::<ops::status::ShowStatus>("status", Reads),
            Tool::of::<ops::check::Check>("check", Reads),
            Tool::of::<ops::diff::Diff>("diff", Reads),
            Tool::of::<ops::log::Log>("log", Reads),
            Tool::of::<ops::handoff::Handoff>("handoff", Reads),
        ];
        let comment = Tool::of::<ops::comment::Comment>("comment", Adds);
        let verify = Tool::of::<ops::verify::Verify>("verify", Adds);
        let heartbeat = || Tool::of::<ops::heartbeat::Heartbeat>("heartbeat", Adds);
        let review = || Tool::of::<ops::review::Review>("review", Adds);
        let verdict = || Tool::of::<ops::verdict::GiveVerdict>("verdict", Adds);
        match self {
            Self::Worker => {
                tools.extend(
                    [comment, verify, heartbeat(), review().without_argument("allowSecret")]
                        .map(Tool::own_goal_only),
                );
            }
            Self::Reviewer => tools.extend([comment, verify, verdict()].map(Tool::own_goal_only)),
            Self::Scheduler => tools.extend([
                Tool::of::<ops::next::Next>("next", Reads),
                Tool::of::<ops::plan::ImportPlan>("plan", Adds),
                Tool::of::<ops::create::Create>("create", Adds),
                Tool::of::<ops::start::Start>("start", Adds),
                heartbeat(),
                review(),
                verify,
                verdict(),
                comment,
                Tool::of::<ops::record::Record>("record", Adds),
                Tool::of::<ops::land::Land>("land", Overwrites),
                Tool::of::<ops::clean::Clean>("clean", Overwrites),
                Tool::of::<ops::scope::AmendScope>("scope", Adds),
                Tool::of::<ops::rebase::Rebase>("rebase", Overwrites),
                Tool::of::<ops::decide::Decide>("decide", Adds),
                Tool::of::<ops::transfer::Transfer>("transfer", Adds),
                Tool::of::<ops::contract::RecordContract>("contract", Adds),
                Tool::of::<ops::uat::Uat>("uat", Adds),
                Tool::of::<ops::pool::Pool>("pool", Overwrites),
                Tool::of::<ops::doctor::Doctor>("doctor", Overwrites),
                Tool::with_final_step::<ops::page::Page, _>("page", Overwrites, |content| {
                    content.save(&render::page::html(&content))
                }),
            ]),
        }
        tools
    }
}
