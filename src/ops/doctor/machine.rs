//! Checks what `drive` needs from this machine: the agent hosts, and confinement.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use crate::{hosts, model::agent::BuiltInHost, os::process, sandbox};

/// Whether one built-in host is installed.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct HostCheck {
    /// The name to pass to `--agent`.
    pub name: BuiltInHost,
    /// Whether its program is on the PATH.
    pub installed: bool,
    /// Where that program is.
    pub path: Option<PathBuf>,
    /// The npm package that installs it.
    pub package: &'static str,
}

/// Whether a command can be confined.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ConfinementCheck {
    /// Whether a trial command ran in the sandbox.
    pub works: bool,
    /// Why it did not.
    pub cause: Option<String>,
    /// What to do about that, for each kind of machine.
    pub remedies: Vec<Remedy>,
}

/// How to make confinement work on one kind of machine.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Remedy {
    /// When this remedy applies.
    pub when: &'static str,
    /// The command to run.
    pub command: String,
}

/// The hosts are only looked up. Running them would take seconds, and some write in the home directory.
pub(super) fn check_hosts() -> Vec<HostCheck> {
    let check = |name: BuiltInHost| {
        let path = process::find_program(&name.to_string());
        HostCheck { name, installed: path.is_some(), path, package: hosts::runner_of(name).package() }
    };
    BuiltInHost::ALL.map(check).into()
}

pub(super) fn check_confinement() -> ConfinementCheck {
    match sandbox::require_bubblewrap() {
        Ok(()) => ConfinementCheck { works: true, cause: None, remedies: Vec::new() },
        Err(error) => ConfinementCheck { works: false, cause: Some(error.to_string()), remedies: remedies() },
    }
}

fn remedies() -> Vec<Remedy> {
    let installed = process::find_program("bwrap").and_then(|path| path.canonicalize().ok());
    let mut remedies = Vec::new();
    if installed.is_none() {
        remedies.push(Remedy {
            when: "bubblewrap is not installed (on Fedora, use dnf)",
            command: "sudo apt-get install bubblewrap".to_owned(),
        });
    }
    let program = installed.unwrap_or_else(|| "/usr/bin/bwrap".into());
    let profile = format!("abi <abi/4.0>, profile bwrap {program:?} flags=(unconfined) {{ userns, }}");
    remedies.push(Remedy {
        when: "on Ubuntu 24.04, AppArmor lets only the programs that it lists make user namespaces",
        command: format!(
            "echo {} | sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser --replace /etc/apparmor.d/bwrap",
            shlex::try_quote(&profile).unwrap_or_default()
        ),
    });
    remedies.push(Remedy {
        when: "in Docker, the default profiles forbid namespaces and a new /proc; start the container with",
        command: "docker run --security-opt seccomp=unconfined --security-opt apparmor=unconfined \
                  --security-opt systempaths=unconfined IMAGE"
            .to_owned(),
    });
    remedies
}
