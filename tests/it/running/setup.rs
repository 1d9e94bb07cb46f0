//! What `setup`, verification commands and filters can change.

use serde_json::json;

use super::*;
use crate::harness::text;

/// Installs hooks in the ways of husky, lefthook and pre-commit, and uses git as a build script would.
const INSTALL_HOOKS: &str = r#"set -e; touch "$(git rev-parse --git-path hooks)/pre-commit" "$(git rev-parse --git-common-dir)/hooks/pre-push"
    git config core.hooksPath "$PWD/build/hooks"; git config --global a.b c; test "$(git config user.name)" = Test
    git rev-parse main; echo '*.x diff=x' >> "$(git rev-parse --git-path info/attributes)""#;
const SHARED: &str = "cat .git/config ~/.gitconfig; ls .git/hooks .git/info ~/hooks";
/// Leaves a trace in the home directory, if it can write there.
const ESCAPE: &str = "touch ~/escaped 2>/dev/null";

fn trusting(config: Value) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure(config);
    sandbox.wp("init --trust").ok();
    sandbox
}

fn move_main(sandbox: &Sandbox) {
    sandbox.sh("echo x >> README.md; git commit -qam moved");
}

#[track_caller]
fn assert_hooks_stay_private(flags: &str) {
    for arrange in ["", "git config --global core.hooksPath ~/hooks"] {
        let sandbox = trusting(
            json!({"setup": [INSTALL_HOOKS, "git config core.hooksPath | grep build"], "verify": ["true"]}),
        );
        let before = sandbox.sh(&format!("mkdir ~/hooks\n{arrange}\n{SHARED}"));
        sandbox.create("g", "--path src --no-start").ok();
        drive(&sandbox, &format!("--land {flags}"), "echo x >> src/a.txt; git commit -qam one", APPROVE).ok();
        assert_eq!(sandbox.sh(SHARED), before);
    }
}

#[test]
fn setup_that_installs_hooks_succeeds_and_changes_nothing_shared() {
    assert_hooks_stay_private("--no-sandbox");
}

#[test]
#[ignore = "needs bubblewrap"]
fn confined_setup_that_installs_hooks_succeeds_and_changes_nothing_shared() {
    assert_hooks_stay_private("");
}

#[test]
fn a_worktree_gets_the_shared_settings_back_after_its_setup_is_killed() {
    for from_inside in [false, true] {
        let sandbox = trusting(json!({"setup": [format!("if test -e ~/hang; then {HANG}; fi")]}));
        let worktree = sandbox.work("g", "--path src", "echo x >> src/a.txt; touch ~/hang");
        move_main(&sandbox);
        let mut child = spawn(sandbox.prepare(&sandbox.main, "rebase --run r --goal g"));
        wait_for_hang(&sandbox);
        child.kill().and_then(|()| child.wait()).unwrap();
        assert_hung_script_ends(&sandbox);
        sandbox.wp_in(if from_inside { &worktree } else { &sandbox.main }, "check --run r --goal g").ok();
        assert_eq!(
            Path::new(&sandbox.sh_in(worktree, "git rev-parse --git-common-dir")),
            sandbox.main.join(".git")
        );
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn setup_cannot_write_to_the_active_virtualenv() {
    let install = r#"touch "$VIRTUAL_ENV/editable.pth""#;
    let mut sandbox = trusting(json!({"setup": [install]}));
    sandbox.sh("mkdir build; touch build/pyvenv.cfg");
    sandbox.env.push(("VIRTUAL_ENV".to_owned(), sandbox.main.join("build").display().to_string()));
    assert!(text(&sandbox.create("g", "--path src").refused(1, "setup_failed")["hint"]).contains("-m venv"));

    sandbox.configure(json!({"setup": [format!("{install}; touch ~/ran")], "verify": ["true"]}));
    sandbox.wp("init --trust").ok();
    sandbox.work("g", "--path src", "echo x >> src/a.txt; rm ~/ran");
    sandbox.on("g", "review").ok();
    sandbox.on("g", "verify").ok();
    assert!(sandbox.home.join("ran").exists() && !sandbox.main.join("build/editable.pth").exists());
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_confined_workers_code_stays_confined_in_rebase_verify_and_a_dependent_goal() {
    let line = "test ! -e src/script || sh src/script";
    let mut sandbox = trusting(json!({"setup": [line], "verify": [line]}));
    sandbox.sh("mkdir ~/open");
    sandbox.create("g", "--path src").ok();
    exec_ok(&sandbox, "--writable ~/open", &format!("echo '{ESCAPE}; echo >> ~/open/runs' > src/script"));
    move_main(&sandbox);
    sandbox.on("g", "rebase").ok();
    sandbox.freeze("g", crate::harness::PASS);
    sandbox.on("g", "verify").ok();
    sandbox.record("g").ok();
    sandbox.create("next", "--path lib --after g").ok();
    assert_eq!(read(sandbox.home.join("open/runs")).len(), 4);
    assert!(!sandbox.home.join("escaped").exists());

    sandbox.env.push(("WORK_PACKAGE_NO_SANDBOX".to_owned(), "1".to_owned()));
    sandbox.create("last", "--path docs --after g").ok();
    assert!(sandbox.home.join("escaped").exists());
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_confined_workers_code_is_not_run_once_bubblewrap_is_broken() {
    let mut sandbox = Sandbox::new();
    sandbox.create("g", &format!("--path src --verify '{ESCAPE}'")).ok();
    exec_ok(&sandbox, "", "echo x >> src/a.txt");
    sandbox.on("g", "review").ok();
    let search = sandbox.sh("mkdir ~/broken; ln -s /bin/false ~/broken/bwrap; echo ~/broken:$PATH");
    sandbox.env.push(("PATH".to_owned(), search));
    let refusal = sandbox.on("g", "verify").refused(1, "no_sandbox");
    assert!(text(&refusal["hint"]).contains("WORK_PACKAGE_NO_SANDBOX"));
    assert!(!sandbox.home.join("escaped").exists());
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_filter_that_runs_a_confined_workers_script_is_confined() {
    let sandbox = Sandbox::with("echo 'tr a-z A-Z' > src/filter; echo '*.up filter=up' > .gitattributes");
    sandbox
        .sh("git config filter.up.clean 'sh src/filter %f'; git config filter.up.smudge 'sh src/filter %f'");
    sandbox.create("g", "--path src --verify true").ok();
    let script = format!(
        r#"echo '{ESCAPE}; test -n "$1" -a $# = 1 && tr a-z A-Z' > src/filter; echo low > "src/it's new.up""#
    );
    exec_ok(&sandbox, "", &script);
    let frozen = sandbox.freeze("g", crate::harness::PASS);
    assert!(read(text(&frozen["patchPath"])).contains("+LOW"));
    sandbox.on("g", "verify").ok();
    sandbox.record("g").ok();
    sandbox.create("next", "--path lib --after g").ok();
    assert!(!sandbox.home.join("escaped").exists());
}

#[test]
#[ignore = "needs python3"]
fn setup_that_prompts_on_the_terminal_fails_at_once() {
    let sandbox = trusting(json!({"setup": ["read answer < /dev/tty"]}));
    let in_terminal = "import pty, sys; pty.spawn(sys.argv[1:])";
    let said = sandbox.sh(&format!(
        "timeout 60 python3 -c '{in_terminal}' work-package create --run r --goal g --brief ~/brief.md --path src"
    ));
    assert!(said.contains("prompts on the terminal"), "{said}");
}
