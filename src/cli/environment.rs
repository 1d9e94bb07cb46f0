//! Reads the `WORK_PACKAGE_*` variables. An empty variable counts as unset.

use std::{ffi::OsString, fmt::Display, str::FromStr};

use crate::{
    Error, Result,
    model::event::AgentRole,
    ops::{Options, Who},
};

/// Reads the options that every operation gets from the environment.
pub fn options() -> Result<Options> {
    Ok(Options {
        worktree_root: parse("WORK_PACKAGE_WORKTREE_ROOT")?,
        defaults: Who {
            run: parse("WORK_PACKAGE_RUN")?,
            goal: parse("WORK_PACKAGE_GOAL")?,
            actor: parse("WORK_PACKAGE_ACTOR")?,
        },
        confined: parse::<String>("WORK_PACKAGE_CONFINED")?.is_some(),
        own_program: std::env::current_exe().ok(),
        ..Options::default()
    })
}

/// The role that `exec` has given the agent that runs this command.
pub fn agent_role() -> Option<AgentRole> {
    let name = get("WORK_PACKAGE_ROLE")?;
    let ignore_case = true;
    clap::ValueEnum::from_str(name.to_str()?, ignore_case).ok()
}

/// Returns a variable's value as it is.
pub fn get(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// Parses a variable's value. A malformed value is a usage error.
pub fn parse<T: FromStr<Err: Display>>(name: &str) -> Result<Option<T>> {
    let Some(value) = get(name) else { return Ok(None) };
    let malformed =
        |cause: &dyn Display| Error::usage(format!("{name}: {cause}"), "Correct that variable, or unset it.");
    let text = value.to_str().ok_or_else(|| malformed(&"it is not UTF-8"))?;
    text.parse().map(Some).map_err(|cause| malformed(&cause))
}
