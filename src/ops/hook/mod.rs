//! `hook`: tells a host whether an edit may go ahead.
//!
//! It runs before every edit, also where there is no repository, so it is no [`Operation`](super::Operation):
//! it looks for the goal first, and opens a repository only if one may be there.

mod edit_checker;

use std::path::{Component, Path, PathBuf};

use self::edit_checker::{Agent, EditChecker, package_at};
use super::{Context, Options, Who};
use crate::{
    Code, Error, Result,
    git::Checkout,
    hosts::{Edit, Payload},
    model::event::AgentRole,
    os::disk,
    scan::check_path::{checkouts_above, resolve_write_path},
    workflow::who,
};

/// A host's question, and where it was asked.
#[derive(Debug, Clone)]
pub struct Hook {
    /// What the host sent.
    pub payload: Payload,
    /// The absolute directory that the hook runs in.
    pub dir: PathBuf,
    /// The part that `exec` has given the agent.
    pub role: Option<AgentRole>,
    /// The files in which the environment tells the agent to answer.
    pub outbox: Vec<PathBuf>,
}

impl Hook {
    /// Refuses an edit that must not be made, and inside a goal one that cannot be judged.
    pub fn judge(self, options: &Options) -> Result<()> {
        let cwd = self.dir.join(self.payload.cwd.as_deref().unwrap_or(Path::new("")));
        let reached = |edits: Vec<Edit>| edits.iter().map(|edit| files_reached(&cwd, edit)).collect();
        let files = self.payload.edits.clone().and_then(reached).map(|files: Vec<Vec<_>>| files.concat());
        let outbox: Vec<_> =
            self.outbox.iter().filter_map(|file| resolve_write_path(&self.dir.join(file))).collect();
        let judged: Vec<_> = files.iter().flatten().filter(|file| !outbox.contains(file)).cloned().collect();
        if files.is_ok() && judged.is_empty() {
            return Ok(());
        }

        let cwd = resolve_write_path(&cwd).unwrap_or(cwd);
        let mut search = Search { options, tried: Vec::new() };
        let own = match options.defaults.goal {
            Some(_) => search.named([&cwd, &self.dir].into_iter().chain(&judged))?,
            None => search.working_at(&cwd)?,
        };
        if let Some(checker) = own {
            files?;
            return checker.admit(&judged, Some(Agent { cwd: &cwd, role: self.role }));
        }
        if let Some(goal) = &options.defaults.goal {
            let above: Vec<_> = files?.iter().map(|file| checkouts_above(file)).collect::<Result<_>>()?;
            if above.iter().all(Vec::is_empty) {
                return Ok(());
            }
            let hint = "Correct WORK_PACKAGE_RUN and WORK_PACKAGE_GOAL, or unset them.";
            let cause = format!("the environment names the goal {goal}, which is not to be found from here");
            return Err(Error::new(Code::UnknownGoal, cause, hint));
        }
        // The agent has no goal of its own, so each file answers to the goal that it belongs to.
        for file in &judged {
            let checker = match package_at(file, options)? {
                None => search.working_at(file)?,
                found => found,
            };
            checker.map_or(Ok(()), |checker| checker.admit(std::slice::from_ref(file), None))?;
        }
        Ok(())
    }
}

/// The files that an edit may reach. There are two where `..` follows a link: the system resolves
/// the link first, and a host may tidy the path first.
fn files_reached(cwd: &Path, edit: &Edit) -> Result<Vec<PathBuf>> {
    let written = cwd.join(&edit.path);
    let mut tidied = PathBuf::new();
    for part in written.components() {
        match part {
            Component::ParentDir => drop(tidied.pop()),
            part => tidied.push(part),
        }
    }
    let reach = |path: &PathBuf| match path.file_name().filter(|_| edit.removes) {
        Some(name) => Some(resolve_write_path(disk::parent(path))?.join(name)),
        None => resolve_write_path(path),
    };
    let mut spellings = vec![written, tidied];
    spellings.dedup();
    spellings.iter().map(reach).collect::<Option<_>>().ok_or_else(|| {
        let cause = format!("{} leads through a loop of links", edit.path.display());
        Error::new(Code::BadInput, cause, "Name the file itself.")
    })
}

/// A search for a goal, outwards from a place: a submodule or a nested repository hides none.
struct Search<'a> {
    options: &'a Options,
    /// The checkouts that have turned out to hold no goal.
    tried: Vec<Checkout>,
}

impl Search<'_> {
    /// The goal that the environment names, in the first repository above `places` that has it.
    fn named<'p>(&mut self, places: impl Iterator<Item = &'p PathBuf>) -> Result<Option<EditChecker>> {
        for place in places {
            let found = self.outwards(place, |context| match Who::default().goal_id_if_any(&context)? {
                Some((run, goal)) => EditChecker::find(context, &run, &goal),
                None => Ok(None),
            })?;
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// The goal whose workspace holds `place`.
    fn working_at(&mut self, place: &Path) -> Result<Option<EditChecker>> {
        self.outwards(place, |context| {
            let ids = match context.owner.clone() {
                Some(owner) => Some((owner.run, owner.goal)),
                None => who::in_place_goal(&context, None)?,
            };
            let Some((run, goal)) = ids else { return Ok(None) };
            EditChecker::find(context, &run, &goal)?.map(Some).ok_or_else(|| {
                let cause = format!("this is the worktree of {run}/{goal}, which has no seal");
                Error::new(Code::Tampered, cause, "Have the scheduler run `work-package doctor`.")
            })
        })
    }

    fn outwards(
        &mut self,
        place: &Path,
        ask: impl Fn(Context) -> Result<Option<EditChecker>>,
    ) -> Result<Option<EditChecker>> {
        for checkout in checkouts_above(place)? {
            // A linked worktree is no part of a checkout that it happens to stand in.
            let is_linked = !checkout.name().is_empty();
            if may_have_goals(&checkout, is_linked)? && !self.tried.contains(&checkout) {
                if let Some(checker) = ask(Context::open(&checkout.dir, self.options.clone())?)? {
                    return Ok(Some(checker));
                }
                self.tried.push(checkout);
            }
            if is_linked {
                break;
            }
        }
        Ok(None)
    }
}

/// Whether work-package has ever run in the repository. If not, the hook must not even fail there.
fn may_have_goals(checkout: &Checkout, is_linked: bool) -> Result<bool> {
    let local = Path::new(if is_linked { "../.." } else { "" }).join(crate::git::LOCAL);
    disk::exists(&checkout.git_dir.join(local))
}
