//! `--format github`, read as the runner reads it.

use crate::harness::{FAIL, TestRepo, fake_token, workflow_commands};

const NAMES: [&str; 6] = [
    " ::notice::indented",
    "##[warning]old",
    "100%0A, a: b.txt",
    "::add-mask::x",
    "cr\r::error::x",
    "lf\n::stop-commands::x",
];

/// A goal whose worker has added a file under each of `NAMES`.
fn with_odd_files(scope: &str) -> TestRepo {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", scope, "");
    NAMES.iter().for_each(|name| _ = repo.write(worktree.join(name), "x"));
    repo
}

#[test]
fn each_violation_is_one_annotation_on_its_file() {
    let repo = with_odd_files("--path src");
    for verb in ["check", "review"] {
        let reply = repo.on_goal("g", &format!("{verb} --format github"));
        let found = workflow_commands(&reply);
        assert_eq!(reply.exit, Some(3));
        assert_eq!(found.iter().map(|found| &found.properties["file"]).collect::<Vec<_>>(), NAMES);
        assert!(
            found.iter().all(|found| found.level == "error" && found.properties["title"] == "out_of_scope")
        );
        assert!(found[2].message.starts_with("100%0A, a: b.txt is outside the scope (added)\n"));
    }
}

#[test]
fn a_pass_holds_no_command() {
    let repo = with_odd_files("--path '**'");
    for verb in ["check", "review"] {
        let reply = repo.on_goal("g", &format!("{verb} --format github"));
        assert_eq!(reply.exit, Some(0));
        assert!(
            reply.stdout_text().contains("add-mask") && workflow_commands(&reply).is_empty(),
            "{}",
            reply.stdout_text()
        );
    }
}

#[test]
fn inside_actions_no_other_format_holds_a_command() {
    let mut repo = with_odd_files("--path src");
    repo.set_env("GITHUB_ACTIONS", "true");
    for line in [
        "check",
        "check --format text",
        "check '--x##[error]'",
        "scope --add '##[x]' --remove '##[y]' --reason r",
    ] {
        let reply = repo.on_goal("g", line);
        assert!(reply.exit != Some(0) && workflow_commands(&reply).is_empty(), "{line}: {}", reply.stderr);
    }
    assert_eq!(repo.on_goal("g", "check").refused(3, "out_of_scope")["violations"][1]["path"], NAMES[1]);
}

#[test]
fn a_secret_is_annotated_at_its_line_without_its_value() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", &format!("echo 'key = {}' >> src/b.txt", fake_token()));
    let reply = repo.on_goal("g", "review --format github");
    let [found] = &workflow_commands(&reply)[..] else { panic!("{}", reply.stdout_text()) };
    assert_eq!(
        (reply.exit, &*found.properties["file"], &*found.properties["line"]),
        (Some(3), "src/b.txt", "2")
    );
    assert!(!(reply.stdout_text() + &reply.stderr).contains(&fake_token()));
}

#[test]
fn any_other_refusal_is_one_annotation() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", "");
    for (flags, exit, code) in
        [("", 4, "no_changes"), ("--base '##[x]'", 2, "unknown_revision"), ("--what", 2, "usage")]
    {
        let reply = repo.on_goal("g", &format!("review --format github {flags}"));
        let [found] = &workflow_commands(&reply)[..] else { panic!("{}", reply.stdout_text()) };
        assert_eq!((reply.exit, &*found.level, &*found.properties["title"]), (Some(exit), "error", code));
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
        let reply = repo.create("g", &format!("--path src --format {format}"));
        assert_eq!(reply.exit, Some(2));
        assert!(reply.stderr.contains(&format!("no --format {format}")), "{}", reply.stderr);
    }
    assert!(!repo.main.join(".scratch").exists());
    repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    assert_eq!(repo.on_goal("g", "review --format junit").exit, Some(2));
    assert_eq!(repo.on_goal("g", "status --format github").exit, Some(2));
    assert_eq!(repo.goal_status("g")["round"], 0);
}
