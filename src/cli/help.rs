//! The commands grouped by who uses them, with examples. `--help` and the man pages show this table.

use anstyle::Style;
use clap::{Command, CommandFactory};

use super::args::Cli;

/// The commands that one kind of user needs.
pub struct HelpGroup {
    pub title: &'static str,
    /// Each example starts with its command's name. Commands are listed in the order of their examples.
    examples: &'static [&'static str],
}

pub const GROUPS: &[HelpGroup] = &[
    HelpGroup {
        title: "The main job, for the scheduler",
        examples: &[
            "create --run r1 --goal api --brief issue.md --paths-file scope.json",
            "create --run r1 --goal cli --brief cli.md --path src/cli --after api --verify 'make test'",
            "review --run r1 --goal api",
            "verify --run r1 --goal api --clean",
            "record --run r1 --goal api --status verified --verification '42 tests pass'",
            "record --run r1 --goal api --status blocked --reason 'The schema is undecided'",
            "land --run r1 --goal api",
            "clean --run r1 --goal api",
        ],
    },
    HelpGroup {
        title: "For the scheduler of many goals",
        examples: &[
            "plan --run r1 --file plan.yaml",
            "next --run r1",
            "start --run r1 --goal api --worker worker-1",
            "scope --run r1 --goal api --add Cargo.toml --reason 'It needs a new crate'",
            "rebase --run r1 --goal api",
            "decide --run r1 --goal api --waive F2 --reason 'It is tracked elsewhere'",
            "transfer --run r1 --goal api --to worker-2",
            "contract --run r1 --name FSD-SHOP --revision 1.1.0 --readiness READY_FOR_SLICE",
            "uat --run r1 --fix-now 'The total is wrong after a refund'",
        ],
    },
    HelpGroup {
        title: "For whoever runs agents, and for their hosts",
        examples: &[
            "drive --run r1 --agent claude --land --max-cost 20",
            "drive --run r1 --worker ~/worker.sh --reviewer ~/reviewer.sh --land",
            "handoff --run r1 --goal api --role worker",
            "exec --run r1 --goal api -- ~/worker.sh",
            "hook < payload.json",
            "mcp --role worker",
        ],
    },
    HelpGroup {
        title: "For workers",
        examples: &["heartbeat --run r1 --goal api", "comment --run r1 --goal api 'The old route stays'"],
    },
    HelpGroup {
        title: "For reviewers",
        examples: &[
            "diff --run r1 --goal api --since 1",
            "page --run r1 --output review.html",
            "verdict --run r1 --goal api --spec pass --quality pass",
            "verdict --run r1 --goal api --file verdict.md",
            "log --run r1 --goal api",
        ],
    },
    HelpGroup {
        title: "For CI, and for anyone who asks how things stand",
        examples: &[
            "check --paths-file scope.json --base origin/main --head HEAD --format github",
            "check --run r1 --goal api",
            "check --paths-file scope.json --print-digest",
            "status --run r1",
            "status --run r1 --require-complete --format junit",
        ],
    },
    HelpGroup {
        title: "For whoever sets it up",
        examples: &[
            "init --host claude",
            "init --trust",
            "pool fill 2",
            "doctor --repair",
            "completions bash",
            "man --output ~/.local/share/man/man1",
        ],
    },
];

const LONG_HELP_HINT: &str = "`work-package --help` adds an example of each command.";
const COMMAND_HELP_HINT: &str = "`work-package COMMAND --help` shows a command's flags.";
const HEADING: Style = Style::new().bold().underline();
const EXAMPLE: Style = Style::new().dimmed();

fn command_name(example: &str) -> &str {
    example.split_once(' ').map_or(example, |(name, _)| name)
}

impl HelpGroup {
    /// Looks up the group's commands in `root`, in the order in which they are listed.
    pub fn commands<'a>(&self, root: &'a Command) -> Vec<&'a Command> {
        let mut names: Vec<_> = self.examples.iter().map(|example| command_name(example)).collect();
        names.dedup();
        names.into_iter().filter_map(|name| root.find_subcommand(name)).collect()
    }
}

/// Returns the examples of the command `name`, as whole command lines.
pub fn examples(name: &str) -> Vec<String> {
    GROUPS
        .iter()
        .flat_map(|group| group.examples)
        .filter(|example| command_name(example) == name)
        .map(|example| format!("work-package {example}"))
        .collect()
}

