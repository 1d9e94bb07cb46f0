//! `completions`: prints a shell's completion script.

use std::process::ExitCode;

use clap::CommandFactory;

use crate::{
    Result,
    cli::{args::Cli, output::print_bytes},
};

pub fn run(shell: clap_complete::Shell) -> Result<ExitCode> {
    // The generator panics on a closed pipe, so let it write to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "work-package", &mut script);
    // For bash, the generator spells the hyphen in our name in two different ways. Without this
    // fix, the script completes no command's flags.
    let script = String::from_utf8_lossy(&script).replace("work__subcmd__package", "work__package");
    print_bytes(script.as_bytes())
}
