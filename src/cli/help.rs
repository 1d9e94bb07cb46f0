//! Who uses each command, and an example of each. Help, man pages and completions read this table.

use anstyle::Style;
use clap::{Command, CommandFactory};

use super::Cli;

/// The commands that one kind of user needs.
pub struct Group {
    pub title: &'static str,
    /// Each starts with its command's name. A command stands where its first example does.
    examples: &'static [&'static str],
}

pub const GROUPS: &[Group] = &[
    Group {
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
    Group {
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
    Group {
        title: "For whoever runs agents, and for their hosts",
        examples: &[
            "drive --run r1 --worker ~/worker.sh --reviewer ~/reviewer.sh --land",
            "handoff --run r1 --goal api --role worker",
            "exec --run r1 --goal api -- ~/worker.sh",
            "hook < payload.json",
            "mcp --role worker",
        ],
    },
    Group {
        title: "For workers",
        examples: &["heartbeat --run r1 --goal api", "comment --run r1 --goal api 'The old route stays'"],
    },
    Group {
        title: "For reviewers",
        examples: &[
            "diff --run r1 --goal api --since 1",
            "page --run r1 --output review.html",
            "verdict --run r1 --goal api --spec pass --quality pass",
            "verdict --run r1 --goal api --file verdict.md",
            "log --run r1 --goal api",
        ],
    },
    Group {
        title: "For CI, and for anyone who asks how things stand",
        examples: &[
            "check --paths-file scope.json --base origin/main --head HEAD --format github",
            "check --run r1 --goal api",
            "check --paths-file scope.json --print-digest",
            "status --run r1",
            "status --run r1 --require-complete --format junit",
        ],
    },
    Group {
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

const SHORT_LIST: &str = "`work-package --help` adds an example of each command.";
const WAY_ON: &str = "`work-package COMMAND --help` shows a command's flags.";
const HEADING: Style = Style::new().bold().underline();

fn name_in(example: &str) -> &str {
    example.split_once(' ').map_or(example, |(name, _)| name)
}

impl Group {
    /// Its commands, in order.
    pub fn commands<'a>(&self, root: &'a Command) -> Vec<&'a Command> {
        let mut names: Vec<_> = self.examples.iter().map(|example| name_in(example)).collect();
        names.dedup();
        names.into_iter().filter_map(|name| root.find_subcommand(name)).collect()
    }
}

/// The command lines that show how the command `name` is used.
pub fn examples(name: &str) -> Vec<String> {
    let all = GROUPS.iter().flat_map(|group| group.examples);
    all.filter(|example| name_in(example) == name).map(|example| format!("work-package {example}")).collect()
}

/// The commands, with groups and examples in their `--help`.
pub fn for_terminal() -> Command {
    let root = Cli::command();
    let (short, long) = (listing(&root, false), listing(&root, true));
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}{{after-help}}\n\n{HEADING}Options:{HEADING:#}\n{{options}}"
    );
    let root = root.help_template(template);
    let root = root.after_help(format!("{short}\n{SHORT_LIST}\n{WAY_ON}"));
    root.after_long_help(format!("{long}\n{WAY_ON}")).mut_subcommands(|command| {
        let lines = examples(command.get_name()).join("\n  ");
        let section = format!("{HEADING}Examples:{HEADING:#}\n  {lines}");
        let whole = match command.get_after_help() {
            Some(own) => format!("{}\n\n{section}", own.ansi()),
            None => section,
        };
        command.after_help(whole)
    })
}

/// Every command under its group's title. Clap has no such headings, so it aligns and wraps one
/// list, and the titles and examples are put in between its entries.
fn listing(root: &Command, with_examples: bool) -> String {
    let members =
        GROUPS.iter().flat_map(|group| group.commands(root).into_iter().map(move |command| (group, command)));
    let members: Vec<_> = members.collect();
    let ordered = members.iter().enumerate().map(|(at, (_, command))| (*command).clone().display_order(at));
    let list = Command::new("list").max_term_width(110).disable_help_subcommand(true).subcommands(ordered);
    let list = list.help_template("Commands:\n{subcommands}").render_help().ansi().to_string();

    let mut entries: Vec<String> = Vec::new();
    for line in list.lines().skip(1) {
        match entries.last_mut().filter(|_| line.starts_with("   ")) {
            Some(wrapped) => wrapped.extend([line, "\n"]),
            None => entries.push(format!("{line}\n")),
        }
    }
    let (mut text, mut title, dim) = (String::new(), "", Style::new().dimmed());
    for ((group, command), entry) in members.into_iter().zip(entries) {
        if std::mem::replace(&mut title, group.title) != group.title {
            let gap = if text.is_empty() { "" } else { "\n" };
            text += &format!("{gap}{HEADING}{title}:{HEADING:#}\n");
        }
        text += &entry;
        if with_examples {
            text += &format!("      {dim}{}{dim:#}\n", examples(command.get_name())[0]);
        }
    }
    text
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
            cli.format.map(|format| format.require_on(&cli.command)).transpose().unwrap();
        }
    }

    /// A flattened struct hands its doc comment to a command that has none, and its heading to
    /// the flags that come after it.
    #[test]
    fn no_command_shows_what_it_flattens() {
        let root = Cli::command();
        let mut descriptions = std::collections::HashSet::new();
        for command in root.get_subcommands() {
            let (name, about) = (command.get_name(), command.get_about().map(ToString::to_string));
            assert!(about.is_some() && descriptions.insert(about), "`{name}` has no description of its own");
            let long = command.get_long_about().map(ToString::to_string).unwrap_or_default();
            assert!(!long.contains("Which goal a request is about"), "`{name}`: {long}");
            for flag in command.get_arguments() {
                let (id, selects) = (flag.get_id().as_str(), flag.get_help_heading() == Some("Selection"));
                assert!(
                    !selects || ["run", "goal", "actor"].contains(&id),
                    "`{name}` lists {id} under Selection"
                );
                assert!(flag.get_help().is_some() || flag.is_hide_set(), "`{name}` does not explain {id}");
            }
        }
    }
}
