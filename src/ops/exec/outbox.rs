//! The outbox: the directory in which an agent writes its report or verdict.
//!
//! The package is read-only to a confined agent. Making one file in it writable would not be enough,
//! because editors save by renaming a new file over the old one.
//!
//! A handoff that was printed outside `exec` names the package's form, so writing to that counts too.

use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use crate::{
    Code, Result,
    error::IoContext,
    formats::{encoding, forms, report},
    model::{event::AgentRole, files, goal::Goal, limits},
    os::disk,
    sandbox::read_untrusted,
    store::Package,
};

/// One agent's outbox. It holds both the report and the verdict form, but only the form that belongs
/// to the agent's role is collected.
pub(super) struct Outbox {
    pub dir: PathBuf,
    role: AgentRole,
    /// The agent's own form as it was before the agent ran, to tell whether the agent has written in it.
    original_form: Vec<u8>,
    /// The package's file for the agent's own form, and when it was last changed before the agent ran.
    pub form_in_package: PathBuf,
    form_in_package_modified_at: Option<SystemTime>,
}

impl Outbox {
    /// Makes the outbox, with the current report and a blank verdict form. This replaces any earlier outbox.
    pub fn create(package: &Package, role: AgentRole) -> Result<Self> {
        let dir = package.outbox(role);
        if role == AgentRole::Worker {
            recover_report(package)?;
        }
        disk::remove_tree(&dir)?;
        fs::create_dir_all(&dir).with_path(&dir)?;

        let report = report_for(package, role)?;
        let verdict = blank_verdict_form(&package.goal);
        disk::replace(&dir.join(files::REPORT), &report, 0o666)?;
        disk::replace(&dir.join(files::VERDICT), &verdict, 0o666)?;
        let (original_form, form_in_package) = match role {
            AgentRole::Worker => (report, package.path(files::REPORT)),
            AgentRole::Reviewer => (verdict, package.round_path(package.goal.rounds.len(), files::VERDICT)),
        };
        let form_in_package_modified_at = modified_at(&form_in_package);
        Ok(Self { dir, role, original_form, form_in_package, form_in_package_modified_at })
    }

    pub fn report_path(&self) -> PathBuf {
        self.dir.join(files::REPORT)
    }

    pub fn verdict_path(&self) -> PathBuf {
        self.dir.join(files::VERDICT)
    }

    /// The form that belongs to the other role, which the agent may only read.
    pub fn read_only_form(&self) -> PathBuf {
        match self.role {
            AgentRole::Worker => self.verdict_path(),
            AgentRole::Reviewer => self.report_path(),
        }
    }

    pub fn own_form(&self) -> PathBuf {
        match self.role {
            AgentRole::Worker => self.report_path(),
            AgentRole::Reviewer => self.verdict_path(),
        }
    }

    /// Reads the agent's own form. Returns `None` if the form is missing or unchanged.
    pub fn read_filled_form(&self) -> Result<Option<Vec<u8>>> {
        self.read_if_filled(&self.own_form())
    }

    /// Reads the package's form, if that was filled in while the agent ran.
    pub fn read_filled_form_in_package(&self) -> Result<Option<Vec<u8>>> {
        if modified_at(&self.form_in_package) == self.form_in_package_modified_at {
            return Ok(None);
        }
        self.read_if_filled(&self.form_in_package)
    }

    fn read_if_filled(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let limit = if self.role == AgentRole::Worker { limits::REPORT } else { limits::VERDICT };
        Ok(read_untrusted(path, limit)?.filter(|form| *form != self.original_form))
    }

    pub fn remove(self) -> Result<()> {
        disk::remove_tree(&self.dir)
    }
}

/// The report that the agent starts with.
///
/// If the last report blocked the goal or asked for scope, someone has resumed the goal since. A worker gets
/// that report with those lines quoted, or else they would stop the goal again.
fn report_for(package: &Package, role: AgentRole) -> Result<Vec<u8>> {
    let report = package.report()?;
    if role == AgentRole::Reviewer {
        return Ok(report);
    }
    Ok(report::with_requests_quoted(&encoding::decode_lossy(&report)).map_or(report, String::into_bytes))
}

/// The verdict form for the goal's latest round. `review` writes that form before it records the round, so
/// the round is left out of the goal here too.
fn blank_verdict_form(goal: &Goal) -> Vec<u8> {
    let mut before_round = goal.clone();
    let latest_round = before_round.rounds.pop();
    let ignored_paths = latest_round.map(|round| round.frozen.ignored_paths).unwrap_or_default();
    forms::verdict_form(&before_round, &ignored_paths).into_bytes()
}

/// When `exec` is killed, the worker's report stays in the outbox. This copies such a report into the
/// package, unless the package has a newer one.
fn recover_report(package: &Package) -> Result<()> {
    let in_outbox = package.form_in_outbox(AgentRole::Worker);
    let in_package = package.path(files::REPORT);
    match read_untrusted(&in_outbox, limits::REPORT) {
        Ok(Some(report)) if modified_at(&in_outbox) > modified_at(&in_package) => {
            disk::replace(&in_package, &report, 0o666)
        }
        // The caller empties the outbox next, which would lose a report that we merely failed to read.
        Err(error) if error.code() == Code::Io => Err(error),
        _ => Ok(()),
    }
}

fn modified_at(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata().and_then(|metadata| metadata.modified()).ok()
}
