//! Damage to the run directory is seen and repaired, and old runs can be removed.

use crate::harness::{FAIL, PASS, TestRepo, as_path, as_str, field_of_each, read, scaled};

const RUN: &str = ".scratch/work-packages/r";

/// A goal `g` in its second round with a verdict and a test log, and a goal `h` beside it.
fn run() -> TestRepo {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src --verify 'echo fine'", "echo one >> src/a.txt");
    repo.review_with_verdict("g", FAIL);
    repo.on_goal("g", "verdict").ok();
    repo.sh_in(worktree, "echo two >> src/a.txt");
    repo.approve("g");
    repo.create_and_edit("h", "--path lib", "echo x >> lib/o.txt");
    repo.approve("h");
    repo.wp("uat --run r --defer later").ok();
    repo
}

#[test]
fn any_damage_to_any_file_is_detected_and_repaired() {
    let repo = run();
    let listing = format!("cd {RUN}; find . -type f | sort | xargs sha256sum");
    let (whole, mut cases) = (repo.sh(&listing), 0);
    let damages = [
        "truncate -s -3 $f",
        "echo >> $f",
        ": > $f",
        "rm $f",
        "rm $f; mkfifo $f",
        "rm $f; mkdir $f",
        "mv $f ~/moved; ln -s ~/moved $f",
    ];
    let files =
        repo.sh(&format!("cd {RUN}; find g *.jsonl -type f -size +0 ! -name verdict.md ! -path g/report.md"));
    for (at, file) in files.lines().enumerate() {
        for damage in damages.iter().cycle().skip(at).take(scaled(2, damages.len())) {
            repo.sh(&format!("f={RUN}/{file}; chmod u+w $f; {damage}"));
            repo.wp("log --run r --check").refused(3, "tampered");
            assert!(
                repo.wp("doctor").refused(3, "tampered")["problems"].to_string().contains(file),
                "{file}: {damage}"
            );
            if !file.contains("rounds/1") {
                assert_ne!(repo.wp("status --run r --require-complete").exit, Some(0), "{file}: {damage}");
            }
            repo.on_goal("h", "check").ok();
            assert_eq!(repo.wp("doctor --repair").ok()["healthy"], true);
            assert_eq!(repo.sh(&listing), whole, "{file}: {damage}");
            cases += 1;
        }
    }
    println!("{cases} cases");
    assert!(cases > 20);
}

#[test]
fn an_event_that_was_added_or_dropped_by_hand_is_never_believed() {
    for forgery in ["tail -n1 $f | sed 's/\"frozen\".*/\"verified\",\"proof\":{}}/' >> $f", "sed -i '$d' $f"]
    {
        let repo = TestRepo::new();
        repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
        repo.review_with_verdict("g", PASS);
        repo.sh(&format!("f={RUN}/g/events.jsonl; {forgery}"));
        for verb in ["review", "check", "land", "clean", "record --status verified --verification ok"] {
            repo.on_goal("g", verb).refused(3, "tampered");
        }
        assert_eq!(repo.goal_status("g")["status"], "tampered");
    }
}

#[test]
fn an_edited_ledger_is_seen_and_changes_no_answer() {
    let repo = TestRepo::new();
    repo.create("g", "--path src").ok();
    repo.sh(&format!("sed -i s/in-progress/verified/ {RUN}/ledger.json"));
    repo.wp("status --run r --require-complete").refused(4, "incomplete");
    repo.create("h", "--path src").refused(4, "scope_overlap");
    repo.wp("doctor").refused(3, "tampered");
    repo.wp("doctor --repair").ok();
    assert!(read(repo.main.join(RUN).join("ledger.json")).contains("in-progress"));
}

#[test]
fn a_repair_keeps_what_was_written_over_a_pinned_file_and_the_report() {
    let repo = run();
    repo.sh(&format!("cd {RUN}/g; chmod u+w brief.md; echo 'my notes' >> brief.md; echo newer >> report.md"));
    let repaired = repo.wp("doctor --repair").ok();
    assert!(read(as_path(&repaired["rescuedPaths"][0]).join("brief.md")).ends_with("my notes\n"));
    assert!(read(repo.main.join(RUN).join("g/report.md")).ends_with("newer\n"));
}

#[test]
fn a_log_of_which_no_copy_is_left_does_not_stop_its_goal_for_good() {
    let repo = run();
    repo.sh("git clean -qffdx; rm -rf .git/work-package/kept");
    repo.on_goal("g", "land").refused(3, "tampered");
    repo.wp("doctor --repair").ok();
    assert!(repo.on_goal("g", "log").stdout_text().contains("no copy was left"));
    repo.on_goal("g", "land").ok();
}

#[test]
fn a_run_without_its_seal_is_not_read_as_new() {
    let repo = run();
    repo.sh("git update-ref -d refs/work-package/seals/r");
    for reply in [repo.wp("status --run r"), repo.create("g", "--path src"), repo.wp("doctor")] {
        reply.refused(3, "tampered");
    }
}

#[test]
fn missing_and_orphaned_things_are_reported_and_no_work_is_removed() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    repo.on_goal("g", "review").ok();
    repo.wp("pool fill 1").ok();
    repo.sh("cd ~/repo.worktrees; rm -r r/g .spares/*/record; cd ~/repo; git worktree add -qb wp/r/lost ~/repo.worktrees/r/lost");
    let kinds = |reply: &serde_json::Value, key: &str| field_of_each(&reply[key], "kind").join(" ");
    let found = repo.wp("doctor").ok();
    assert_eq!(kinds(&found, "problems"), "missing_worktree orphaned_worktree orphaned_branch broken_spare");
    assert_eq!(kinds(&found, "diskUse"), "run orphan spare");
    assert_eq!(kinds(&repo.wp("doctor --repair").ok(), "problems"), "orphaned_worktree orphaned_branch");
    assert!(read(worktree.join("src/a.txt")).ends_with("x\n") && worktree.with_file_name("lost").exists());
}

#[test]
fn a_run_is_removed_refs_and_all_but_not_with_its_work() {
    let repo = run();
    assert!(
        as_str(&repo.wp("doctor --remove-run r --force").refused(4, "unlanded_work")["message"])
            .contains("workspace")
    );
    repo.on_goal("g", "land").ok();
    repo.wp("clean --run r --force").ok();
    assert!(
        as_str(&repo.wp("doctor --remove-run r").refused(4, "unlanded_work")["message"])
            .ends_with("work of h")
    );
    assert_eq!(repo.wp("doctor --remove-run r --force").ok()["removedRun"], "r");
    assert_eq!(repo.sh("git for-each-ref --format='%(refname)'; ls .scratch/work-packages .git/work-package/kept | grep -cx r || true"), "refs/heads/main\n0");
    repo.create("g", "--path src").ok();
}
