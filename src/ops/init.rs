//! `init`: sets a repository up.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::Result;

/// Approve the commands in the configuration
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Init {
    /// Approve the exact `setup` and `verify` commands that the configuration has now
    #[arg(long)]
    pub trust: bool,
}

/// What was set up.
#[derive(Debug, Clone, Serialize)]
pub struct Initialised {
    /// The commands that were approved.
    pub trusted: Vec<String>,
}

impl Operation for Init {
    type Outcome = Initialised;

    fn run(self, context: &Context) -> Result<Initialised> {
        context.author(&Who::default())?;
        let config = context.config()?;
        let trusted: Vec<_> =
            config.setup.iter().chain(&config.verify).filter(|_| self.trust).cloned().collect();
        context.store().local().trust(&trusted)?;
        Ok(Initialised { trusted })
    }
}