/// Builds the parser with the groups and examples in its help text.
pub fn command_with_full_help() -> Command {
    let root = Cli::command();
    let short_list = command_list(&root, HelpLength::Short);
    let long_list = command_list(&root, HelpLength::Long);
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}{{after-help}}\n\n{HEADING}Options:{HEADING:#}\n{{options}}"
    );
    root.help_template(template)
        .after_help(format!("{short_list}\n{LONG_HELP_HINT}\n{COMMAND_HELP_HINT}"))
        .after_long_help(format!("{long_list}\n{COMMAND_HELP_HINT}"))
        .mut_subcommands(with_examples_section)
}

fn with_examples_section(command: Command) -> Command {
    let lines = examples(command.get_name()).join("\n  ");
    let section = format!("{HEADING}Examples:{HEADING:#}\n  {lines}");
    let after_help = match command.get_after_help() {
        Some(existing) => format!("{}\n\n{section}", existing.ansi()),
        None => section,
    };
    command.after_help(after_help)
}

#[derive(Clone, Copy, PartialEq)]
enum HelpLength {
    /// For `-h`.
    Short,
    /// For `--help`, which adds an example under each command.
    Long,
}

/// Lists every command under its group's title.
///
/// Clap cannot put headings between subcommands. So we let it align and wrap one flat list, and
/// then insert the titles and examples between the entries.
fn command_list(root: &Command, length: HelpLength) -> String {
    let all_commands = GROUPS.iter().flat_map(|group| group.commands(root));
    let mut entries = aligned_entries(all_commands).into_iter();
    let mut sections = Vec::new();
    for group in GROUPS {
        let mut section = format!("{HEADING}{}:{HEADING:#}\n", group.title);
        for (command, entry) in group.commands(root).into_iter().zip(&mut entries) {
            section += &entry;
            if length == HelpLength::Long {
                section += &format!("      {EXAMPLE}{}{EXAMPLE:#}\n", examples(command.get_name())[0]);
            }
        }
        sections.push(section);
    }
    sections.join("\n")
}

/// Has clap lay out the name and description of each command. An entry may take several lines.
fn aligned_entries<'a>(commands: impl Iterator<Item = &'a Command>) -> Vec<String> {
    let ordered = commands.enumerate().map(|(index, command)| command.clone().display_order(index));
    let list = Command::new("list")
        .max_term_width(110)
        .disable_help_subcommand(true)
        .subcommands(ordered)
        .help_template("Commands:\n{subcommands}")
        .render_help()
        .ansi()
        .to_string();

    let mut entries: Vec<String> = Vec::new();
    for line in list.lines().skip(1) {
        let is_continuation = line.starts_with("   ");
        match entries.last_mut() {
            Some(entry) if is_continuation => entry.extend([line, "\n"]),
            _ => entries.push(format!("{line}\n")),
        }
    }
    entries
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn every_command_is_in_one_group_with_an_example() {
        let root = Cli::command();
        let listed: Vec<_> = GROUPS.iter().flat_map(|group| group.commands(&root)).collect();
        for command in root.get_subcommands().filter(|command| !command.is_hide_set()) {
            let places = listed.iter().filter(|listed| listed.get_name() == command.get_name()).count();
            assert_eq!(places, 1, "`{}` needs its examples in one place in GROUPS", command.get_name());
        }
    }

    #[test]
    fn every_example_parses() {
        for example in GROUPS.iter().flat_map(|group| group.examples) {
            let line = example.split_once(" < ").map_or(*example, |(line, _input)| line);
            let words = shlex::split(&format!("work-package {line}")).unwrap();
            let cli = Cli::try_parse_from(words).unwrap_or_else(|error| panic!("{example}: {error}"));
            cli.command.require_format(cli.format).unwrap();
        }
    }

    /// Clap lets a flattened struct leak into its command. The struct's doc comment becomes the
    /// description of a command that has none, and its heading applies to the flags after it.
    #[test]
    fn no_command_shows_what_it_flattens() {
        let root = Cli::command();
        let mut descriptions = std::collections::HashSet::new();
        for command in root.get_subcommands() {
            let name = command.get_name();
            let about = command.get_about().map(ToString::to_string);
            assert!(about.is_some() && descriptions.insert(about), "`{name}` has no description of its own");
            let long = command.get_long_about().map(ToString::to_string).unwrap_or_default();
            assert!(!long.contains("Which goal a request is about"), "`{name}`: {long}");
            for flag in command.get_arguments() {
                let id = flag.get_id().as_str();
                let is_under_selection = flag.get_help_heading() == Some("Selection");
                assert!(
                    !is_under_selection || ["run", "goal", "actor"].contains(&id),
                    "`{name}` lists {id} under Selection"
                );
                assert!(flag.get_help().is_some() || flag.is_hide_set(), "`{name}` does not explain {id}");
            }
        }
    }
}
