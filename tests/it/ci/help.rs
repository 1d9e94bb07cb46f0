//! `--help`, completions and man pages.

use clap::CommandFactory;
use work_package::cli::Cli;

use crate::harness::{Sandbox, read};

/// The name and description of every command.
pub fn all_commands() -> Vec<(String, String)> {
    let root = Cli::command();
    let shown = root.get_subcommands().filter(|command| !command.is_hide_set());
    shown.map(|command| (command.get_name().to_owned(), command.get_about().unwrap().to_string())).collect()
}

fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn help_lists_each_command_with_its_description_and_an_example_at_any_width() {
    let sandbox = Sandbox::empty();
    for width in [50, 100] {
        let help = sandbox.sh(&format!("COLUMNS={width} work-package --help"));
        assert!(help.contains("\nFor reviewers:\n") && !help.contains('\u{1b}'));
        for (name, about) in all_commands() {
            assert!(
                unwrapped(&help).contains(&format!(" {name} {about} work-package {name}")),
                "{name}: {help}"
            );
        }
    }
}

#[test]
fn each_commands_help_has_its_examples() {
    let sandbox = Sandbox::empty();
    for (name, about) in all_commands() {
        let help = unwrapped(&sandbox.sh(&format!("work-package {name} --help")));
        assert!(
            help.starts_with(&about) && help.contains(&format!("Examples: work-package {name}")),
            "{help}"
        );
    }
    assert_eq!(sandbox.sh("work-package help land"), sandbox.sh("work-package land --help"));
}

#[test]
fn with_no_command_the_groups_are_shown_as_a_usage_error() {
    let reply = Sandbox::empty().wp("");
    reply.refused(2, "usage");
    assert!(reply.stderr.contains("For reviewers:"));
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let sandbox = Sandbox::empty();
    let complete = |words: &str| {
        sandbox.sh(&format!(
            r#"set +u; eval "$(work-package completions bash)"
            COMP_WORDS=(work-package {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            function=$(complete -p work-package | sed 's/.*-F \([^ ]*\).*/\1/')
            $function work-package "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"
            echo "${{COMPREPLY[*]}}""#
        ))
    };
    assert_eq!(complete("revi"), "review");
    assert_eq!(complete("check --sc"), "--scope-digest");
    assert_eq!(complete("record --status ver"), "verified");
}

#[test]
fn the_other_shells_have_a_script_and_a_closed_pipe_is_no_failure() {
    let sandbox = Sandbox::empty();
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert!(sandbox.sh(&format!("work-package completions {shell}")).contains("scope-digest"));
    }
    sandbox.sh("set -o pipefail; work-package completions zsh | true");
    sandbox.wp("completions dos").refused(2, "usage");
}

#[test]
fn every_command_has_a_man_page_with_its_examples() {
    let sandbox = Sandbox::empty();
    sandbox.sh("work-package man --output ~/man/man1");
    let page = |name: &str| read(sandbox.home.join(format!("man/man1/{name}.1"))).replace(r"\-", "-");
    for (name, _) in all_commands() {
        assert!(page("work-package").contains(&format!("work-package-{name}")));
        let own = page(&format!("work-package-{name}"));
        assert!(own.contains(&format!(".SH EXAMPLES\n.nf\nwork-package {name}")), "{own}");
    }
    assert_eq!(sandbox.wp("man land").text().replace(r"\-", "-"), page("work-package-land"));
    sandbox.wp("man nothing").refused(2, "usage");
}
