use std::fs;

use serde_json::{Value, json};

use crate::harness::{Reply, Sandbox, read, text, texts};

const WORKER_SKILL: &str = ".claude/skills/work-package-worker/SKILL.md";

fn settings(sandbox: &Sandbox, file: &str) -> Value {
    serde_json::from_str(&read(sandbox.main.join(file))).unwrap()
}

#[test]
fn each_host_gets_its_hook_and_a_repeat_changes_nothing() {
    let sandbox = Sandbox::new();
    let gits_own = "cat .git/config; ls -l .git/hooks";
    let before = sandbox.sh(gits_own);
    sandbox.wp("init --host claude-code --host codex,gemini,cursor").ok();
    let nested = |matcher| json!([{"matcher": matcher, "hooks": [{"type": "command", "command": "work-package hook"}]}]);
    let cursors = json!([{"matcher": "Write|Delete", "command": "work-package hook"}]);
    for (file, wanted) in [
        (
            ".claude/settings.json",
            json!({"hooks": {"PreToolUse": nested("Edit|Write|MultiEdit|NotebookEdit")}}),
        ),
        (".codex/hooks.json", json!({"hooks": {"PreToolUse": nested("apply_patch")}})),
        (".gemini/settings.json", json!({"hooks": {"BeforeTool": nested("write_file|replace")}})),
        (".cursor/hooks.json", json!({"version": 1, "hooks": {"preToolUse": cursors}})),
    ] {
        assert_eq!(settings(&sandbox, file), wanted);
    }
    assert_eq!(sandbox.sh("ls .claude/skills/*/SKILL.md .agents/skills/*/SKILL.md | wc -l"), "6");
    sandbox.sh("git add -A; git commit -qm init");
    let again = sandbox.wp_in(sandbox.main.join("src"), "init").ok();
    assert_eq!(texts(&again["files"], "action"), ["unchanged"; 11]);
    assert_eq!((sandbox.sh("git status --porcelain"), sandbox.sh(gits_own)), (String::new(), before));
}

#[test]
fn the_installed_command_guards_a_worktree() {
    let sandbox = Sandbox::new();
    sandbox.wp("init --host gemini").ok();
    sandbox.sh("git add -A; git commit -qm init");
    let worktree = sandbox.work("g", "--path src", "test -f .gemini/settings.json");
    let installed = settings(&sandbox, ".gemini/settings.json");
    let command = text(&installed["hooks"]["BeforeTool"][0]["hooks"][0]["command"]);
    let script = format!(r#"echo '{{"tool_input":{{"file_path":"README.md"}}}}' | {command}"#);
    let output = sandbox.command("sh", &worktree).args(["-c", &script]).output().unwrap();
    super::host::denies(Reply::of(script, output), "README.md");
    sandbox.wp_in(&worktree, "init").refused(2, "usage");
}

#[test]
fn the_users_settings_keep_their_order_their_form_and_their_link() {
    let sandbox = Sandbox::new();
    let mine = "\u{feff}{\r\n\t\"z\": 1,\r\n\t\"hooks\": {\"Stop\": [], \"PreToolUse\": [{\"matcher\": \"Bash\"}]},\r\n\t\"a\": \"é\"\r\n}";
    let file = sandbox.write("dotfiles/settings.json", mine);
    sandbox.sh("chmod 600 ~/dotfiles/settings.json; mkdir .claude; ln -s ~/dotfiles/settings.json .claude/");
    assert_eq!(sandbox.wp("init").ok()["hosts"], json!(["claude"]));
    assert!(read(file).starts_with("{\r\n\t\"z\": 1,\r\n\t\"hooks\": {\r\n\t\t\"Stop\""));
    let merged = settings(&sandbox, ".claude/settings.json");
    assert_eq!(
        texts(&merged["hooks"]["PreToolUse"], "matcher"),
        ["Bash", "Edit|Write|MultiEdit|NotebookEdit"]
    );
    assert_eq!(merged["a"], "é");
    assert_eq!(
        sandbox.sh("test -L .claude/settings.json; ls -l ~/dotfiles/settings.json | cut -c-10"),
        "-rw-------"
    );
}

#[test]
fn a_hook_that_the_user_adapted_is_not_added_again() {
    let sandbox = Sandbox::new();
    let mine = r#"{"version":1,"hooks":{"preToolUse":[{"command":"'/my tools/work-package' hook"}]}}"#;
    let file = sandbox.write("repo/.cursor/hooks.json", mine);
    sandbox.wp("init --host cursor").ok();
    assert_eq!(read(file), mine);
}

#[test]
fn broken_settings_are_refused_and_nothing_is_written() {
    let sandbox = Sandbox::new();
    for broken in ["{\"a\": 1,", "[]", "{\"hooks\": []}", "{\"hooks\": {\"BeforeTool\": {}}}", "// mine\n{}"]
    {
        let file = sandbox.write("repo/.gemini/settings.json", broken);
        let error = sandbox.wp("init --host claude --host gemini").refused(2, "bad_input");
        assert!(text(&error["message"]).starts_with(".gemini/settings.json: "));
        assert_eq!(
            (read(file).as_str(), sandbox.sh("git status --porcelain").as_str()),
            (broken, "?? .gemini/")
        );
    }
}

#[test]
fn an_edited_skill_is_kept_and_an_old_one_replaced() {
    let sandbox = Sandbox::new();
    sandbox.wp("init --host claude").ok();
    let (skill, current) = (sandbox.main.join(WORKER_SKILL), read(sandbox.main.join(WORKER_SKILL)));
    fs::write(&skill, "Other words.\n").unwrap();
    assert!(texts(&sandbox.wp("init").ok()["files"], "action").contains(&"kept"));
    assert_eq!(read(&skill), "Other words.\n");
    // As if an earlier release had installed that text.
    let digest = work_package::model::ids::Digest::of("Other words.\n");
    sandbox.write(format!("repo/.git/work-package/skills/{digest}"), "");
    sandbox.wp("init").ok();
    assert_eq!(read(&skill), current);
}

#[test]
fn trust_alone_approves_the_exact_commands_and_installs_nothing() {
    let sandbox = Sandbox::with("mkdir .claude; touch .claude/keep");
    sandbox.configure(json!({"setup": ["true"]}));
    sandbox.create("g", "--path src").refused(4, "untrusted");
    assert_eq!(sandbox.wp("init --trust").ok()["trusted"], json!(["true"]));
    assert_eq!(sandbox.sh("git status --porcelain"), "");
    sandbox.create("g", "--path src").ok();
    sandbox.configure(json!({"setup": ["true; true"]}));
    assert_eq!(sandbox.wp("init").ok()["untrusted"], json!(["true; true"]));
    sandbox.create("h", "--path lib").refused(4, "untrusted");
}
