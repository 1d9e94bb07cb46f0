//! One run of the program: its surroundings, and the way from a request to its printed outcome.

use std::{env, path::PathBuf, process::ExitCode, str::FromStr, sync::Arc};

use super::{
    ci::{AnyFormat, RunnerProgress},
    output::{Output, Runner},
    terminal::Narrator,
};
use crate::{
    Error, Progress, Result,
    ops::{Context, Operation, Options, Who},
    render::Render,
};

pub struct Session {
    pub directory: PathBuf,
    pub output: Output,
    pub narrator: Arc<Narrator>,
}

impl Session {
    pub fn new(directory: Option<PathBuf>, format: Option<AnyFormat>) -> Self {
        Self {
            directory: directory.unwrap_or_else(|| ".".into()),
            output: Output::asked(format),
            narrator: Arc::default(),
        }
    }

    /// What the environment says.
    pub fn options(&self) -> Result<Options> {
        let root = variable::<PathBuf>("WORK_PACKAGE_WORKTREE_ROOT")?;
        Ok(Options {
            defaults: Who {
                run: variable("WORK_PACKAGE_RUN")?,
                goal: variable("WORK_PACKAGE_GOAL")?,
                actor: variable("WORK_PACKAGE_ACTOR")?,
            },
            worktree_root: root,
            confined: variable::<String>("WORK_PACKAGE_CONFINED")?.is_some(),
            progress: self.progress(),
            ..Options::default()
        })
    }

    fn progress(&self) -> Arc<dyn Progress> {
        match self.output.runner {
            Runner::Absent => self.narrator.clone(),
            runner => Arc::new(RunnerProgress { narrator: self.narrator.clone(), runner }),
        }
    }

    pub fn context(&self) -> Result<Context> {
        Context::open(&self.directory, self.options()?)
    }

    /// Carries out a request, and clears the progress bar away.
    pub fn perform<O: Operation>(&self, request: O) -> Result<O::Outcome> {
        let outcome = self.context().and_then(|context| request.run(&context));
        self.narrator.finish();
        outcome
    }

    /// Carries out a request, and prints its outcome.
    pub fn answer<O: Operation<Outcome: Render>>(&self, request: O) -> Result<ExitCode> {
        self.output.outcome(&self.perform(request)?)
    }
}

/// An environment variable. One that is empty is not set.
fn variable<T: FromStr<Err: std::fmt::Display>>(name: &str) -> Result<Option<T>> {
    let text = env::var_os(name).filter(|value| !value.is_empty());
    let refuse =
        |cause: String| Error::usage(format!("{name}: {cause}"), "Correct that variable, or unset it.");
    let parse = |text: std::ffi::OsString| {
        text.to_str()
            .ok_or_else(|| refuse("it is not UTF-8".to_owned()))?
            .parse()
            .map_err(|cause: T::Err| refuse(cause.to_string()))
    };
    text.map(parse).transpose()
}
