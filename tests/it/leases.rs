//! Each workspace's slot and ports, and the `teardown` commands that run before they are released.

use std::net::TcpListener;

use serde_json::json;

use crate::harness::{APPROVING_REVIEWER, NO_SANDBOX, TestRepo, WRITES_OWN_FILE, as_str, read};

const PRINT_LEASE: &str = "echo $WORK_PACKAGE_SLOT $WORK_PACKAGE_PORT";

impl TestRepo {
    /// The slot and the first port that an agent of `goal` gets.
    fn lease_of(&self, goal: &str) -> (u16, u16) {
        let printed =
            self.on_goal(goal, &format!("exec {NO_SANDBOX} -- sh -c '{PRINT_LEASE}'")).stdout_text();
        let (slot, port) = printed.trim().split_once(' ').unwrap();
        (slot.parse().unwrap(), port.parse().unwrap())
    }
}

#[test]
fn a_workspace_keeps_its_lease_from_setup_to_teardown_and_no_other_has_it() {
    let repo = TestRepo::new();
    let note = |what: &str| format!("{PRINT_LEASE} > ~/{what}-$(basename \"$PWD\")");
    repo.configure_and_trust(json!({"setup": [note("setup")], "teardown": [note("teardown")]}));
    repo.create_verified("a", "--path src --verify true", "echo x >> src/a.txt");
    repo.create("b", "--path lib").ok();
    let ((slot, port), (other_slot, other_port)) = (repo.lease_of("a"), repo.lease_of("b"));
    assert_eq!((slot, other_slot), (1, 3), "the test checkout has slot 2");
    assert!(port.abs_diff(other_port) >= 10);

    repo.on_goal("a", "clean").refused(4, "unlanded_work");
    assert!(!repo.home.join("teardown-a").exists());
    repo.on_goal("a", "land").ok();
    repo.on_goal("a", "clean").ok();
    for file in ["setup-a", "teardown-a"] {
        assert_eq!(read(repo.home.join(file)), format!("{slot} {port}\n"));
    }
    repo.wp("pool drain").ok();
    assert_eq!(read(repo.home.join("teardown-repo")), read(repo.home.join("setup-repo")));

    // The slot is free again, but one of its ports is not. If we cannot take that port, someone else has it.
    let _server = TcpListener::bind(("127.0.0.1", port + 9));
    repo.create("c", "--path docs").ok();
    let (new_slot, new_port) = repo.lease_of("c");
    assert_eq!(new_slot, slot);
    assert!(![port, other_port].contains(&new_port));
}

#[test]
fn a_teardown_that_fails_or_is_not_approved_keeps_the_worktree_unless_forced() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "true");
    repo.configure(json!({"teardown": ["echo still running; false", "touch ~/second"]}));
    repo.on_goal("g", "clean").refused(4, "untrusted");
    repo.wp("init --trust").ok();
    assert_eq!(repo.on_goal("g", "clean").refused(1, "teardown_failed")["log"], json!(["still running"]));
    assert!(worktree.exists() && repo.home.join("second").exists());
    repo.on_goal("g", "clean --force").ok();
    assert!(!worktree.exists());
}

#[test]
fn drive_reports_a_teardown_that_fails_and_tries_it_again_next_time() {
    let repo = TestRepo::with_planned_goal();
    repo.configure_and_trust(json!({"teardown": ["test -e ~/is-mended"]}));
    let drive =
        || repo.drive("--no-sandbox --land", WRITES_OWN_FILE, APPROVING_REVIEWER).ok()["goals"][0].clone();
    let goal = drive();
    assert!(goal["landedCommit"].is_string() && as_str(&goal["reason"]).contains("is-mended"), "{goal}");

    repo.write("is-mended", "");
    assert!(drive()["reason"].is_null());
}
