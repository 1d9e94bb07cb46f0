//! `heartbeat`: keeping a claim fresh.

use crate::harness::TestRepo;

#[test]
fn a_heartbeat_renews_a_claim() {
    let repo = TestRepo::with_planned_goal();
    repo.on_goal("a", "heartbeat").refused(4, "wrong_status");
    repo.start_and_edit("a");
    let beat = repo.on_goal("a", "heartbeat").ok();
    let status = repo.goal_status("a");
    assert_eq!(status["heartbeatAt"], beat["heartbeatAt"]);
    assert_eq!(status["stale"], false);
}
