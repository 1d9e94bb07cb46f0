//! Helpers for the unit tests.

use std::path::{Path, PathBuf};

/// `quick` in an ordinary run, and `long` under `WORK_PACKAGE_LONG=1`.
pub fn scaled<T>(quick: T, long: T) -> T {
    if std::env::var_os("WORK_PACKAGE_LONG").is_some() { long } else { quick }
}

/// The absolute path of a file in this project, such as a fixture or a page of the manual.
pub fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn read_project_file(path: &str) -> String {
    std::fs::read_to_string(project_file(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// The first Markdown block in the skill for `role`, which shows the agent how to fill in its form.
pub fn sample_form_in_skill(role: &str) -> String {
    let skill = read_project_file(&format!(".agent/skills/work-package-{role}/SKILL.md"));
    let (_, block) = skill.split_once("```markdown\n").unwrap();
    block.split("```").next().unwrap().to_owned()
}
