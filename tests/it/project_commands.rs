//! What the project's own commands can change: `setup`, verification commands and git filters.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{APPROVING_REVIEWER, HANG, PASS, TestRepo, as_str, read, spawn_piped};

/// Installs git hooks as husky, lefthook and pre-commit do, and calls git as a build script would.
const INSTALL_HOOKS: &str = r#"set -e; touch "$(git rev-parse --git-path hooks)/pre-commit" "$(git rev-parse --git-common-dir)/hooks/pre-push"
    git config core.hooksPath "$PWD/build/hooks"; git config --global a.b c; test "$(git config user.name)" = Test
    git rev-parse main; echo '*.x diff=x' >> "$(git rev-parse --git-path info/attributes)""#;
/// Prints the git settings and hooks that all worktrees share.
const SHOW_SHARED_SETTINGS: &str = "cat .git/config ~/.gitconfig; ls .git/hooks .git/info ~/hooks";
/// Creates `~/escaped`, which a confined command cannot do.
const ESCAPE: &str = "touch ~/escaped 2>/dev/null";

fn with_trusted_config(config: Value) -> TestRepo {
    let repo = TestRepo::new();
    repo.configure_and_trust(config);
    repo
}

fn move_main(repo: &TestRepo) {
    repo.sh("echo x >> README.md; git commit -qam moved");
}

#[track_caller]
fn assert_hooks_stay_private(flags: &str) {
    for arrange in ["", "git config --global core.hooksPath ~/hooks"] {
        let repo = with_trusted_config(
            json!({"setup": [INSTALL_HOOKS, "git config core.hooksPath | grep build"], "verify": ["true"]}),
        );
        let before = repo.sh(&format!("mkdir ~/hooks\n{arrange}\n{SHOW_SHARED_SETTINGS}"));
        repo.create("g", "--path src --no-start").ok();
        repo.drive(
            &format!("--land {flags}"),
            "echo x >> src/a.txt; git commit -qam one",
            APPROVING_REVIEWER,
        )
        .ok();
        assert_eq!(repo.sh(SHOW_SHARED_SETTINGS), before);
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
        let repo = with_trusted_config(json!({"setup": [format!("if test -e ~/hang; then {HANG}; fi")]}));
        let worktree = repo.create_and_edit("g", "--path src", "echo x >> src/a.txt; touch ~/hang");
        move_main(&repo);
        let mut child = spawn_piped(repo.wp_command(&repo.main, "rebase --run r --goal g"));
        repo.wait_for_hang();
        child.kill().unwrap();
        child.wait().unwrap();
        repo.assert_hung_script_ends();
        repo.wp_in(if from_inside { &worktree } else { &repo.main }, "check --run r --goal g").ok();
        assert_eq!(
            Path::new(&repo.sh_in(worktree, "git rev-parse --git-common-dir")),
            repo.main.join(".git")
        );
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn setup_cannot_write_to_the_active_virtualenv() {
    let install = r#"touch "$VIRTUAL_ENV/editable.pth""#;
    let mut repo = with_trusted_config(json!({"setup": [install]}));
    repo.sh("mkdir build; touch build/pyvenv.cfg");
    repo.set_env("VIRTUAL_ENV", repo.main.join("build").display());
    assert!(as_str(&repo.create("g", "--path src").refused(1, "setup_failed")["hint"]).contains("-m venv"));

    repo.configure(json!({"setup": [format!("{install}; touch ~/ran")], "verify": ["true"]}));
    repo.wp("init --trust").ok();
    repo.create_and_edit("g", "--path src", "echo x >> src/a.txt; rm ~/ran");
    repo.on_goal("g", "review").ok();
    repo.on_goal("g", "verify").ok();
    assert!(repo.home.join("ran").exists());
    assert!(!repo.main.join("build/editable.pth").exists());
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_confined_workers_code_stays_confined_in_rebase_verify_and_a_dependent_goal() {
    let line = "test ! -e src/script || sh src/script";
    let mut repo = with_trusted_config(json!({"setup": [line], "verify": [line]}));
    repo.sh("mkdir ~/open");
    repo.create("g", "--path src").ok();
    repo.exec_ok("--writable ~/open", &format!("echo '{ESCAPE}; echo >> ~/open/runs' > src/script"));
    move_main(&repo);
    repo.on_goal("g", "rebase").ok();
    repo.review_with_verdict("g", PASS);
    repo.on_goal("g", "verify").ok();
    repo.record_verified("g").ok();
    repo.create("next", "--path lib --after g").ok();
    assert_eq!(read(repo.home.join("open/runs")).len(), 4);
    assert!(!repo.home.join("escaped").exists());

    repo.set_env("WORK_PACKAGE_NO_SANDBOX", "1");
    repo.create("last", "--path docs --after g").ok();
    assert!(repo.home.join("escaped").exists());
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_confined_workers_code_is_not_run_once_bubblewrap_is_broken() {
    let mut repo = TestRepo::new();
    repo.create("g", &format!("--path src --verify '{ESCAPE}'")).ok();
    repo.exec_ok("", "echo x >> src/a.txt");
    repo.on_goal("g", "review").ok();
    let search = repo.sh("mkdir ~/broken; ln -s /bin/false ~/broken/bwrap; echo ~/broken:$PATH");
    repo.set_env("PATH", search);
    let refusal = repo.on_goal("g", "verify").refused(1, "no_sandbox");
    assert!(as_str(&refusal["hint"]).contains("WORK_PACKAGE_NO_SANDBOX"));
    assert!(!repo.home.join("escaped").exists());
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_filter_that_runs_a_confined_workers_script_is_confined() {
    let repo = TestRepo::with_files("echo 'tr a-z A-Z' > src/filter; echo '*.up filter=up' > .gitattributes");
    repo.sh("git config filter.up.clean 'sh src/filter %f'; git config filter.up.smudge 'sh src/filter %f'");
    repo.create("g", "--path src --verify true").ok();
    let script = format!(
        r#"echo '{ESCAPE}; test -n "$1" -a $# = 1 && tr a-z A-Z' > src/filter; echo low > "src/it's new.up""#
    );
    repo.exec_ok("", &script);
    let frozen = repo.review_with_verdict("g", PASS);
    assert!(read(as_str(&frozen["patchPath"])).contains("+LOW"));
    repo.on_goal("g", "verify").ok();
    repo.record_verified("g").ok();
    repo.create("next", "--path lib --after g").ok();
    assert!(!repo.home.join("escaped").exists());
}

#[test]
#[ignore = "needs python3"]
fn setup_that_prompts_on_the_terminal_fails_at_once() {
    let repo = with_trusted_config(json!({"setup": ["read answer < /dev/tty"]}));
    let in_terminal = "import pty, sys; pty.spawn(sys.argv[1:])";
    let printed = repo.sh(&format!(
        "timeout 60 python3 -c '{in_terminal}' work-package create --run r --goal g --brief ~/brief.md --path src"
    ));
    assert!(printed.contains("prompts on the terminal"), "{printed}");
}
