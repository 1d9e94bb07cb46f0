//! Work outlives cleanups, prunes and lost objects, and a large file costs little.

use serde_json::json;

use super::{EDIT, trust, verified};
use crate::harness::{Sandbox, path, read, text, texts};

#[test]
fn ignored_source_is_shown_and_rescued_and_build_output_is_not() {
    let sandbox = Sandbox::with("printf 'data/\\n*.local\\n__pycache__\\n' >> .gitignore");
    trust(&sandbox, json!({"setup": ["mkdir src/data; echo made > src/data/made"]}));
    let work = "mkdir build src/build src/__pycache__ lib/data; echo mine > src/data/mine
                touch build/a src/build/tool.py src/__pycache__/a src/a.local src/run.log lib/data/notes";
    sandbox.work("g", "--path src", &format!("{EDIT}; {work}"));
    let shown = ["src/a.local", "src/build/", "src/data/mine"];
    assert_eq!(texts(&sandbox.on("g", "check").ok()["ignoredPaths"], ""), shown);
    let frozen = sandbox.approve("g");
    assert_eq!(texts(&frozen["ignoredPaths"], ""), shown);
    sandbox.on("g", "land").ok();
    let rescued = sandbox.sh_in(path(&sandbox.on("g", "clean").ok()["rescuedPath"]), "find * -type f | sort");
    assert_eq!(rescued, "lib/data/notes\nsrc/a.local\nsrc/build/tool.py\nsrc/data/mine\nsrc/run.log");
}

#[test]
#[ignore = "needs git-lfs"]
fn rounds_and_saved_work_survive_git_lfs_prune() {
    let sandbox = Sandbox::with("git lfs install > /dev/null; git lfs track '*.bin' > /dev/null");
    sandbox.sh("git init -q --bare ~/origin; git remote add origin ~/origin; git push -qu origin main");
    sandbox.configure(json!({"fileLimit": 100}));
    sandbox.work("saved", "--path lib", "seq 1000 > lib/only.bin");
    let saved = sandbox.on("saved", "clean --force").ok();
    verified(&sandbox, "g", "--path src", "seq 2000 > src/new.bin");
    let prune = "git lfs prune --recent; test -z \"$(find .git/lfs/objects -type f)\"";
    sandbox.sh(prune);
    assert!(text(&sandbox.wp("doctor --repair").ok()["repaired"][0]["message"]).contains("LFS"));
    assert_eq!(
        sandbox.sh(&format!("git cat-file --filters {}:lib/only.bin | wc -l", text(&saved["savedRef"]))),
        "1000"
    );
    sandbox.sh(prune);
    sandbox.on("g", "land").ok();
    assert_eq!(sandbox.sh("wc -l < src/new.bin"), "2000");
}

/// Deletes every object that only our refs need.
const LOSE_OBJECTS: &str = r"git rev-list --objects --all --not --branches | cut -c1-40 |
    sed 's|^..|.git/objects/&/|' > ~/lost; xargs rm -f < ~/lost; ! git log --all 2> /dev/null";

#[test]
fn doctor_makes_a_lost_seal_and_round_again() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "g", "--path src", EDIT);
    sandbox.sh(LOSE_OBJECTS);
    assert!(text(&sandbox.on("g", "land").refused(3, "tampered")["hint"]).contains("doctor"));
    let refusal = sandbox.wp("doctor").refused(3, "tampered");
    assert!(text(&refusal["message"]).contains("are gone"));
    assert!(!refusal.to_string().contains("belongs to no"), "it advises deleting live work: {refusal}");
    assert_eq!(sandbox.wp("doctor --repair").ok()["healthy"], true);
    sandbox.on("g", "land").ok();
    sandbox.sh("git fsck --no-dangling; git gc -q; grep two src/a.txt");
}

#[test]
fn an_object_that_a_power_cut_left_empty_is_never_landed_and_is_made_again() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "g", "--path src", EDIT);
    sandbox
        .sh(r"file=$(git rev-parse refs/work-package/rounds/r/g/1:src/a.txt | sed 's|^..|.git/objects/&/|')
                 rm $file; touch $file");
    let before = super::state(&sandbox);
    assert!(text(&sandbox.on("g", "land").refused(1, "git")["hint"]).contains("doctor --repair"));
    assert_eq!(super::state(&sandbox), before);
    assert!(text(&sandbox.wp("doctor").refused(3, "tampered")["message"]).contains("is empty"));
    sandbox.wp("doctor --repair").ok();
    sandbox.on("g", "land").ok();
    sandbox.sh("git fsck --no-dangling; git gc -q; grep two src/a.txt");
}

