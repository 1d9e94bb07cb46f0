//! What every command needs to get from a request to a printed outcome.

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use super::{environment, format::FormatFlag, narrator::Narrator, output::Output};
use crate::{
    Result,
    ops::{Context, Operation, Options},
    render::Render,
};

/// The directory and the streams of this process.
pub struct App {
    /// The value of `-C`, or the current directory.
    pub directory: PathBuf,
    pub output: Output,
    pub narrator: Arc<Narrator>,
}

impl App {
    pub fn new(directory: Option<PathBuf>, format: Option<FormatFlag>) -> Self {
        let output = Output::new(format);
        let narrator = Arc::new(Narrator::new(output.actions));
        Self { directory: directory.unwrap_or_else(|| ".".into()), output, narrator }
    }

    /// Returns the environment's options, with progress and warnings going to the narrator.
    pub fn options(&self) -> Result<Options> {
        Ok(Options { progress: self.narrator.clone(), ..environment::options()? })
    }

    pub fn open_context(&self) -> Result<Context> {
        Context::open(&self.directory, self.options()?)
    }

    /// Runs an operation, and then clears the progress bar.
    pub fn run<O: Operation>(&self, request: O) -> Result<O::Outcome> {
        let outcome = self.open_context().and_then(|context| request.run(&context));
        self.narrator.finish();
        outcome
    }

    pub fn run_and_print<O: Operation<Outcome: Render>>(&self, request: O) -> Result<ExitCode> {
        self.output.print(&self.run(request)?)
    }
}
