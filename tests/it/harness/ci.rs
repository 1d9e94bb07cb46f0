//! Stands in for a forge and its CI jobs, and parses the reports that a job would publish.

use std::{collections::BTreeMap, path::PathBuf};

use quick_xml::events::Event as Xml;

use super::{CommandOutput, TestRepo};

/// Makes a repository with a pull request from the branch `topic`. Its `scope.json` allows `src`.
///
/// `topic` has a commit within the scope, and then one with whatever `script` does. After `topic` forked,
/// `main` changed `lib` twice, then `refs/pull/1/merge` was made, and then `main` changed `lib` again.
pub fn forge_with_pull_request(script: &str) -> TestRepo {
    let forge = TestRepo::with_files(r#"echo '["src"]' > scope.json"#);
    forge.sh(&format!(
        "git switch -qc topic; echo more >> src/a.txt; git commit -qam first
        {script}
        git add -A; git commit -q --allow-empty -m second
        git switch -q main
        for n in 1 2; do echo $n >> lib/o.txt; git commit -qam $n; done
        git switch -q --detach; git merge -q --no-ff --no-edit topic; git update-ref refs/pull/1/merge HEAD
        git switch -q main; echo 3 >> lib/o.txt; git commit -qam 3"
    ));
    forge
}

/// Clones into `~/job` as a CI job does: `reference` on a detached HEAD, and every branch under `origin/`.
/// `flags` go to `git fetch`.
pub fn job_checkout(forge: &TestRepo, reference: &str, flags: &str) -> PathBuf {
    forge.sh(&format!(
        r#"rm -rf ~/job; git init -q ~/job; cd ~/job; git remote add origin "file://$HOME/repo"
        git fetch -q {flags} origin '+refs/heads/*:refs/remotes/origin/*' '+{reference}:refs/job'
        git checkout -q --detach refs/job"#
    ));
    forge.home.join("job")
}

/// A GitHub Actions workflow command: `::<level> <properties>::<message>`.
#[derive(Debug)]
pub struct Annotation {
    pub level: String,
    pub properties: BTreeMap<String, String>,
    pub message: String,
}

/// Returns every workflow command that GitHub's runner would find on stdout or stderr.
#[track_caller]
pub fn workflow_commands(output: &CommandOutput) -> Vec<Annotation> {
    let unescape = |text: &str| text.replace("%0D", "\r").replace("%0A", "\n").replace("%25", "%");
    let property = |pair: &str| {
        let (key, value) = pair.split_once('=').unwrap();
        (key.to_owned(), unescape(&value.replace("%3A", ":").replace("%2C", ",")))
    };
    let mut found = Vec::new();
    for line in (output.stdout_text() + &output.stderr).split(['\n', '\r']) {
        let Some((head, data)) = line.trim_start().strip_prefix("::").and_then(|rest| rest.split_once("::"))
        else {
            assert!(!line.contains("##["), "this is a command in the old syntax: {line}");
            continue;
        };
        let (level, list) = head.split_once(' ').unwrap_or((head, ""));
        let properties = list.split_terminator(',').map(property).collect();
        found.push(Annotation { level: level.to_owned(), properties, message: unescape(data) });
    }
    found
}

/// Parses JUnit XML. Returns the name of each test case, followed by `failure`, `error` or `skipped` if it
/// has one.
#[track_caller]
pub fn junit_cases(xml: &str) -> Vec<String> {
    let mut reader = quick_xml::Reader::from_str(xml);
    let mut cases = Vec::<String>::new();
    loop {
        match reader.read_event().unwrap() {
            Xml::Start(tag) | Xml::Empty(tag) => match tag.name().as_ref() {
                "testcase" => cases.push(tag.try_get_attribute("name").unwrap().unwrap().value.into_owned()),
                "testsuite" | "testsuites" => {}
                problem => cases.last_mut().unwrap().extend([" ", problem]),
            },
            Xml::Eof => return cases,
            _ => {}
        }
    }
}
