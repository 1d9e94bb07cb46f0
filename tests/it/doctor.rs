//! `doctor` after git objects or branches were lost. Damage to the run directory is tested in `damage`.

use serde_json::json;

use crate::harness::{EDIT, TestRepo, as_str};

#[test]
#[ignore = "needs git-lfs"]
fn rounds_and_saved_work_survive_git_lfs_prune() {
    let repo = TestRepo::with_files("git lfs install > /dev/null; git lfs track '*.bin' > /dev/null");
    repo.sh("git init -q --bare ~/origin; git remote add origin ~/origin; git push -qu origin main");
    repo.configure(json!({"fileLimit": 100}));
    repo.create_and_edit("saved", "--path lib", "seq 1000 > lib/only.bin");
    let saved = repo.on_goal("saved", "clean --force").ok();
    repo.create_verified("g", "--path src", "seq 2000 > src/new.bin");
    let prune = "git lfs prune --recent; test -z \"$(find .git/lfs/objects -type f)\"";
    repo.sh(prune);
    assert!(as_str(&repo.wp("doctor --repair").ok()["repaired"][0]["message"]).contains("LFS"));
    assert_eq!(
        repo.sh(&format!("git cat-file --filters {}:lib/only.bin | wc -l", as_str(&saved["savedRef"]))),
        "1000"
    );
    repo.sh(prune);
    repo.on_goal("g", "land").ok();
    assert_eq!(repo.sh("wc -l < src/new.bin"), "2000");
}

/// Deletes every object that only the tool's own refs reach, and checks that git notices.
const LOSE_OBJECTS: &str = r"git rev-list --objects --all --not --branches | cut -c1-40 |
    sed 's|^..|.git/objects/&/|' > ~/lost; xargs rm -f < ~/lost; ! git log --all 2> /dev/null";

#[test]
fn doctor_makes_a_lost_seal_and_round_again() {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src", EDIT);
    repo.sh(LOSE_OBJECTS);
    assert!(as_str(&repo.on_goal("g", "land").refused(3, "tampered")["hint"]).contains("doctor"));
    let refusal = repo.wp("doctor").refused(3, "tampered");
    assert!(as_str(&refusal["message"]).contains("are gone"));
    assert!(!refusal.to_string().contains("belongs to no"), "it advises deleting live work: {refusal}");
    assert_eq!(repo.wp("doctor --repair").ok()["healthy"], true);
    repo.on_goal("g", "land").ok();
    repo.sh("git fsck --no-dangling; git gc -q; grep two src/a.txt");
}

#[test]
fn an_object_that_a_power_cut_left_empty_is_never_landed_and_is_made_again() {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src", EDIT);
    repo.sh(r"file=$(git rev-parse refs/work-package/rounds/r/g/1:src/a.txt | sed 's|^..|.git/objects/&/|')
                 rm $file; touch $file");
    let before = repo.checkout_state();
    assert!(as_str(&repo.on_goal("g", "land").refused(1, "git")["hint"]).contains("doctor --repair"));
    assert_eq!(repo.checkout_state(), before);
    assert!(as_str(&repo.wp("doctor").refused(3, "tampered")["message"]).contains("is empty"));
    repo.wp("doctor --repair").ok();
    repo.on_goal("g", "land").ok();
    repo.sh("git fsck --no-dangling; git gc -q; grep two src/a.txt");
}

#[test]
fn a_run_that_cannot_be_made_again_can_be_removed() {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src", EDIT);
    repo.sh(&format!("{LOSE_OBJECTS}; rm -r .scratch"));
    repo.wp("doctor --repair").refused(3, "tampered");
    repo.wp("doctor --remove-run r --force").ok();
    repo.sh("git fsck --no-dangling; git gc -q");
}

#[test]
fn a_run_whose_landed_work_is_on_no_branch_any_more_is_not_removed() {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src", EDIT);
    repo.on_goal("g", "land --onto request").ok();
    repo.on_goal("g", "clean").ok();
    repo.sh("git rev-parse request > ~/commit; git branch -D request");
    repo.wp("doctor --remove-run r").refused(4, "unlanded_work");
    repo.sh("git branch again $(cat ~/commit)");
    repo.wp("doctor --remove-run r").ok();
}

#[test]
fn it_names_the_installed_hosts_and_the_remedies_for_a_missing_sandbox() {
    let mut repo = TestRepo::new();
    repo.sh("mkdir ~/bin; ln -s $(command -v git sh) ~/bin; printf '#!/bin/sh\nexit 9' > ~/bin/codex; chmod +x ~/bin/codex");
    repo.write("bin/claude", "not executable");
    let outer_path = std::env::var("PATH").unwrap();
    repo.set_env("PATH", repo.home.join("bin").display());
    let diagnosis = repo.wp("doctor").ok();
    let installed = diagnosis["hosts"].as_array().unwrap().iter().filter(|host| host["installed"] == true);
    assert_eq!(installed.map(|host| as_str(&host["name"])).collect::<Vec<_>>(), ["codex"]);
    assert_eq!((&diagnosis["healthy"], &diagnosis["confinement"]["works"]), (&json!(true), &json!(false)));
    assert_eq!(diagnosis["confinement"]["remedies"][0]["command"], "sudo apt-get install bubblewrap");

    repo.set_env("PATH", format!("{}:{outer_path}", repo.home.join("bin").display()));
    repo.sh("printf '#!/bin/sh\necho setting up uid map: Permission denied >&2; exit 1' > ~/bin/bwrap; chmod +x ~/bin/bwrap");
    let text = repo.wp("doctor --format text").stdout_text();
    for expected in
        ["uid map", "/bin/bwrap\" flags=(unconfined) { userns, }", "--security-opt seccomp=unconfined"]
    {
        assert!(text.contains(expected), "{expected} in {text}");
    }
    assert!(!text.contains("apt-get"));
}
