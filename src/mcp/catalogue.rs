//! Which tools each role is offered.

use super::tool::Tool;
use crate::{ops, render};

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

impl Audience {
    /// Returns the tools that this role is offered.
    ///
    /// No role gets `exec` or `drive`, because they need the streams that carry the protocol. No role
    /// gets `init`, because only a person should approve commands.
    pub(super) fn tools(self) -> Vec<Tool> {
        let mut tools = vec![
            Tool::of::<ops::status::ShowStatus>("status").read_only(),
            Tool::of::<ops::check::Check>("check").read_only(),
            Tool::of::<ops::diff::Diff>("diff").read_only(),
            Tool::of::<ops::log::Log>("log").read_only(),
            Tool::of::<ops::handoff::Handoff>("handoff").read_only(),
        ];
        let comment = Tool::of::<ops::comment::Comment>("comment");
        let verify = Tool::of::<ops::verify::Verify>("verify");
        let heartbeat = || Tool::of::<ops::heartbeat::Heartbeat>("heartbeat");
        let review = || Tool::of::<ops::review::Review>("review");
        let verdict = || Tool::of::<ops::verdict::GiveVerdict>("verdict");
        match self {
            Self::Worker => {
                tools.extend(
                    [comment, verify, heartbeat(), review().without_argument("allowSecret")]
                        .map(Tool::own_goal_only),
                );
            }
            Self::Reviewer => tools.extend([comment, verify, verdict()].map(Tool::own_goal_only)),
            Self::Scheduler => tools.extend([
                Tool::of::<ops::next::Next>("next").read_only(),
                Tool::of::<ops::plan::ImportPlan>("plan"),
                Tool::of::<ops::create::Create>("create"),
                Tool::of::<ops::start::Start>("start"),
                heartbeat(),
                review(),
                verify,
                verdict(),
                comment,
                Tool::of::<ops::record::Record>("record"),
                Tool::of::<ops::land::Land>("land"),
                Tool::of::<ops::clean::Clean>("clean"),
                Tool::of::<ops::scope::AmendScope>("scope"),
                Tool::of::<ops::rebase::Rebase>("rebase"),
                Tool::of::<ops::decide::Decide>("decide"),
                Tool::of::<ops::transfer::Transfer>("transfer"),
                Tool::of::<ops::contract::RecordContract>("contract"),
                Tool::of::<ops::uat::Uat>("uat"),
                Tool::of::<ops::pool::Pool>("pool"),
                Tool::of::<ops::doctor::Doctor>("doctor"),
                Tool::with_final_step::<ops::page::Page, _>("page", |content| {
                    content.save(&render::page::html(&content))
                }),
            ]),
        }
        tools
    }
}
