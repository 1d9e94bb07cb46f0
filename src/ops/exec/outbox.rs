//! The directory in which an agent writes its form. Editors save by renaming, so a writable file
//! in the read-only package would not do.

use std::{fs, path::PathBuf};

use crate::{
    Result,
    error::IoContext,
    formats::{encoding, forms},
    model::{event::AgentRole, files, limits},
    os::disk,
    sandbox::read_untrusted,
    store::Package,
};

/// An outbox that is filled with both forms. Only that of its role is taken in.
pub(super) struct Outbox {
    pub dir: PathBuf,
    role: AgentRole,
    /// That form as it was handed out.
    handed_out: Vec<u8>,
}

/// Where the outbox of `role` is.
pub(crate) fn directory(package: &Package, role: AgentRole) -> PathBuf {
    package.path("outbox").join(role.to_string())
}

impl Outbox {
    pub fn fill(package: &Package, role: AgentRole) -> Result<Self> {
        let dir = directory(package, role);
        if role == AgentRole::Worker {
            rescue_report(package)?;
        }
        disk::remove_tree(&dir)?;
        fs::create_dir_all(&dir).with_path(&dir)?;
        let mut report = package.report()?;
        let earlier = encoding::decode_lossy(&report);
        if role == AgentRole::Worker && forms::report_blocker(&earlier).is_some() {
            // The goal has been let go on since, and the old line must not block it again.
            report = forms::quote_field(&earlier, "status").into_bytes();
        }
        let mut before_round = package.goal.clone();
        let ignored = before_round.rounds.pop().map(|round| round.frozen.ignored_paths).unwrap_or_default();
        let verdict = forms::verdict_form(&before_round, &ignored).into_bytes();
        disk::replace(&dir.join(files::REPORT), &report, 0o666)?;
        disk::replace(&dir.join(files::VERDICT), &verdict, 0o666)?;
        Ok(Self { dir, role, handed_out: if role == AgentRole::Worker { report } else { verdict } })
    }

    /// The form that is the other role's.
    pub fn other_form(&self) -> PathBuf {
        self.dir.join(if self.role == AgentRole::Worker { files::VERDICT } else { files::REPORT })
    }

    /// The agent's own form, if it has written in it.
    pub fn written(&self) -> Result<Option<Vec<u8>>> {
        let bytes = match self.role {
            AgentRole::Worker => read_untrusted(&self.dir.join(files::REPORT), limits::REPORT)?,
            AgentRole::Reviewer => read_untrusted(&self.dir.join(files::VERDICT), limits::VERDICT)?,
        };
        Ok(bytes.filter(|bytes| *bytes != self.handed_out))
    }

    pub fn remove(self) -> Result<()> {
        disk::remove_tree(&self.dir)
    }
}

/// Takes in the report of a worker whose `exec` was killed, unless the package has a newer one.
fn rescue_report(package: &Package) -> Result<()> {
    let (left, kept) =
        (directory(package, AgentRole::Worker).join(files::REPORT), package.path(files::REPORT));
    let modified = |path: &PathBuf| path.symlink_metadata().and_then(|found| found.modified()).ok();
    match read_untrusted(&left, limits::REPORT) {
        Ok(Some(report)) if modified(&left) > modified(&kept) => disk::replace(&kept, &report, 0o666),
        // The outbox is emptied next, and a report that could not be read would go with it.
        Err(error) if error.code() == crate::Code::Io => Err(error),
        _ => Ok(()),
    }
}

/// The verdict with its own `Reviewer:` lines quoted, since `drive` gives it the name that counts.
pub(super) fn unsigned(verdict: &[u8]) -> Result<Vec<u8>> {
    let text = encoding::decode(verdict)?;
    Ok(if crate::formats::verdict::is_json(&text) { text } else { forms::quote_field(&text, "reviewer") }
        .into_bytes())
}
