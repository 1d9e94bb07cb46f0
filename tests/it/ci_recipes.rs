//! Runs the shell steps of the recipes in fixtures/ci, as GitHub Actions and GitLab would.

use std::path::Path;

use serde_json::Value;

use crate::harness::{
    CommandOutput, TestRepo, as_str, forge_with_pull_request, job_checkout, junit_cases, project_file, read,
    strings, workflow_commands,
};

const MERGE_REF: &str = "refs/pull/1/merge";
const WIDEN_SCOPE: &str = r#"echo '["**"]' > scope.json"#;
const EDIT_OUTSIDE_SCOPE: &str = "echo x >> README.md";

/// Takes one goal to `verified`. If `~/stop` exists, the script fails after `review`.
const RUN_GOALS: &str = r#"#!/bin/sh -e
export WORK_PACKAGE_GOAL=g
work-package create --brief ~/brief.md --path src --verify true
echo x >> "../job.worktrees/$WORK_PACKAGE_RUN/g/src/a.txt"
work-package review
test ! -e ~/stop
work-package verdict --spec pass --quality pass
work-package record --status verified
"#;

fn recipe(name: &str) -> Value {
    serde_saphyr::from_str(&read(project_file("fixtures/ci").join(name))).unwrap()
}

/// Makes a forge with a pull request, and sets the variables that a CI runner and the recipes need. The
/// binary is already built, so `cargo` is a stub that only records its arguments.
fn ci_runner(script: &str) -> TestRepo {
    let mut forge = forge_with_pull_request(script);
    forge.write("bin/cargo", "#!/bin/sh\ntest ! -e .git && echo \"$*\" > ~/installed\n");
    forge.sh("chmod +x ~/bin/cargo; mkdir ~/temp");
    let variables = [
        ("PATH", forge.sh("echo ~/bin:$PATH")),
        ("SCOPE_DIGEST", forge.sh("work-package check --paths-file scope.json --print-digest")),
        ("WORK_PACKAGE_GIT", "SOURCE".into()),
        ("WORK_PACKAGE_REV", "COMMIT".into()),
        ("GITHUB_BASE_REF", "main".into()),
        ("GITHUB_STEP_SUMMARY", forge.sh("echo ~/summary.md")),
        ("RUNNER_TEMP", forge.sh("echo ~/temp")),
        ("CI_JOB_ID", "7".into()),
        ("CI_MERGE_REQUEST_DIFF_BASE_SHA", forge.sh("git merge-base main topic")),
    ];
    for (name, value) in variables {
        forge.set_env(name, value);
    }
    forge
}

/// Turns a recipe's variables into `export` lines, with GitHub's `${{ … }}` expressions rewritten for the
/// shell.
fn exports(variables: &Value) -> String {
    let export = |(name, value): (&String, &Value)| {
        let value =
            as_str(value).replace("${{ github.run_id }}", "7").replace("${{ vars.", "${").replace(" }}", "}");
        format!("export {name}=\"{value}\"\n")
    };
    variables.as_object().into_iter().flatten().map(export).collect()
}

fn shell(forge: &TestRepo, dir: &Path, script: &str) -> CommandOutput {
    CommandOutput::new(script.to_owned(), forge.command("bash", dir).args(["-ec", script]).output().unwrap())
}

/// Runs a workflow's only job on `reference`, and returns the output of the last shell step that ran.
fn run_github_job(forge: &TestRepo, name: &str, reference: &str) -> CommandOutput {
    let workflow = recipe(name);
    let job = workflow["jobs"].as_object().unwrap().values().next().unwrap();
    let mut dir = forge.home.clone();
    let mut last = None;
    let mut failed = false;
    for step in job["steps"].as_array().unwrap() {
        if step["uses"].as_str().is_some_and(|action| action.starts_with("actions/checkout@")) {
            dir = job_checkout(
                forge,
                reference,
                if step["with"]["fetch-depth"] == 0 { "" } else { "--depth 1" },
            );
        } else if let Some(script) = step["run"].as_str() {
            let runs_after_a_failure = step["if"] == "${{ !cancelled() }}";
            if failed && !runs_after_a_failure {
                continue;
            }
            let output = shell(forge, &dir, &(exports(&workflow["env"]) + &exports(&step["env"]) + script));
            failed |= output.exit != Some(0);
            last = Some(output);
        }
    }
    assert_installed(forge);
    last.unwrap()
}

