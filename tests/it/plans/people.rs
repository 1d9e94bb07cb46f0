//! Claims, comments, receipts and the user's acceptance.

use std::{fs, process::Stdio};

use serde_json::{Value, json};

use super::{finish, goal, next_step, planned, work};
use crate::harness::{FAIL, Reply, Sandbox, path, text, texts};

fn one_goal(policy: Value) -> Sandbox {
    planned(policy, &[goal("a", json!({}))])
}

fn events(sandbox: &Sandbox) -> Value {
    sandbox.on("a", "log").ok()["events"].take()
}

#[test]
fn of_racing_claims_one_wins() {
    let sandbox = one_goal(json!({}));
    let claim = |worker| {
        let mut command =
            sandbox.prepare(&sandbox.main, &format!("start --run r --goal a --worker {worker}"));
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let racers = ["w1", "w2", "w3", "w4"].map(|worker| (worker, claim(worker)));
    let replies = racers.map(|(worker, racer)| Reply::of(worker.into(), racer.wait_with_output().unwrap()));
    let (won, lost): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.exit == Some(0));
    assert_eq!((won.len(), text(&sandbox.status("a")["worker"])), (1, won[0].args.as_str()));
    for reply in lost {
        reply.refused(4, "already_claimed");
    }
}

#[test]
fn a_stale_claim_keeps_its_scope_and_worktree_until_it_is_transferred() {
    let goals = [goal("a", json!({"worker": "w1"})), goal("b", json!({"paths": "a"}))];
    let sandbox = planned(json!({"staleAfter": "1ns"}), &goals);
    let worktree = work(&sandbox, "a");
    assert_eq!(sandbox.status("a")["stale"], true);
    assert_eq!(next_step(&sandbox, "a").unwrap(), "transfer --to NAME");
    sandbox.on("b", "start").refused(4, "scope_overlap");
    for _ in 0..2 {
        assert_eq!(sandbox.on("a", "transfer --to w2").ok()["worker"], "w2");
    }
    assert_eq!(texts(&events(&sandbox), "event"), ["created", "started", "transferred"]);
    assert_eq!(path(&sandbox.status("a")["worktreePath"]), worktree);
    sandbox.on("a", "review --actor w2").ok();
    sandbox.on("a", "verdict --spec pass --quality pass --actor w1").refused(4, "own_work");
}

#[test]
fn a_heartbeat_renews_a_claim() {
    let sandbox = one_goal(json!({}));
    sandbox.on("a", "heartbeat").refused(4, "wrong_status");
    work(&sandbox, "a");
    let beat = sandbox.on("a", "heartbeat").ok();
    let status = sandbox.status("a");
    assert_eq!((&status["heartbeatAt"], &status["stale"]), (&beat["heartbeatAt"], &json!(false)));
}

#[test]
fn a_comment_is_kept_verbatim_and_cannot_pose_as_an_event() {
    let sandbox = one_goal(json!({}));
    let words = "  two\nlines \u{1b}[31m ";
    sandbox.on("a", &format!("comment --actor lead '{words}'")).ok();
    sandbox.wp("comment --run r -m 'on the run'").ok();
    sandbox.on("a", "comment ' '").refused(2, "usage");
    let comment = events(&sandbox)[1].take();
    assert_eq!((text(&comment["text"]), text(&comment["actor"])), (words, "lead"));
    let shown = sandbox.wp("log --run r --format text").text();
    assert!(
        shown.contains("\n    lines \\u{1b}[31m") && shown.ends_with("r  comment: on the run\n"),
        "{shown}"
    );
}

#[test]
fn receipts_are_in_the_log_and_a_check_covers_earlier_rounds() {
    let sandbox = one_goal(json!({}));
    let worktree = work(&sandbox, "a");
    sandbox.on("a", "review --invocation host:1 --confidence 7").ok();
    let first = sandbox.freeze("a", FAIL);
    sandbox.on("a", "verdict --invocation host:2 --confidence 8").ok();
    let shown = sandbox.on("a", "log --format text").text();
    assert!(
        shown.contains("in host:1 with confidence 7") && shown.contains("in host:2 with confidence 8"),
        "{shown}"
    );

    sandbox.sh_in(worktree, "echo more >> a");
    sandbox.approve("a");
    sandbox.wp("log --run r --check").ok();
    fs::remove_file(path(&first["patchPath"])).unwrap();
    let error = sandbox.wp("log --run r --check").refused(3, "tampered");
    assert!(text(&error["message"]).contains(text(&first["patchPath"])));
}

#[test]
fn a_fix_now_item_keeps_the_run_incomplete() {
    let sandbox = one_goal(json!({}));
    finish(&sandbox, "a");
    for _ in 0..2 {
        let items =
            sandbox.wp("uat --run r --fix-now 'The total is wrong.' --defer 'Add a dark theme.'").ok();
        assert_eq!(texts(&items["items"], "id"), ["U1", "U2"]);
    }
    sandbox.wp("status --run r --require-complete").refused(4, "incomplete");
    assert!(sandbox.wp("status --run r --format text").text().contains("uat --run r --resolve U1"));
    sandbox.wp("uat --run r --defer U9").refused(2, "usage");
    sandbox.wp("uat --run r --resolve u1 --reason fixed").ok();
    sandbox.wp("status --run r --require-complete").ok();
}

#[test]
fn the_follow_up_plan_holds_the_deferred_items_alone() {
    let sandbox = one_goal(json!({}));
    work(&sandbox, "a");
    sandbox.freeze("a", FAIL);
    sandbox.on("a", "verdict").ok();
    sandbox.wp("uat --run r --fix-now Now. --followup").refused(4, "no_changes");
    sandbox.wp("uat --run r --defer 'Add a dark theme.' --path docs").ok();
    let written = sandbox.wp("uat --run r --defer 'Why is it slow?' --followup").ok();
    let plan = text(&written["followupPath"]);
    sandbox.wp(&format!("plan --run later --file '{plan}'")).ok();
    let goals = sandbox.wp("status --run later").ok()["goals"].take();
    assert_eq!(texts(&goals, "title"), ["Add a dark theme.", "Why is it slow?"]);

    fs::write(plan, "edited").unwrap();
    sandbox.wp("uat --run r --followup").refused(2, "usage");
    assert_eq!(fs::read_to_string(plan).unwrap(), "edited");
}
