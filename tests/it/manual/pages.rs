//! The manual's examples and the demo run as shown, and its reference pages match the program.

use std::{env, fs};

use clap::CommandFactory;
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use serde_json::Value;
use work_package::{Code, cli::Cli};

use crate::harness::{BINARY, CommandOutput, TestRepo, as_str, project_file, read};

/// Returns the language and the content of each fenced code block of a page.
fn code_blocks(page: &str) -> Vec<(String, String)> {
    let mut blocks = Vec::<(String, String)>::new();
    let mut inside = false;
    for event in Parser::new(&read(project_file(page))) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                blocks.push((language.to_string(), String::new()));
                inside = true;
            }
            Event::End(TagEnd::CodeBlock) => inside = false,
            Event::Text(content) if inside => blocks.last_mut().unwrap().1 += &content,
            _ => {}
        }
    }
    blocks
}

/// Returns whether a line of real output matches `shown`, a line from the manual in which `…` matches
/// anything.
fn matches_sample(shown: &str, line: &str) -> bool {
    match shown.split_once('…') {
        None => shown == line,
        Some((start, rest)) => line.strip_prefix(start).is_some_and(|line| {
            (0..=line.len()).filter_map(|at| line.get(at..)).any(|tail| matches_sample(rest, tail))
        }),
    }
}

/// Runs all of a page's `sh` blocks in one shell.
///
/// Each command must succeed, unless it has the comment `# exits N`. If a `text` block follows a `sh`
/// block, its lines must appear in that block's output, in order.
fn run_examples(repo: &TestRepo, page: &str) {
    const NEXT_BLOCK: &str = "=== next block ===";
    // A reader types these commands in a terminal, where text is the default format.
    let mut script = "exec 2>&1; work-package() { command work-package --format text \"$@\"; }\n".to_owned();
    let mut shown = Vec::new();
    for (language, content) in code_blocks(page) {
        if language == "text" {
            *shown.last_mut().unwrap() = content;
        } else if language == "sh" {
            script.extend(content.lines().map(|line| match line.split_once("# exits ") {
                Some((command, exit)) => format!("status=0; {command} || status=$?; test $status = {exit}\n"),
                None => format!("{line}\n"),
            }));
            script += &format!("echo '{NEXT_BLOCK}'\n");
            shown.push(String::new());
        }
    }
    let mut shell = repo.command("bash", &repo.main);
    let output = CommandOutput::new(
        page.into(),
        shell.env("TMPDIR", &repo.home).args(["-euc", &script]).output().unwrap(),
    );
    let printed = output.stdout_text();
    assert!(output.exit == Some(0), "{page} stops here:\n{printed}");
    assert!(!shown.is_empty(), "{page} stops here:\n{printed}");
    for (shown, output) in shown.iter().zip(printed.split(NEXT_BLOCK)) {
        let mut lines = output.lines();
        for expected in shown.lines() {
            assert!(
                lines.any(|line| matches_sample(expected, line)),
                "{page} shows `{expected}`, but the output is:\n{output}"
            );
        }
    }
}

#[test]
fn the_guide_goes_as_shown() {
    let repo = TestRepo::empty();
    std::os::unix::fs::symlink(project_file("fixtures"), repo.main.join("fixtures")).unwrap();
    run_examples(&repo, "docs/guide.md");
}

