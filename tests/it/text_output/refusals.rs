//! The refusals that people meet most often.

use super::{Transcript, sample_repo};
use crate::harness::{EDIT, ask_hook_about_write, fake_token};

#[test]
fn refused_input() {
    let repo = sample_repo();
    repo.create("api", "--path src").ok();
    repo.write(
        "plan.yaml",
        "goals: [{id: a, objectve: A, paths: a}, {id: b, objective: B, paths: b, after: c}]",
    );
    let mut transcript = Transcript::new(&repo);
    transcript.show("review");
    transcript.show("review --run r --goal apj");
    transcript.show("status --run other");
    transcript.show("create --run r --goal db --path lib");
    transcript.show("create --run r --goal db --brief ~/none.md --path lib");
    transcript.show("create --run r --goal db --brief ~/brief.md --path ../lib");
    transcript.show("create --run r --goal db --brief ~/brief.md --path lib --base nope");
    transcript.show("create --run r --goal api --brief ~/brief.md --path lib");
    transcript.show("create --run r --goal db --brief ~/brief.md --path src/b.txt");
    transcript.show("plan --run r --file ~/plan.yaml");
    transcript.show("-C ~/ status");
    transcript.assert_snapshot("refused_input");
}

#[test]
fn refused_changes() {
    let repo = sample_repo();
    let worktree = repo.create_and_edit("api", "--path src", "");
    let mut transcript = Transcript::new(&repo);
    transcript.show("review --run r --goal api");
    let outside_scope = "echo x >> README.md; rm lib/o.txt; touch notes";
    transcript.meanwhile("The worker changes files outside the scope.", &worktree, outside_scope);
    transcript.show("review --run r --goal api");
    let leak = format!("git checkout -q .; rm notes; echo {} >> src/b.txt", fake_token());
    transcript.meanwhile("The worker undoes that, and puts a token in src/b.txt.", &worktree, &leak);
    transcript.show("review --run r --goal api");
    transcript.meanwhile(
        "The worker replaces the token.",
        &worktree,
        "echo safe > src/b.txt; echo A=1 > .env",
    );
    transcript.show("clean --run r --goal api");
    transcript.show("clean --run r --goal api --force");
    transcript.assert_snapshot("refused_changes");
}

#[test]
fn refused_by_gates() {
    let repo = sample_repo();
    let worktree =
        repo.create_and_edit("api", "--path src --worker ada --verify 'echo 1 test failed; exit 1'", EDIT);
    let mut transcript = Transcript::new(&repo);
    transcript.show("land --run r --goal api");
    transcript.show("record --run r --goal api --status verified");
    transcript.show("review --run r --goal api");
    transcript.show("record --run r --goal api --status verified");
    transcript.show("verdict --run r --goal api --spec pass --quality pass --actor ada");
    transcript.show("verify --run r --goal api");
    let unclear = r"printf 'SPEC: PASS\nQUALITY: PASS once it is tested\n' > unclear.md";
    transcript.meanwhile("The reviewer writes a pass with a condition.", &repo.home, unclear);
    transcript.show("verdict --run r --goal api --file ~/unclear.md");
    transcript.meanwhile("The worker edits a file after the review.", &worktree, "echo late >> src/b.txt");
    transcript.show("verify --run r --goal api");
    transcript.assert_snapshot("refused_by_gates");
}

#[test]
fn refused_in_ci() {
    let repo = sample_repo();
    repo.sh("git switch -qc topic");
    repo.commit("echo x >> src/a.txt; echo x >> README.md");
    let mut transcript = Transcript::new(&repo);
    transcript.show("check --path src --base main --head HEAD");
    transcript.show("check --path src --path README.md --base main --head HEAD");
    transcript.assert_snapshot("refused_in_ci");
}

#[test]
fn refused_by_the_hook() {
    let repo = sample_repo();
    let worktree = repo.create_and_edit("api", "--path src", "");
    let mut transcript = Transcript::new(&repo);
    for file in ["src/a.txt", "README.md"] {
        transcript.note(&format!("The agent is about to write {file}."));
        transcript.add("hook", &ask_hook_about_write(&repo, &worktree, file));
    }
    transcript.assert_snapshot("refused_by_the_hook");
}
