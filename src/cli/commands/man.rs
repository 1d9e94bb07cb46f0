//! `man`: prints one man page, or writes them all to a directory.

use std::{fs, io, path::Path, process::ExitCode};

use clap::{Command, CommandFactory};
use clap_mangen::{
    Man,
    roff::{Roff, bold, roman},
};

use crate::{
    Error, Result,
    cli::{
        app::App,
        args::{Cli, ManArgs},
        help,
        output::print_bytes,
    },
    error::IoContext,
};

const PROGRAM: &str = "work-package";

pub fn run(app: &App, args: ManArgs) -> Result<ExitCode> {
    let mut root = Cli::command().disable_help_subcommand(true);
    // Building gives each subcommand its full name and the global flags.
    root.build();

    if let Some(directory) = args.output {
        let directory = app.directory.join(directory);
        fs::create_dir_all(&directory).with_path(&directory)?;
        write_pages(&root, &directory)?;
        return Ok(ExitCode::SUCCESS);
    }
    let command = match args.command {
        None => &root,
        Some(name) => root.find_subcommand(&name).ok_or_else(|| {
            Error::usage(format!("there is no command `{name}`"), "Pass --help to list them.")
        })?,
    };
    print_bytes(&render_page(command).with_path("the man page")?)
}

/// Writes the page of `command`, and those of all the commands under it.
fn write_pages(command: &Command, directory: &Path) -> Result<()> {
    let file = directory.join(Man::new(command.clone()).get_filename());
    render_page(command).and_then(|page| fs::write(&file, page)).with_path(&file)?;
    for subcommand in command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()) {
        write_pages(subcommand, directory)?;
    }
    Ok(())
}

fn render_page(command: &Command) -> io::Result<Vec<u8>> {
    let source = format!("{PROGRAM} {}", env!("CARGO_PKG_VERSION"));
    let man = Man::new(command.clone()).source(source);
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    synopsis(command).to_writer(&mut page)?;
    man.render_description_section(&mut page)?;
    man.render_options_section(&mut page)?;

    let mut ending = Roff::new();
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

/// Uses the usage line of `--help`, because clap_mangen's synopsis leaves out the values of flags.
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