#[test]
fn a_run_that_cannot_be_made_again_can_be_removed() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "g", "--path src", EDIT);
    sandbox.sh(&format!("{LOSE_OBJECTS}; rm -r .scratch"));
    sandbox.wp("doctor --repair").refused(3, "tampered");
    sandbox.wp("doctor --remove-run r --force").ok();
    sandbox.sh("git fsck --no-dangling; git gc -q");
}

#[test]
fn a_file_past_the_limit_is_refused_by_name_unread_and_is_rescued() {
    let sandbox = Sandbox::new();
    sandbox.work("g", "--path src", "truncate -s 900G src/huge");
    for line in ["check", "review"] {
        assert_eq!(texts(&sandbox.on("g", line).refused(2, "too_large")["violations"], "path"), ["src/huge"]);
    }
    sandbox.configure(json!({"fileLimit": 1000}));
    sandbox.work("h", "--path lib", "seq 1000 > lib/o.txt");
    sandbox.on("h", "clean").refused(4, "unlanded_work");
    assert!(
        read(path(&sandbox.on("h", "clean --force").ok()["rescuedPath"]).join("lib/o.txt"))
            .ends_with("1000\n")
    );
}

#[test]
fn a_file_that_was_let_in_under_a_higher_limit_can_land_and_be_renamed() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "g", "--path src", "seq 1000 > src/long");
    sandbox.configure(json!({"fileLimit": 1000}));
    assert_eq!(sandbox.on("g", "land").ok()["goals"][0]["lateEdits"], json!([]));
    sandbox.on("g", "clean").ok();
    let worktree = sandbox.work("h", "--path src", "mv src/long src/moved");
    sandbox.on("h", "review").ok();
    sandbox.sh_in(worktree, "echo more >> src/moved");
    sandbox.on("h", "review").refused(2, "too_large");
}

#[test]
#[cfg(target_os = "linux")]
fn a_large_file_is_frozen_under_a_cap_on_the_address_space() {
    let sandbox = Sandbox::new();
    sandbox.work("g", "--path src", "head -c 64M /dev/urandom > src/big.bin");
    sandbox.sh("ulimit -v 250000; RAYON_NUM_THREADS=4 work-package review --run r --goal g");
}

#[test]
fn a_large_file_is_only_named_in_a_patch_that_still_applies() {
    let sandbox = Sandbox::with("seq 2000000 > src/long.txt");
    let worktree = sandbox.work(
        "g",
        "--path src",
        "head -c 9M /dev/urandom > src/big.bin; echo one more >> src/long.txt",
    );
    let frozen = sandbox.on("g", "review").ok();
    let patch = read(path(&frozen["patchPath"]));
    assert!(
        patch.len() < 2000 && patch.contains("+one more") && patch.contains("b/src/big.bin differ"),
        "{patch}"
    );
    sandbox.assert_exact(&worktree, &frozen);
}

#[test]
fn clean_sweeps_nothing_that_lacks_our_mark() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"worktreeRoot": ".."}));
    let mine = sandbox.write(".tmp/notes/file", "mine");
    sandbox.work("g", "--path src", "true");
    sandbox.on("g", "clean").ok();
    sandbox.wp("pool drain").ok();
    assert_eq!(read(mine), "mine");
}

#[test]
fn a_run_whose_landed_work_is_on_no_branch_any_more_is_not_removed() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "g", "--path src", EDIT);
    sandbox.on("g", "land --onto request").ok();
    sandbox.on("g", "clean").ok();
    sandbox.sh("git rev-parse request > ~/commit; git branch -D request");
    sandbox.wp("doctor --remove-run r").refused(4, "unlanded_work");
    sandbox.sh("git branch again $(cat ~/commit)");
    sandbox.wp("doctor --remove-run r").ok();
}

#[test]
fn a_checkout_whose_head_cannot_be_read_stops_a_landing() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "g", "--path src", EDIT);
    sandbox.sh(
        "git switch -qc other; git worktree add -q ~/second main; echo torn > .git/worktrees/second/HEAD",
    );
    let before = sandbox.sh("git rev-parse main");
    assert!(text(&sandbox.on("g", "land").refused(1, "git")["message"]).contains("second"));
    assert_eq!(sandbox.sh("git rev-parse main"), before);
}