/// Runs a job of gitlab.yml on `reference`, and returns its output.
fn run_gitlab_job(forge: &TestRepo, job: &str, reference: &str) -> CommandOutput {
    let pipeline = recipe("gitlab.yml");
    let job = &pipeline[job];
    let dir =
        job_checkout(forge, reference, if job["variables"]["GIT_DEPTH"] == "0" { "" } else { "--depth 1" });
    let lines =
        [strings(&pipeline[as_str(&job["extends"])]["before_script"]), strings(&job["script"])].concat();
    let output = shell(forge, &dir, &(exports(&job["variables"]) + &lines.join("\n")));
    assert_installed(forge);
    output
}

#[track_caller]
fn assert_installed(forge: &TestRepo) {
    assert_eq!(
        read(forge.home.join("installed")),
        "install --locked --git SOURCE --rev COMMIT work-package\n"
    );
}

/// Makes a forge whose branch `topic` has [`RUN_GOALS`] as `run-goals.sh`.
fn with_goals(completes: bool) -> TestRepo {
    let forge = ci_runner(&format!("cat > run-goals.sh <<'END'\n{RUN_GOALS}END\nchmod +x run-goals.sh"));
    if !completes {
        forge.write("stop", "");
    }
    forge
}

fn the_github_scope_job_passes_only_work_in_the_pinned_scope(script: &str, exit: i32, titles: &[&str]) {
    let output = run_github_job(&ci_runner(script), "github-scope.yml", MERGE_REF);
    assert_eq!(output.exit, Some(exit), "{}", output.stderr);
    assert_eq!(
        workflow_commands(&output).iter().map(|found| &found.properties["title"]).collect::<Vec<_>>(),
        titles
    );
}

test_cases! {
    the_github_scope_job_passes_only_work_in_the_pinned_scope;
    in_scope: ("", 0, &[]),
    out_of_scope: (EDIT_OUTSIDE_SCOPE, 3, &["out_of_scope"]),
    widened_scope: (WIDEN_SCOPE, 3, &["tampered"]),
}

fn the_gitlab_scope_job_works_on_the_branch_and_on_the_merged_result(script: &str, exit: i32) {
    let mut forge = ci_runner(script);
    assert_eq!(run_gitlab_job(&forge, "scope", "refs/heads/topic").exit, Some(exit));
    let target = forge.sh(&format!("git rev-parse {MERGE_REF}^1"));
    forge.set_env("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", target);
    assert_eq!(run_gitlab_job(&forge, "scope", MERGE_REF).exit, Some(exit));
}

test_cases! {
    the_gitlab_scope_job_works_on_the_branch_and_on_the_merged_result;
    in_scope: ("", 0),
    out_of_scope: (EDIT_OUTSIDE_SCOPE, 3),
    widened_scope: (WIDEN_SCOPE, 3),
}

fn the_run_jobs_report_whether_or_not_the_run_completes(completes: bool, exit: i32, case: &str) {
    let forge = with_goals(completes);
    let output = run_github_job(&forge, "github-run.yml", "refs/heads/topic");
    assert_eq!(output.exit, Some(exit), "{}", output.stderr);
    assert_eq!(junit_cases(&read(forge.home.join("temp/work-package.xml"))), [case]);
    assert_eq!(read(forge.home.join("summary.md")).starts_with("## Run ci-7 is complete"), completes);

    let forge = with_goals(completes);
    let output = run_gitlab_job(&forge, "run", "refs/heads/topic");
    assert_eq!(output.exit, Some(exit), "{}", output.stderr);
    assert_eq!(junit_cases(&read(forge.home.join("job/work-package.xml"))), [case]);
}

test_cases! {
    the_run_jobs_report_whether_or_not_the_run_completes;
    complete: (true, 0, "g"),
    incomplete: (false, 4, "g failure"),
}

#[test]
#[ignore = "needs actionlint"]
fn actionlint_accepts_the_workflows() {
    let repo = TestRepo::new();
    repo.sh(&format!("actionlint '{}'/github-*.yml >&2", project_file("fixtures/ci").display()));
}
