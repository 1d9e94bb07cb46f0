//! Shell completions and man pages.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{Command, CommandFactory};
use clap_mangen::{
    Man,
    roff::{Roff, bold, roman},
};

use super::{Cli, help, session::Session};
use crate::{Error, Result, error::IoContext};

const PROGRAM: &str = "work-package";

#[derive(Debug, clap::Subcommand)]
pub enum Manual {
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print a man page, or write them all to a directory
    Man {
        /// The command whose page to print [default: the program's own]
        command: Option<String>,
        /// Write every page to this directory, which is made if it is missing
        #[arg(long, value_name = "DIR", conflicts_with = "command")]
        output: Option<PathBuf>,
    },
}

impl Manual {
    pub fn run(self, session: &Session) -> Result<ExitCode> {
        match self {
            Self::Completions { shell } => session.output.document(completions(shell).as_bytes()),
            Self::Man { output: Some(directory), .. } => {
                let directory = session.directory.join(directory);
                fs::create_dir_all(&directory).with_path(&directory)?;
                write_pages(&tree(), &directory)?;
                Ok(ExitCode::SUCCESS)
            }
            Self::Man { command, .. } => {
                let root = tree();
                let unknown =
                    |name| Error::usage(format!("there is no command `{name}`"), "Pass --help to list them.");
                let named = command.map(|name| root.find_subcommand(&name).ok_or_else(|| unknown(name)));
                session.output.document(&page(named.transpose()?.unwrap_or(&root)).with_path("the man page")?)
            }
        }
    }
}

fn completions(shell: clap_complete::Shell) -> String {
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), PROGRAM, &mut script);
    // For bash it spells the hyphen in our name in two ways, and then completes no command's flags.
    String::from_utf8_lossy(&script).replace("work__subcmd__package", "work__package")
}

/// The commands, each with its full name and the global flags.
fn tree() -> Command {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    root
}

fn write_pages(command: &Command, directory: &Path) -> Result<()> {
    let file = directory.join(Man::new(command.clone()).get_filename());
    page(command).and_then(|page| fs::write(&file, page)).with_path(&file)?;
    let mut shown = command.get_subcommands().filter(|command| !command.is_hide_set());
    shown.try_for_each(|command| write_pages(command, directory))
}

fn page(command: &Command) -> io::Result<Vec<u8>> {
    let source = format!("{PROGRAM} {}", env!("CARGO_PKG_VERSION"));
    let (man, mut page, mut ending) = (Man::new(command.clone()).source(source), Vec::new(), Roff::new());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    synopsis(command).to_writer(&mut page)?;
    man.render_description_section(&mut page)?;
    man.render_options_section(&mut page)?;
    if command.get_name() == PROGRAM {
        list_commands(command, &mut ending);
    } else {
        if command.has_subcommands() {
            man.render_subcommands_section(&mut page)?;
        }
        list_examples(command, &mut ending);
        ending.control("SH", ["SEE ALSO"]).text([bold(PROGRAM), roman("(1)")]);
    }
    ending.to_writer(&mut page)?;
    Ok(page)
}

/// The usage line of `--help`. The generator's own shows flags without their values.
fn synopsis(command: &Command) -> Roff {
    let usage = command.clone().render_usage().to_string();
    let mut section = Roff::new();
    section.control("SH", ["SYNOPSIS"]).text([roman(usage.trim_start_matches("Usage: "))]);
    section
}

fn list_commands(root: &Command, page: &mut Roff) {
    page.control("SH", ["COMMANDS"]);
    for group in help::GROUPS {
        page.control("SS", [group.title]);
        for command in group.commands(root) {
            page.control("TP", []).text([bold(format!("{PROGRAM}-{}", command.get_name())), roman("(1)")]);
            page.text([roman(command.get_about().map(ToString::to_string).unwrap_or_default())]);
        }
    }
}

fn list_examples(command: &Command, page: &mut Roff) {
    let examples = help::examples(command.get_name());
    if !examples.is_empty() {
        page.control("SH", ["EXAMPLES"]).control("nf", []);
        for example in examples {
            page.text([roman(example)]);
        }
        page.control("fi", []);
    }
}
