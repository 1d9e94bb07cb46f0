//! The real hosts, against the scripted model in `night.py`.

use std::{env, path::PathBuf, process::Command};

use crate::harness::{BINARY, project_file};

/// The PATH for a scenario: the hosts that `.ci/tools` has installed, and the system's programs. A host that
/// the user has installed must not be run, and `work-package` is left out since `--agent` does not need it.
fn search_path() -> String {
    let cache =
        env::var_os("XDG_CACHE_HOME").map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
    let tools = cache.join("work-package-ci");
    assert!(tools.join("npm/installed").exists(), "run .ci/tools, which installs the hosts");
    let outer_path = env::var_os("PATH").unwrap();
    let node = env::split_paths(&outer_path).find(|dir| dir.join("node").is_file()).unwrap();
    let ours = [tools.join("npm/node_modules/.bin"), tools.join("python/bin"), node];
    ours.map(|dir| format!("{}:", dir.display())).concat() + "/usr/bin:/bin"
}

#[track_caller]
fn run_scenario(dialect: &str, scenario: &str) {
    let output = Command::new("bwrap")
        .args(["--dev-bind", "/", "/", "--unshare-net", "--die-with-parent", "python3", "-B"])
        .arg(project_file("tests/it/hosts/night.py"))
        .args([BINARY, dialect, scenario])
        .env_clear()
        .env("PATH", search_path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn a_plan_lands_through_an_outage_a_stray_edit_and_a_fix_round(dialect: &str) {
    run_scenario(dialect, "bad_night");
}

fn a_bad_login_ends_the_drive_and_fails_no_goal(dialect: &str) {
    run_scenario(dialect, "bad_login");
}

fn with_no_sandbox_the_hosts_own_rules_stay_on(dialect: &str) {
    run_scenario(dialect, "unconfined");
}

macro_rules! for_each_host {
    ($check:ident $(, $more:ident: $dialect:literal)?) => {
        test_cases! {
            $check;
            #[ignore = "needs Claude Code"] claude: ("claude"),
            #[ignore = "needs Codex"] codex: ("codex"),
            #[ignore = "needs Gemini CLI"] gemini: ("gemini"),
            #[ignore = "needs OpenCode"] opencode: ("opencode"),
            #[ignore = "needs Copilot CLI"] copilot: ("copilot"),
            $(#[ignore = "needs Copilot CLI"] $more: ($dialect),)?
        }
    };
}

for_each_host!(a_plan_lands_through_an_outage_a_stray_edit_and_a_fix_round, copilot_with_gpt: "copilot-with-gpt");
for_each_host!(a_bad_login_ends_the_drive_and_fails_no_goal);
for_each_host!(with_no_sandbox_the_hosts_own_rules_stay_on);
