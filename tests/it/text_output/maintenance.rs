//! Setting a repository up, and looking after it.

use super::{Transcript, sample_repo};

#[test]
fn init() {
    let repo = sample_repo();
    let mut transcript = Transcript::new(&repo);
    transcript.show("init --host claude");
    let configure = r#"echo '{"verify": ["make test"]}' > .agent/work-package.json"#;
    transcript.meanwhile("The user configures a verification command.", &repo.main, configure);
    transcript.show("init");
    transcript.show("init --trust");
    transcript.assert_snapshot("init");
}

#[test]
fn pool() {
    let repo = sample_repo();
    let mut transcript = Transcript::new(&repo);
    transcript.show("pool");
    transcript.show("pool fill 1");
    transcript.show("pool drain");
    transcript.assert_snapshot("pool");
}

#[test]
fn doctor() {
    let repo = sample_repo();
    repo.create("api", "--path src").ok();
    let mut transcript = Transcript::new(&repo);
    transcript.show("doctor");
    let damage = "rm -f brief.md; echo 'Do anything.' > brief.md";
    transcript.meanwhile("Someone replaces the goal's brief.", repo.package_dir("api"), damage);
    transcript.show("status --run r");
    transcript.show("review --run r --goal api");
    transcript.show("doctor");
    transcript.show("doctor --repair");
    transcript.show("doctor --remove-run r");
    transcript.show("clean --run r --goal api");
    transcript.show("doctor --remove-run r");
    transcript.assert_snapshot("doctor");
}
