//! Files past `fileLimit`, and large files within it.

use serde_json::json;

use crate::harness::{TestRepo, as_path, field_of_each, read};

#[test]
fn a_file_past_the_limit_is_refused_by_name_unread_and_is_rescued() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", "truncate -s 900G src/huge");
    for line in ["check", "review"] {
        assert_eq!(
            field_of_each(&repo.on_goal("g", line).refused(2, "too_large")["violations"], "path"),
            ["src/huge"]
        );
    }
    repo.configure(json!({"fileLimit": 1000}));
    repo.create_and_edit("h", "--path lib", "seq 1000 > lib/o.txt");
    repo.on_goal("h", "clean").refused(4, "unlanded_work");
    assert!(
        read(as_path(&repo.on_goal("h", "clean --force").ok()["rescuedPath"]).join("lib/o.txt"))
            .ends_with("1000\n")
    );
}

#[test]
fn a_file_that_was_let_in_under_a_higher_limit_can_land_and_be_renamed() {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src", "seq 1000 > src/long");
    repo.configure(json!({"fileLimit": 1000}));
    assert_eq!(repo.on_goal("g", "land").ok()["goals"][0]["lateEdits"], json!([]));
    repo.on_goal("g", "clean").ok();
    let worktree = repo.create_and_edit("h", "--path src", "mv src/long src/moved");
    repo.on_goal("h", "review").ok();
    repo.sh_in(worktree, "echo more >> src/moved");
    repo.on_goal("h", "review").refused(2, "too_large");
}

#[test]
#[cfg(target_os = "linux")]
fn a_large_file_is_frozen_under_a_cap_on_the_address_space() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", "head -c 64M /dev/urandom > src/big.bin");
    repo.sh("ulimit -v 250000; RAYON_NUM_THREADS=4 work-package review --run r --goal g");
}

#[test]
fn a_large_file_is_only_named_in_a_patch_that_still_applies() {
    let repo = TestRepo::with_files("seq 2000000 > src/long.txt");
    let worktree = repo.create_and_edit(
        "g",
        "--path src",
        "head -c 9M /dev/urandom > src/big.bin; echo one more >> src/long.txt",
    );
    let frozen = repo.on_goal("g", "review").ok();
    let patch = read(as_path(&frozen["patchPath"]));
    assert!(patch.len() < 2000, "{patch}");
    assert!(patch.contains("+one more"), "{patch}");
    assert!(patch.contains("b/src/big.bin differ"), "{patch}");
    repo.assert_round_matches_worktree(&worktree, &frozen);
}
