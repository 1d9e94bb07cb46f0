//! `comment`: free text in the journal.

use crate::harness::{TestRepo, as_str};

#[test]
fn a_comment_is_kept_verbatim_and_cannot_pose_as_an_event() {
    let repo = TestRepo::with_planned_goal();
    let words = "  two\nlines \u{1b}[31m ";
    repo.on_goal("a", &format!("comment --actor lead '{words}'")).ok();
    repo.wp("comment --run r -m 'on the run'").ok();
    repo.on_goal("a", "comment ' '").refused(2, "usage");
    let comment = repo.logged_events("a")[1].take();
    assert_eq!(as_str(&comment["text"]), words);
    assert_eq!(as_str(&comment["actor"]), "lead");
    let shown = repo.wp("log --run r --format text").stdout_text();
    assert!(shown.contains("\n    lines \\u{1b}[31m"), "{shown}");
    assert!(shown.ends_with("r  comment: on the run\n"), "{shown}");
}
