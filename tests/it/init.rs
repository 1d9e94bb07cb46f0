//! `init`: installing hooks and skills, and approving configured commands.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{CommandOutput, TestRepo, as_str, assert_denied, field_of_each, read};

const WORKER_SKILL: &str = ".claude/skills/work-package-worker/SKILL.md";

fn settings(repo: &TestRepo, file: &str) -> Value {
    serde_json::from_str(&read(repo.main.join(file))).unwrap()
}

#[test]
fn each_host_gets_its_hook_and_a_repeat_changes_nothing() {
    let repo = TestRepo::new();
    let show_git_settings = "cat .git/config; ls -l .git/hooks";
    let before = repo.sh(show_git_settings);
    repo.wp("init --host claude-code --host codex,gemini,cursor").ok();
    let nested = |matcher| json!([{"matcher": matcher, "hooks": [{"type": "command", "command": "work-package hook"}]}]);
    let cursor_hook = json!([{"matcher": "Write|Delete", "command": "work-package hook"}]);
    for (file, expected) in [
        (
            ".claude/settings.json",
            json!({"hooks": {"PreToolUse": nested("Edit|Write|MultiEdit|NotebookEdit")}}),
        ),
        (".codex/hooks.json", json!({"hooks": {"PreToolUse": nested("apply_patch")}})),
        (".gemini/settings.json", json!({"hooks": {"BeforeTool": nested("write_file|replace")}})),
        (".cursor/hooks.json", json!({"version": 1, "hooks": {"preToolUse": cursor_hook}})),
    ] {
        assert_eq!(settings(&repo, file), expected);
    }
    assert_eq!(repo.sh("ls .claude/skills/*/SKILL.md .agents/skills/*/SKILL.md | wc -l"), "6");
    repo.sh("git add -A; git commit -qm init");
    let again = repo.wp_in(repo.main.join("src"), "init").ok();
    assert_eq!(field_of_each(&again["files"], "action"), ["unchanged"; 11]);
    assert_eq!(repo.sh("git status --porcelain"), String::new());
    assert_eq!(repo.sh(show_git_settings), before);
}

#[test]
fn the_installed_command_guards_a_worktree() {
    let repo = TestRepo::new();
    repo.wp("init --host gemini").ok();
    repo.sh("git add -A; git commit -qm init");
    let worktree = repo.create_and_edit("g", "--path src", "test -f .gemini/settings.json");
    let installed = settings(&repo, ".gemini/settings.json");
    let command = as_str(&installed["hooks"]["BeforeTool"][0]["hooks"][0]["command"]);
    let script = format!(r#"echo '{{"tool_input":{{"file_path":"README.md"}}}}' | {command}"#);
    let output = repo.command("sh", &worktree).args(["-c", &script]).output().unwrap();
    assert_denied(CommandOutput::new(script, output), "README.md");
    repo.wp_in(&worktree, "init").refused(2, "usage");
}

#[test]
fn the_users_settings_keep_their_order_their_form_and_their_link() {
    let repo = TestRepo::new();
    let mine = "\u{feff}{\r\n\t\"z\": 1,\r\n\t\"hooks\": {\"Stop\": [], \"PreToolUse\": [{\"matcher\": \"Bash\"}]},\r\n\t\"a\": \"é\"\r\n}";
    let file = repo.write("dotfiles/settings.json", mine);
    repo.sh("chmod 600 ~/dotfiles/settings.json; mkdir .claude; ln -s ~/dotfiles/settings.json .claude/");
    assert_eq!(repo.wp("init").ok()["hosts"], json!(["claude"]));
    assert!(read(file).starts_with("{\r\n\t\"z\": 1,\r\n\t\"hooks\": {\r\n\t\t\"Stop\""));
    let merged = settings(&repo, ".claude/settings.json");
    assert_eq!(
        field_of_each(&merged["hooks"]["PreToolUse"], "matcher"),
        ["Bash", "Edit|Write|MultiEdit|NotebookEdit"]
    );
    assert_eq!(merged["a"], "é");
    assert_eq!(
        repo.sh("test -L .claude/settings.json; ls -l ~/dotfiles/settings.json | cut -c-10"),
        "-rw-------"
    );
}

#[test]
fn a_hook_that_the_user_adapted_is_not_added_again() {
    let repo = TestRepo::new();
    let mine = r#"{"version":1,"hooks":{"preToolUse":[{"command":"'/my tools/work-package' hook"}]}}"#;
    let file = repo.write("repo/.cursor/hooks.json", mine);
    repo.wp("init --host cursor").ok();
    assert_eq!(read(file), mine);
}

#[test]
fn broken_settings_are_refused_and_nothing_is_written() {
    let repo = TestRepo::new();
    for broken in ["{\"a\": 1,", "[]", "{\"hooks\": []}", "{\"hooks\": {\"BeforeTool\": {}}}", "// mine\n{}"]
    {
        let file = repo.write("repo/.gemini/settings.json", broken);
        let error = repo.wp("init --host claude --host gemini").refused(2, "bad_input");
        assert!(as_str(&error["message"]).starts_with(".gemini/settings.json: "));
        assert_eq!(read(file).as_str(), broken);
        assert_eq!(repo.sh("git status --porcelain").as_str(), "?? .gemini/");
    }
}

#[test]
fn an_edited_skill_is_kept_and_an_old_one_replaced() {
    let repo = TestRepo::new();
    repo.wp("init --host claude").ok();
    let skill = repo.main.join(WORKER_SKILL);
    let current = read(repo.main.join(WORKER_SKILL));
    fs::write(&skill, "Other words.\n").unwrap();
    assert!(field_of_each(&repo.wp("init").ok()["files"], "action").contains(&"kept"));
    assert_eq!(read(&skill), "Other words.\n");
    // Pretend that an earlier release installed this text, so that it does not count as an edit.
    let digest = work_package::model::ids::Digest::of("Other words.\n");
    repo.write(format!("repo/.git/work-package/skills/{digest}"), "");
    repo.wp("init").ok();
    assert_eq!(read(&skill), current);
}

#[test]
fn trust_alone_approves_the_exact_commands_and_installs_nothing() {
    let repo = TestRepo::with_files("mkdir .claude; touch .claude/keep");
    repo.configure(json!({"setup": ["true"]}));
    repo.create("g", "--path src").refused(4, "untrusted");
    assert_eq!(repo.wp("init --trust").ok()["trusted"], json!(["true"]));
    assert_eq!(repo.sh("git status --porcelain"), "");
    repo.create("g", "--path src").ok();
    repo.configure(json!({"setup": ["true; true"]}));
    assert_eq!(repo.wp("init").ok()["untrusted"], json!(["true; true"]));
    repo.create("h", "--path lib").refused(4, "untrusted");
}
