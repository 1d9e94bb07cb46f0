//! Which tools each role is offered.

use super::tool::Tool;
use crate::{ops, render};

/// Who a server is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Audience {
    /// Every tool
    Scheduler,
    /// Reading, and freezing and testing its own work
    Worker,
    /// Reading, testing, and giving a verdict
    Reviewer,
}

impl Audience {
    /// Its tools. `exec` and `drive` need the streams that the protocol uses, and what `init`
    /// approves is for a person to approve, so no role has those.
    pub(super) fn tools(self) -> Vec<Tool> {
        let mut tools = vec![
            Tool::of::<ops::status::Status>("status").reading(),
            Tool::of::<ops::check::Check>("check").reading(),
            Tool::of::<ops::diff::Diff>("diff").reading(),
            Tool::of::<ops::log::Log>("log").reading(),
            Tool::of::<ops::handoff::Handoff>("handoff").reading(),
        ];
        let comment = Tool::of::<ops::comment::Comment>("comment");
        let verify = Tool::of::<ops::verify::Verify>("verify");
        let heartbeat = || Tool::of::<ops::heartbeat::Heartbeat>("heartbeat");
        let review = || Tool::of::<ops::review::Review>("review");
        let verdict = || Tool::of::<ops::verdict::GiveVerdict>("verdict");
        match self {
            Self::Worker => {
                tools.extend(
                    [comment, verify, heartbeat(), review().without("allowSecret")].map(Tool::on_own_goal),
                );
            }
            Self::Reviewer => tools.extend([comment, verify, verdict()].map(Tool::on_own_goal)),
            Self::Scheduler => tools.extend([
                Tool::of::<ops::next::Next>("next").reading(),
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
                Tool::finishing::<ops::page::Page, _>("page", |dossier| {
                    dossier.save(&render::page::html(&dossier))
                }),
            ]),
        }
        tools
    }
}
