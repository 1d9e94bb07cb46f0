//! Runs the configuration's `notify` command when a goal needs a person, and when `drive` ends.

use std::{
    path::Path,
    process::Stdio,
    sync::{
        Arc,
        mpsc::{self, Sender},
    },
    thread::JoinHandle,
    time::Duration,
};

use serde::Serialize;
use serde_json::json;

use super::{Driven, DrivenGoal};
use crate::{
    Error, Progress, Result,
    error::IoContext,
    formats::secret,
    model::{ids::RunId, text::one_line},
    ops::Context,
    os::{
        disk,
        process::{self, ProcessGroup},
    },
    workflow::project,
};

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// What the command finds on stdin.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Notice<'a> {
    NeedsPerson {
        run_id: &'a RunId,
        #[serde(flatten)]
        goal: &'a DrivenGoal,
    },
    RunEnded {
        #[serde(flatten)]
        summary: &'a Driven,
        error: Option<Error>,
    },
    /// `drive` has ended with no summary, because the run can no longer be read.
    #[serde(rename = "run-ended")]
    DriveFailed { run_id: &'a RunId, complete: bool, error: &'a Error },
}

/// Runs the command once for each notice, in order, on a thread of its own. So a slow one delays no goal.
pub struct Notifier {
    notices: Sender<String>,
    thread: JoinHandle<()>,
}

impl Notifier {
    /// Returns `None` if the configuration has no such command, and refuses one that is not approved.
    pub fn start(context: &Context) -> Result<Option<Self>> {
        let Some(command) = context.config()?.notify.clone() else { return Ok(None) };
        project::require_trusted(context, [&command])?;
        let dir = project::scheduler_dir(context)?;
        let progress: Arc<dyn Progress> = context.options.progress.clone();
        let (notices, queue) = mpsc::channel::<String>();
        let thread = std::thread::spawn(move || {
            for notice in queue {
                match run_command(&command, &dir, &notice) {
                    Ok(None) => {}
                    Ok(Some(failure)) => progress.warn(&format!("the notify command {failure}")),
                    Err(error) => progress.warn(&format!("the notify command could not be run: {error}")),
                }
            }
        });
        Ok(Some(Self { notices, thread }))
    }

    pub fn send(&self, notice: &Notice) {
        let _ = self.notices.send(format!("{}\n", json!(notice)));
    }

    /// Waits until every notice has been handed over.
    pub fn finish(self) {
        drop(self.notices);
        let _ = self.thread.join();
    }
}

/// Returns how the command failed, if it did.
fn run_command(line: &str, dir: &Path, notice: &str) -> Result<Option<String>> {
    let temp_dir = std::env::temp_dir();
    let input = disk::unnamed_file(notice.as_bytes())?;
    let mut errors = disk::unnamed_file(b"")?;

    let mut command = process::command("sh");
    command.args(["-c", line]).current_dir(dir).stdin(input).stdout(Stdio::null());
    command.stderr(errors.try_clone().with_path(&temp_dir)?);
    Ok(match ProcessGroup::run(&mut command, TIME_LIMIT)? {
        Some(status) if status.success() => None,
        Some(status) => {
            let errors =
                secret::redact(&String::from_utf8_lossy(&disk::log_tail(&mut errors).with_path(&temp_dir)?));
            Some(format!("failed ({status}) {}", one_line(errors.lines().last().unwrap_or_default())))
        }
        None => Some(format!("was ended after {} seconds", TIME_LIMIT.as_secs())),
    })
}
