//! `--format github`, read as the runner reads it.

use std::collections::BTreeMap;

use crate::harness::{Reply, Sandbox, token};

#[derive(Debug)]
pub struct Annotation {
    pub level: String,
    pub properties: BTreeMap<String, String>,
    pub message: String,
}

/// Every command that a runner would find on either stream.
#[track_caller]
pub fn commands(reply: &Reply) -> Vec<Annotation> {
    let unescape = |text: &str| text.replace("%0D", "\r").replace("%0A", "\n").replace("%25", "%");
    let property = |pair: &str| {
        let (key, value) = pair.split_once('=').unwrap();
        (key.to_owned(), unescape(&value.replace("%3A", ":").replace("%2C", ",")))
    };
    let mut found = Vec::new();
    for line in (reply.text() + &reply.stderr).split(['\n', '\r']) {
        let Some((head, data)) = line.trim_start().strip_prefix("::").and_then(|rest| rest.split_once("::"))
        else {
            assert!(!line.contains("##["), "this is a command in the old syntax: {line}");
            continue;
        };
        let (level, list) = head.split_once(' ').unwrap_or((head, ""));
        let properties = list.split_terminator(',').map(property).collect();
        found.push(Annotation { level: level.to_owned(), properties, message: unescape(data) });
    }
    found
}

const NAMES: [&str; 6] = [
    " ::notice::indented",
    "##[warning]old",
    "100%0A, a: b.txt",
    "::add-mask::x",
    "cr\r::error::x",
    "lf\n::stop-commands::x",
];

/// A goal whose worker has added a file under each of `NAMES`.
fn with_odd_files(scope: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let worktree = sandbox.work("g", scope, "");
    NAMES.iter().for_each(|name| _ = sandbox.write(worktree.join(name), "x"));
    sandbox
}

#[test]
fn each_violation_is_one_annotation_on_its_file() {
    let sandbox = with_odd_files("--path src");
    for verb in ["check", "review"] {
        let reply = sandbox.on("g", &format!("{verb} --format github"));
        let found = commands(&reply);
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
    let sandbox = with_odd_files("--path '**'");
    for verb in ["check", "review"] {
        let reply = sandbox.on("g", &format!("{verb} --format github"));
        assert_eq!(reply.exit, Some(0));
        assert!(reply.text().contains("add-mask") && commands(&reply).is_empty(), "{}", reply.text());
    }
}

#[test]
fn inside_actions_no_other_format_holds_a_command() {
    let mut sandbox = with_odd_files("--path src");
    sandbox.env.push(("GITHUB_ACTIONS".into(), "true".into()));
    for line in [
        "check",
        "check --format text",
        "check '--x##[error]'",
        "scope --add '##[x]' --remove '##[y]' --reason r",
    ] {
        let reply = sandbox.on("g", line);
        assert!(reply.exit != Some(0) && commands(&reply).is_empty(), "{line}: {}", reply.stderr);
    }
    assert_eq!(sandbox.on("g", "check").refused(3, "out_of_scope")["violations"][1]["path"], NAMES[1]);
}

#[test]
fn a_secret_is_annotated_at_its_line_without_its_value() {
    let sandbox = Sandbox::new();
    sandbox.work("g", "--path src", &format!("echo 'key = {}' >> src/b.txt", token()));
    let reply = sandbox.on("g", "review --format github");
    let [found] = &commands(&reply)[..] else { panic!("{}", reply.text()) };
    assert_eq!(
        (reply.exit, &*found.properties["file"], &*found.properties["line"]),
        (Some(3), "src/b.txt", "2")
    );
    assert!(!(reply.text() + &reply.stderr).contains(&token()));
}

#[test]
fn any_other_refusal_is_one_annotation() {
    let sandbox = Sandbox::new();
    sandbox.work("g", "--path src", "");
    for (flags, exit, code) in
        [("", 4, "no_changes"), ("--base '##[x]'", 2, "unknown_revision"), ("--what", 2, "usage")]
    {
        let reply = sandbox.on("g", &format!("review --format github {flags}"));
        let [found] = &commands(&reply)[..] else { panic!("{}", reply.text()) };
        assert_eq!((reply.exit, &*found.level, &*found.properties["title"]), (Some(exit), "error", code));
    }
}

#[test]
fn a_warning_is_a_warning_annotation() {
    let sandbox = Sandbox::new();
    sandbox.work("g", "--path src", "echo x >> src/a.txt");
    sandbox.freeze("g", crate::harness::FAIL);
    sandbox.on("g", "verdict");
    let found = commands(&sandbox.on("g", "review --format github"));
    assert!(
        matches!(&found[..], [only] if only.level == "warning" && only.message.contains("failed review"))
    );
}

#[test]
fn a_format_that_a_command_lacks_is_refused_before_it_acts() {
    let sandbox = Sandbox::new();
    for format in ["github", "markdown", "junit"] {
        let reply = sandbox.create("g", &format!("--path src --format {format}"));
        assert_eq!(reply.exit, Some(2));
        assert!(reply.stderr.contains(&format!("no --format {format}")), "{}", reply.stderr);
    }
    assert!(!sandbox.main.join(".scratch").exists());
    sandbox.work("g", "--path src", "echo x >> src/a.txt");
    assert_eq!(sandbox.on("g", "review --format junit").exit, Some(2));
    assert_eq!(sandbox.on("g", "status --format github").exit, Some(2));
    assert_eq!(sandbox.status("g")["round"], 0);
}
