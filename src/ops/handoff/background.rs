//! What both the worker and the reviewer are told: the reports that the goal builds on, the project's review
//! checklist, and people's comments.

use super::message::{HandoffMessage, path_on_one_line, quoted};
use crate::{
    Result,
    formats::{commands::command_for, encoding, secret},
    model::{
        files,
        goal::Goal,
        text::{counted, joined, shortened},
    },
    ops::Context,
    os::disk,
    workflow::{comments, project},
};

/// A message names only this many reports, and quotes only the latest comments.
const MOST_REPORTS: usize = 20;
const MOST_COMMENTS: usize = 20;
const LONGEST_COMMENT: usize = 8_000;

pub(super) fn add(context: &Context, goal: &Goal, message: &mut HandoffMessage) -> Result<()> {
    name_reports_of_dependencies(context, goal, message)?;
    name_checklist(context, message)?;
    quote_comments(context, goal, message)
}

fn name_reports_of_dependencies(context: &Context, goal: &Goal, message: &mut HandoffMessage) -> Result<()> {
    let dependencies = &goal.spec.after;
    let run_dir = context.store().run_dir(&goal.run);
    let reports =
        dependencies.iter().take(MOST_REPORTS).map(|id| (id, run_dir.join(id.as_str()).join(files::REPORT)));
    if message.is_inline() {
        for (id, path) in reports {
            let report = encoding::decode_lossy(&disk::read_regular(&path)?.unwrap_or_default());
            message.append_document(&format!("Report of {id}, which this goal depends on"), &report);
        }
    } else if !dependencies.is_empty() {
        let title = match dependencies.len() {
            1 => "Report of the goal".to_owned(),
            count if count <= MOST_REPORTS => "Reports of the goals".to_owned(),
            count => format!("Reports of the first {MOST_REPORTS} of the {count} goals"),
        };
        let paths = joined(reports.map(|(_, path)| path_on_one_line(&path)), ", ");
        message.add_line(format!("{title} that this one depends on: {paths}"));
    }
    Ok(())
}

fn name_checklist(context: &Context, message: &mut HandoffMessage) -> Result<()> {
    const TITLE: &str = "The project's review checklist";
    let Some((path, text)) = project::review_checklist(context)? else { return Ok(()) };
    if !message.is_inline() {
        message.add_line(format!("{TITLE}: {}", path_on_one_line(&path)));
    }
    // A host may refuse to read outside the worktree and the run's directory.
    if message.is_inline() || message.is_unattended() {
        message.append_document(TITLE, &text);
    }
    Ok(())
}

fn quote_comments(context: &Context, goal: &Goal, message: &mut HandoffMessage) -> Result<()> {
    let on_goal = comments::on_goal(message.package).into_iter().map(|comment| ("this goal", comment));
    let on_run = comments::on_run(&context.store().open(&goal.run)?)?;
    let mut all: Vec<_> =
        on_goal.chain(on_run.into_iter().map(|comment| ("the whole run", comment))).collect();
    // What a worker has written must not reach its reviewer as if a person had asked for it.
    all.retain(|(_, comment)| !comment.actor.as_ref().is_some_and(|actor| goal.was_worked_on_by(actor)));
    all.sort_by_key(|(_, comment)| comment.at);

    let left_out = all.len().saturating_sub(MOST_COMMENTS);
    if left_out > 0 {
        let log = command_for(goal, "log");
        message.append_paragraph(&format!("`{log}` has {}.", counted(left_out, "earlier comment")));
    }
    for (subject, comment) in &all[left_out..] {
        let author = comment.actor.as_ref().map_or("Someone", |actor| actor.as_str());
        let text = quoted(&shortened(&secret::redact(&comment.text), LONGEST_COMMENT));
        message.append_paragraph(&format!("{author} commented on {subject}, at {:.0}:\n{text}", comment.at));
    }
    Ok(())
}
