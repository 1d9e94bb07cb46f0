//! `--help`, for the program and for each command.

use crate::harness::{TestRepo, all_commands};

fn on_one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn help_lists_each_command_with_its_description_and_an_example_at_any_width() {
    let repo = TestRepo::empty();
    for width in [50, 100] {
        let help = repo.sh(&format!("COLUMNS={width} work-package --help"));
        assert!(help.contains("\nFor reviewers:\n"));
        assert!(!help.contains('\u{1b}'));
        for (name, about) in all_commands() {
            assert!(
                on_one_line(&help).contains(&format!(" {name} {about} work-package {name}")),
                "{name}: {help}"
            );
        }
    }
}

#[test]
fn each_commands_help_has_its_examples() {
    let repo = TestRepo::empty();
    for (name, about) in all_commands() {
        let help = on_one_line(&repo.sh(&format!("work-package {name} --help")));
        assert!(help.starts_with(&about), "{help}");
        assert!(help.contains(&format!("Examples: work-package {name}")), "{help}");
    }
    assert_eq!(repo.sh("work-package help land"), repo.sh("work-package land --help"));
}

#[test]
fn with_no_command_the_groups_are_shown_as_a_usage_error() {
    let output = TestRepo::empty().wp("");
    output.refused(2, "usage");
    assert!(output.stderr.contains("For reviewers:"));
}
