//! Edits that were made after a goal was verified. They do not land.

use std::collections::BTreeMap;

use crate::{
    Code, Result,
    model::{
        goal::Goal,
        path::RepoPath,
        round::Frozen,
        text::some_of,
        tree::{Change, change_at},
    },
    ops::Context,
    scan::Keep,
};

impl Context {
    /// Warns of edits that are newer than the round. The landing is done, so nothing here fails it.
    pub(super) fn warn_of_late_edits(&self, goal: &Goal, frozen: &Frozen) -> Vec<RepoPath> {
        let late = self.late_edits(goal, frozen).unwrap_or_else(|error| {
            if error.code() != Code::WorktreeMissing {
                self.progress().warn(&format!("{} could not be checked for later edits: {error}", goal.id));
            }
            Vec::new()
        });
        if !late.is_empty() {
            self.progress().warn(&format!(
                "{} was edited after it was verified; that did not land, and stays in its workspace: {}",
                goal.id,
                some_of(&late)
            ));
        }
        late
    }

    /// The paths at which the workspace is no longer as it was frozen.
    pub(crate) fn late_edits(&self, goal: &Goal, frozen: &Frozen) -> Result<Vec<RepoPath>> {
        let observed = self.observe(goal, Keep::Nothing, false)?;
        let (now, reviewed) = (&observed.judgement.changes, self.repo.diff(observed.base_tree, frozen.tree)?);
        let added = now.iter().filter(|change| !holds(&reviewed, change));
        let undone =
            reviewed.iter().filter(|change| goal.spec.paths.contains(&change.path) && !holds(now, change));
        // What each such path holds now. An edit that was undone is back at the base's version.
        let mut late: BTreeMap<_, _> = undone.map(|change| (&change.path, change.old)).collect();
        late.extend(added.map(|change| (&change.path, change.new)));
        if !goal.spec.in_place {
            late.extend(observed.judgement.violations.iter().map(|violation| (&violation.path, None)));
        } else if !late.is_empty() {
            // The checkout is shared, with its user outside the scope and with later goals inside it.
            let later = self.rounds_built_on(goal)?;
            late.retain(|path, version| {
                !later.iter().any(|round| self.repo.has_at(round.tree, path, *version))
            });
        }
        Ok(late.into_keys().cloned().collect())
    }
}

fn holds(sorted: &[Change], change: &Change) -> bool {
    change_at(sorted, &change.path) == Some(change)
}
