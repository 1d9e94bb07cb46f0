//! The page in headless Chromium. Each test makes a run and names the checks in `browser.py` to apply.

use std::process::Command;

use super::{hostile_run, showcase_run, write_page};
use crate::harness::{TestRepo, project_file};

#[track_caller]
fn browse(repo: &TestRepo, checks: &[&str]) {
    let script = project_file("tests/it/page/browser.py");
    let output = Command::new("python3").arg(script).arg(write_page(repo)).args(checks).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    print!("{}", String::from_utf8_lossy(&output.stdout));
}

#[test]
#[ignore = "needs chromium"]
fn a_reviewer_can_read_it_in_every_way() {
    browse(&showcase_run(), &["keyboard", "layouts", "themes", "narrow", "without_script"]);
}

#[test]
#[ignore = "needs chromium"]
fn hostile_text_takes_no_effect() {
    browse(&hostile_run(), &["inert", "narrow"]);
}

#[test]
#[ignore = "needs chromium"]
fn five_thousand_files_are_all_there_and_few_are_built() {
    let repo = TestRepo::with_files(
        r#"for n in {1..5000}; do printf 'def f():\n    return %d\n' $n > src/f$n.py; done"#,
    );
    let script = r"for n in {1..5000}; do printf 'def f():\n    return %d + 1\n' $n > src/f$n.py; done";
    repo.create_and_edit("g", "--path src", script);
    repo.on_goal("g", "review").ok();
    browse(&repo, &["thousands"]);
}
