//! Finds the edits that were made after a goal was verified. They do not land.

use std::collections::BTreeMap;

use crate::{
    Code, Result,
    landing::checkouts,
    model::{
        goal::Goal,
        path::RepoPath,
        round::Frozen,
        text::some_of,
        tree::{Change, change_at},
    },
    scan::Keep,
    workflow::{context::Context, inspection},
};

/// The landing is done by now, so a failure here is only a warning.
pub fn find_and_warn(context: &Context, goal: &Goal, frozen: &Frozen) -> Vec<RepoPath> {
    let id = &goal.id;
    match find(context, goal, frozen) {
        Ok(paths) if !paths.is_empty() => {
            context.progress().warn(&format!(
                "{id} was edited after it was verified; that did not land, and stays in its workspace: {}",
                some_of(&paths)
            ));
            paths
        }
        Err(error) if error.code() != Code::WorktreeMissing => {
            context.progress().warn(&format!("{id} could not be checked for later edits: {error}"));
            Vec::new()
        }
        _ => Vec::new(),
    }
}

/// The paths at which the workspace is no longer as it was frozen.
fn find(context: &Context, goal: &Goal, frozen: &Frozen) -> Result<Vec<RepoPath>> {
    let repo = &context.repo;
    let inspection = inspection::inspect(context, goal, Keep::Nothing)?;
    let now = &inspection.judgement.changes;
    let reviewed = repo.diff(inspection.base_tree, frozen.tree)?;
    let is_among = |changes: &[Change], change: &Change| change_at(changes, &change.path) == Some(change);

    // Each edited path, with the version that it has now.
    let mut edited = BTreeMap::new();
    for undone in
        reviewed.iter().filter(|change| goal.spec.paths.contains(&change.path) && !is_among(now, change))
    {
        edited.insert(&undone.path, undone.old);
    }
    for added in now.iter().filter(|change| !is_among(&reviewed, change)) {
        edited.insert(&added.path, added.new);
    }

    if !goal.spec.in_place {
        edited.extend(inspection.judgement.violations.iter().map(|violation| (&violation.path, None)));
    } else if !edited.is_empty() {
        // The checkout is shared. Edits outside the scope are the user's, and those inside may be a later goal's.
        let later = checkouts::in_place_rounds_above(context.store(), goal)?;
        edited
            .retain(|path, version| !later.iter().any(|round| repo.has_file_at(round.tree, path, *version)));
    }
    Ok(edited.into_keys().cloned().collect())
}
