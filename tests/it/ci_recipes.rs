//! Runs the shell steps of the recipes in fixtures/ci, as their hosts would.

use std::path::Path;

use serde_json::Value;

use crate::harness::{
    CommandOutput, TestRepo, as_str, forge_with_pull_request, job_checkout, junit_cases, project_file, read,
    strings, workflow_commands,
};

const MERGE: &str = "refs/pull/1/merge";
const WIDEN: &str = r#"echo '["**"]' > scope.json"#;
const STRAY: &str = "echo x >> README.md";

/// Takes one goal to verified, unless `~/stop` says to give up halfway.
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

/// What the host sets, and the settings that each recipe asks for. The program is built already,
/// so `cargo` only notes how it was called.
fn host(script: &str) -> TestRepo {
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
    forge.env.extend(variables.map(|(name, value)| (name.to_owned(), value)));
    forge
}

/// Lines that export a recipe's variables, with GitHub's expressions as the shell's.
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

/// Runs a workflow's one job, and gives what its last shell step said.
fn github(forge: &TestRepo, name: &str, reference: &str) -> CommandOutput {
    let workflow = recipe(name);
    let job = workflow["jobs"].as_object().unwrap().values().next().unwrap();
    let (mut dir, mut last, mut failed) = (forge.home.clone(), None, false);
    for step in job["steps"].as_array().unwrap() {
        if step["uses"].as_str().is_some_and(|action| action.starts_with("actions/checkout@")) {
            dir = job_checkout(
                forge,
                reference,
                if step["with"]["fetch-depth"] == 0 { "" } else { "--depth 1" },
            );
        } else if let Some(script) =
            step["run"].as_str().filter(|_| !failed || step["if"] == "${{ !cancelled() }}")
        {
            let reply = shell(forge, &dir, &(exports(&workflow["env"]) + &exports(&step["env"]) + script));
            failed |= reply.exit != Some(0);
            last = Some(reply);
        }
    }
    assert_installed(forge);
    last.unwrap()
}

fn gitlab(forge: &TestRepo, job: &str, reference: &str) -> CommandOutput {
    let pipeline = recipe("gitlab.yml");
    let job = &pipeline[job];
    let dir =
        job_checkout(forge, reference, if job["variables"]["GIT_DEPTH"] == "0" { "" } else { "--depth 1" });
    let lines =
        [strings(&pipeline[as_str(&job["extends"])]["before_script"]), strings(&job["script"])].concat();
    let reply = shell(forge, &dir, &(exports(&job["variables"]) + &lines.join("\n")));
    assert_installed(forge);
    reply
}

#[track_caller]
fn assert_installed(forge: &TestRepo) {
    assert_eq!(
        read(forge.home.join("installed")),
        "install --locked --git SOURCE --rev COMMIT work-package\n"
    );
}

/// A forge whose `topic` has `run-goals.sh`.
fn with_goals(completes: bool) -> TestRepo {
    let forge = host(&format!("cat > run-goals.sh <<'END'\n{RUN_GOALS}END\nchmod +x run-goals.sh"));
    if !completes {
        forge.write("stop", "");
    }
    forge
}

#[test]
fn the_github_scope_job_passes_only_work_in_the_pinned_scope() {
    for (script, exit, titles) in [("", 0, &[][..]), (STRAY, 3, &["out_of_scope"]), (WIDEN, 3, &["tampered"])]
    {
        let reply = github(&host(script), "github-scope.yml", MERGE);
        assert_eq!(reply.exit, Some(exit), "{}", reply.stderr);
        assert_eq!(
            workflow_commands(&reply).iter().map(|found| &found.properties["title"]).collect::<Vec<_>>(),
            titles
        );
    }
}

#[test]
fn the_gitlab_scope_job_works_on_the_branch_and_on_the_merged_result() {
    for (script, exit) in [("", 0), (STRAY, 3), (WIDEN, 3)] {
        let mut forge = host(script);
        assert_eq!(gitlab(&forge, "scope", "refs/heads/topic").exit, Some(exit));
        let target = forge.sh(&format!("git rev-parse {MERGE}^1"));
        forge.set_env("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", target);
        assert_eq!(gitlab(&forge, "scope", MERGE).exit, Some(exit));
    }
}

#[test]
fn the_run_jobs_report_whether_or_not_the_run_completes() {
    for (completes, exit, case) in [(true, 0, "g"), (false, 4, "g failure")] {
        let forge = with_goals(completes);
        let reply = github(&forge, "github-run.yml", "refs/heads/topic");
        assert_eq!(reply.exit, Some(exit), "{}", reply.stderr);
        assert_eq!(junit_cases(&read(forge.home.join("temp/work-package.xml"))), [case]);
        assert_eq!(read(forge.home.join("summary.md")).starts_with("## Run ci-7 is complete"), completes);

        let forge = with_goals(completes);
        let reply = gitlab(&forge, "run", "refs/heads/topic");
        assert_eq!(reply.exit, Some(exit), "{}", reply.stderr);
        assert_eq!(junit_cases(&read(forge.home.join("job/work-package.xml"))), [case]);
    }
}

#[test]
#[ignore = "needs actionlint"]
fn actionlint_accepts_the_workflows() {
    let repo = TestRepo::new();
    repo.sh(&format!("actionlint '{}'/github-*.yml >&2", project_file("fixtures/ci").display()));
}
