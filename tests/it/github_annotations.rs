//! `--format github`, parsed as GitHub's runner would parse it.

use crate::harness::{FAIL, TestRepo, fake_token, workflow_commands};

/// File names that would be read as workflow commands, or would break one, if they were not escaped.
const TRICKY_NAMES: [&str; 6] = [
    " ::notice::indented",
    "##[warning]old",
    "100%0A, a: b.txt",
    "::add-mask::x",
    "cr\r::error::x",
    "lf\n::stop-commands::x",
];

/// Makes a goal whose worker has added a file for each of [`TRICKY_NAMES`].
fn with_odd_files(scope: &str) -> TestRepo {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", scope, "");
    for name in TRICKY_NAMES {
        repo.write(worktree.join(name), "x");
    }
    repo
}

#[test]
fn each_violation_is_one_annotation_on_its_file() {
    let repo = with_odd_files("--path src");
    for verb in ["check", "review"] {
        let output = repo.on_goal("g", &format!("{verb} --format github"));
        let found = workflow_commands(&output);
        assert_eq!(output.exit, Some(3));
        assert_eq!(found.iter().map(|found| &found.properties["file"]).collect::<Vec<_>>(), TRICKY_NAMES);
        assert!(
            found.iter().all(|found| found.level == "error" && found.properties["title"] == "out_of_scope")
        );
        assert!(found[2].message.starts_with("100%0A, a: b.txt is outside the scope (added)\n"));
    }
}

#[test]
fn a_passing_check_prints_no_workflow_command() {
    let repo = with_odd_files("--path '**'");
    for verb in ["check", "review"] {
        let output = repo.on_goal("g", &format!("{verb} --format github"));
        assert_eq!(output.exit, Some(0));
        assert!(output.stdout_text().contains("add-mask"), "{}", output.stdout_text());
        assert!(workflow_commands(&output).is_empty(), "{}", output.stdout_text());
    }
}

#[test]
fn in_github_actions_no_other_format_prints_a_workflow_command() {
    let mut repo = with_odd_files("--path src");
    repo.set_env("GITHUB_ACTIONS", "true");
    for line in [
        "check",
        "check --format text",
        "check '--x##[error]'",
        "scope --add '##[x]' --remove '##[y]' --reason r",
    ] {
        let output = repo.on_goal("g", line);
        assert!(output.exit != Some(0), "{line}: {}", output.stderr);
        assert!(workflow_commands(&output).is_empty(), "{line}: {}", output.stderr);
    }
    assert_eq!(
        repo.on_goal("g", "check").refused(3, "out_of_scope")["violations"][1]["path"],
        TRICKY_NAMES[1]
    );
}

#[test]
fn a_secret_is_annotated_at_its_line_without_its_value() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", &format!("echo 'key = {}' >> src/b.txt", fake_token()));
    let output = repo.on_goal("g", "review --format github");
    let [found] = &workflow_commands(&output)[..] else { panic!("{}", output.stdout_text()) };
    assert_eq!(output.exit, Some(3));
    assert_eq!(&*found.properties["file"], "src/b.txt");
    assert_eq!(&*found.properties["line"], "2");
    assert!(!(output.stdout_text() + &output.stderr).contains(&fake_token()));
}

#[test]
fn any_other_refusal_is_one_annotation() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", "");
    for (flags, exit, code) in
        [("", 4, "no_changes"), ("--base '##[x]'", 2, "unknown_revision"), ("--what", 2, "usage")]
    {
        let output = repo.on_goal("g", &format!("review --format github {flags}"));
        let [found] = &workflow_commands(&output)[..] else { panic!("{}", output.stdout_text()) };
        assert_eq!(output.exit, Some(exit));
        assert_eq!(&*found.level, "error");
        assert_eq!(&*found.properties["title"], code);
    }
}

#[test]
fn a_warning_is_a_warning_annotation() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    repo.review_with_verdict("g", FAIL);
    repo.on_goal("g", "verdict");
    let found = workflow_commands(&repo.on_goal("g", "review --format github"));
    assert!(
        matches!(&found[..], [only] if only.level == "warning" && only.message.contains("failed review"))
    );
}

#[test]
fn a_format_that_a_command_lacks_is_refused_before_it_acts() {
    let repo = TestRepo::new();
    for format in ["github", "markdown", "junit"] {
        let output = repo.create("g", &format!("--path src --format {format}"));
        assert_eq!(output.exit, Some(2));
        assert!(output.stderr.contains(&format!("no --format {format}")), "{}", output.stderr);
    }
    assert!(!repo.main.join(".scratch").exists());
    repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    assert_eq!(repo.on_goal("g", "review --format junit").exit, Some(2));
    assert_eq!(repo.on_goal("g", "status --format github").exit, Some(2));
    assert_eq!(repo.goal_status("g")["round"], 0);
}