#[test]
fn the_steps_for_users_of_the_node_script_land_their_work() {
    let repo = TestRepo::new();
    repo.sh(r#"cp ~/brief.md issue.md; echo '["src"]' > scope.json"#);
    run_examples(&repo, "docs/node-script.md");
    assert_eq!(repo.sh("git diff --name-only main~1 main"), "src/a.txt");
}

#[test]
fn the_demo_ignores_its_surroundings_and_leaves_nothing_behind() {
    let repo = TestRepo::empty();
    repo.write(".gitconfig", "[commit]\ngpgsign=true\n[gpg]\nprogram=false\n[core]\nautocrlf=true\n");
    repo.write(".config/git/ignore", "*.sh\n");
    let printed = repo.sh(&format!(
        "mkdir 'a tmp'; export TMPDIR=\"$PWD/a tmp\" XDG_CONFIG_HOME=~/.config GIT_DIR=none WORK_PACKAGE_CONFINED=1
        '{}' '{BINARY}'; rmdir 'a tmp'",
        project_file("fixtures/demo.sh").display()
    ));
    assert!(printed.contains("error[out_of_scope]"), "{printed}");
    assert!(printed.ends_with("Every step went as shown."), "{printed}");
}

#[test]
fn the_demo_fails_if_the_binary_refuses_nothing() {
    let repo = TestRepo::empty();
    let lenient = repo.write("lenient", "#!/bin/sh\nwork-package \"$@\" || true\n");
    let script =
        format!("chmod +x '{lenient}'; ! '{}' '{lenient}' 2>&1", project_file("fixtures/demo.sh").display());
    assert!(repo.sh(&script).ends_with("The demo failed: that exited 0, not 3"));
}

fn error_code_table() -> String {
    let schema = schemars::schema_for!(Code).to_value();
    let variants = schema["oneOf"].as_array().unwrap();
    assert_eq!(variants.len(), Code::ALL.len());
    let row = |(code, variant): (&Code, &Value)| {
        format!("| {} | `{code}` | {} |\n", code.exit(), as_str(&variant["description"]).replace('\n', " "))
    };
    "| Exit | Code | Means |\n|---|---|---|\n".to_owned()
        + &Code::ALL.iter().zip(variants).map(row).collect::<String>()
}

/// Splits a command's help into its own sections and the sections that most commands share.
fn split_help(help: &str) -> (String, String) {
    let mut own = String::new();
    let mut shared = String::new();
    let mut is_shared = false;
    for line in help.lines() {
        if line.starts_with(|c: char| !c.is_whitespace()) {
            is_shared = ["Selection:", "Global options:"].contains(&line);
        }
        let part = if is_shared { &mut shared } else { &mut own };
        part.extend([line.trim_end(), "\n"]);
    }
    (own, shared)
}

/// Builds the generated part of docs/commands.md.
fn command_reference() -> String {
    let repo = TestRepo::empty();
    let help = |command: &str| split_help(&repo.sh(&format!("work-package {command}")));
    let section = |title: &str, help: &str| format!("\n{title}\n\n```text\n{}\n```\n", help.trim_end());
    let overview = help("-h").0;
    let mut page = format!("\n{}", error_code_table());
    page += &section("## Overview", &overview);
    page += &section("## Shared flags\n\nThe sections below leave these out.", &help("status --help").1);

    let root = Cli::command();
    let mut commands: Vec<_> = root.get_subcommands().filter(|command| !command.is_hide_set()).collect();
    commands.sort_by_key(|command| overview.find(&format!("\n  {} ", command.get_name())));
    for command in commands {
        let name = command.get_name();
        page += &section(&format!("## {name}"), &help(&format!("{name} --help")).0);
        for inner in command.get_subcommands().map(|inner| format!("{name} {}", inner.get_name())) {
            page += &section(&format!("### {inner}"), &help(&format!("{inner} --help")).0);
        }
    }
    page
}

#[test]
fn the_command_reference_is_what_help_says() {
    let file = project_file("docs/commands.md");
    let current = read(&file);
    let (written, _) = current.split_once("-->\n").unwrap();
    let expected = format!("{written}-->\n{}", command_reference());
    if env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(file, expected).unwrap();
    }
    let diff = similar::TextDiff::from_lines(&current, &expected).unified_diff().to_string();
    assert!(current == expected, "Run `UPDATE_DOCS=1 cargo test --test it manual::`.\n{diff}");
}

#[test]
fn the_table_has_every_code_under_its_exit_status() {
    let page = read(project_file("docs/gates.md"));
    let mut listed = Vec::new();
    for section in page.split("\n## Exit ").skip(1) {
        let exit: u8 = section[..1].parse().unwrap();
        for row in section.lines().filter_map(|line| line.strip_prefix("| `")) {
            let cells: Vec<_> = row.trim_end_matches('|').split('|').map(str::trim).collect();
            assert!(cells.len() >= 3, "{row} lacks its cause or what to do");
            assert!(!cells.contains(&""), "{row} lacks its cause or what to do");
            listed.push((cells[0].trim_end_matches('`').to_owned(), exit));
        }
    }
    let mut known: Vec<_> = Code::ALL.iter().map(|code| (code.to_string(), code.exit())).collect();
    known.sort();
    listed.sort();
    assert_eq!(listed, known);
}
