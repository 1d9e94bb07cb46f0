//! One goal, from `create` to `clean`.

use serde_json::json;

use super::{Transcript, sample_repo};
use crate::harness::{CONFLICTING_EDIT, EDIT};

#[test]
fn goal_from_create_to_clean() {
    let repo = sample_repo();
    let worktree = repo.home.join("repo.worktrees/r/api");
    let mut transcript = Transcript::new(&repo);
    transcript.show("status");
    transcript.show("create --run r --goal api --brief ~/brief.md --path src --verify 'grep two src/a.txt'");
    transcript.show("status --run r");
    transcript.meanwhile("The worker edits src/a.txt.", &worktree, EDIT);
    transcript.show("check --run r --goal api");
    transcript.show("review --run r --goal api");
    transcript.show("diff --run r --goal api");
    transcript.show("verify --run r --goal api");
    transcript.show("verdict --run r --goal api --spec pass --quality pass --actor bo");
    transcript.show("record --run r --goal api --status verified");
    transcript.show("status --run r --require-complete");
    transcript.show("land --run r --goal api");
    transcript.show("land --run r --goal api");
    transcript.show("clean --run r --goal api --dry-run");
    transcript.show("clean --run r --goal api");
    transcript.show("status --run r");
    transcript.show("status");
    transcript.show("log --run r --check");
    transcript.assert_snapshot("goal_from_create_to_clean");
}

#[test]
fn goal_with_failed_rounds() {
    let repo = sample_repo();
    repo.configure(json!({"policy": {"maxRounds": 2}}));
    let worktree = repo.create_and_edit("api", "--path src", EDIT);
    repo.on_goal("api", "review").ok();
    let mut transcript = Transcript::new(&repo);
    transcript.show(
        "verdict --run r --goal api --spec pass --quality fail \
         --finding 'BLOCKER src/a.txt:2 It should be a number.' --finding 'MINOR The report is short.'",
    );
    transcript.show("status --run r");
    transcript.meanwhile("The worker edits src/b.txt.", &worktree, "echo more >> src/b.txt");
    transcript.show("review --run r --goal api");
    transcript.show("diff --run r --goal api --since 1");
    transcript.show("verdict --run r --goal api --spec fail --quality pass --finding 'BLOCKER Still wrong.'");
    transcript.show("status --run r");
    transcript.show("review --run r --goal api");
    transcript.show("decide --run r --goal api --waive F2 --reason 'It is long enough'");
    transcript.show("decide --run r --goal api --rounds 1 --reason 'It is close'");
    transcript.show("decide --run r --goal api --accept --reason 'It will do'");
    transcript.show("record --run r --goal api --status verified --verification 'Tried by hand'");
    transcript.show("log --run r --goal api");
    transcript.show("page --run r");
    transcript.assert_snapshot("goal_with_failed_rounds");
}

#[test]
fn goal_that_changes_hands() {
    let repo = sample_repo();
    let mut transcript = Transcript::new(&repo);
    transcript.show("create --run r --goal api --brief ~/brief.md --path src --path dosc --no-start");
    transcript.show("start --run r --goal api --worker ada");
    transcript.show("heartbeat --run r --goal api --actor ada");
    transcript.show("comment --run r --goal api --actor ada 'The old route stays'");
    transcript.show("scope --run r --goal api --add docs --remove dosc --reason 'A typo'");
    transcript.show("scope --run r --goal api");
    transcript.show("transfer --run r --goal api --to bo");
    transcript
        .show("record --run r --goal api --status blocked --reason 'No key' --owner ops --next 'Issue one'");
    transcript.show("status --run r");
    transcript.show("record --run r --goal api --status cancelled");
    transcript.show("log --run r");
    transcript.assert_snapshot("goal_that_changes_hands");
}

#[test]
fn goal_whose_target_moves() {
    let repo = sample_repo();
    let worktree = repo.create_verified("api", "--path src", EDIT);
    let mut transcript = Transcript::new(&repo);
    let commit = format!("{CONFLICTING_EDIT}; git commit -qam rival");
    transcript.meanwhile("Someone commits a change to the same line on main.", &repo.main, &commit);
    transcript.show("land --run r --goal api");
    transcript.show("status --run r");
    transcript.show("rebase --run r --goal api");
    transcript.show("review --run r --goal api");
    transcript.meanwhile("The worker resolves the conflict.", &worktree, "seq 1 41 > src/a.txt");
    transcript.show("review --run r --goal api");
    transcript.show("rebase --run r --goal api");
    transcript.assert_snapshot("goal_whose_target_moves");
}

#[test]
fn goal_handed_to_agents() {
    let repo = sample_repo();
    repo.create_and_edit("api", "--path src --verify true", EDIT);
    let mut transcript = Transcript::new(&repo);
    transcript.show("handoff --run r --goal api --role worker");
    transcript.show("exec --run r --goal api --no-sandbox -- sh -c 'echo Working; exit 7'");
    transcript.show("review --run r --goal api");
    transcript.show("handoff --run r --goal api --role reviewer");
    transcript.assert_snapshot("goal_handed_to_agents");
}
