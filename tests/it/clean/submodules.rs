//! `clean` loses no work that is inside a submodule.

use serde_json::json;

use crate::harness::{TestRepo, as_path, strings};

#[test]
fn a_submodules_commit_is_unpushed_though_it_is_tagged_or_left() {
    for end in ["git -C src/m tag v2; git submodule -q update", "git submodule -q update"] {
        let repo = TestRepo::with_submodule();
        let script =
            format!("git submodule -q update --init; git -C src/m commit -q --allow-empty -m own; {end}");
        repo.create_and_edit("g", "--path src", &script);
        repo.on_goal("g", "clean").refused(4, "unlanded_work");
    }
}

#[test]
fn a_loose_file_in_a_submodules_submodule_is_kept() {
    let repo = TestRepo::with_files(
        "for name in inner outer; do git init -q ~/$name; echo .env > ~/$name/.gitignore; done
         (cd ~/inner; git add .; git commit -qm one; cd ~/outer; git submodule -q add ~/inner t; git add .; git commit -qm one)
         git submodule -q add ~/outer m",
    );
    repo.create_and_edit(
        "g",
        "--path src",
        "git submodule -q update --init --recursive; echo mine > m/t/.env",
    );
    assert_eq!(strings(&repo.on_goal("g", "clean").ok()["goals"][0]["rescued"]), ["m/t/.env"]);
}

#[test]
fn the_commits_of_a_submodule_that_is_no_longer_checked_out_are_kept() {
    for end in ["git submodule -q deinit src/m", "rm -rf $PWD"] {
        let repo = TestRepo::with_submodule();
        let script = "git submodule -q update --init; git -C src/m switch -qc side
            git -C src/m commit -q --allow-empty -m precious; git submodule -q update";
        repo.create_and_edit("g", "--path src", &format!("{script}; {end}"));
        repo.on_goal("g", "clean").refused(4, "unlanded_work");
        let cleaned = repo.on_goal("g", "clean --force").ok();
        let log = "git --git-dir src/m.git --work-tree . log -1 --format=%s side";
        assert_eq!(repo.sh_in(as_path(&cleaned["rescuedPath"]), log), "precious");
    }
}

#[test]
fn nothing_in_a_submodule_is_lost() {
    let repo = TestRepo::with_files(
        "git init -q ~/sub; (cd ~/sub; printf '.env\\nout/\\n' > .gitignore; git add .; git commit -qm sub)
         git submodule add -q ~/sub vendor",
    );
    // Each row has the work, whether `clean` needs `--force`, and a script that reads the rescued copy.
    let cases = [
        ("mkdir out; touch out/o", false, None),
        ("echo precious > .env", false, Some("cat vendor/.env")),
        ("echo precious > new", true, Some("cat vendor/new")),
        ("echo precious > f; git add f; rm f", true, Some("git --git-dir vendor.git --work-tree . show :f")),
        (
            "git checkout -qb side; git commit -q --allow-empty -m precious; git checkout -q --detach HEAD~",
            true,
            Some("git --git-dir vendor.git --work-tree . log -1 --format=%s side"),
        ),
    ];
    for (index, (script, is_unlanded, recovery)) in cases.into_iter().enumerate() {
        let goal = format!("g{index}");
        repo.create_and_edit(
            &goal,
            &format!("--path {goal}"),
            &format!("git submodule -q update --init; cd vendor; {script}"),
        );
        let mut output = repo.on_goal(&goal, "clean");
        if is_unlanded {
            output.refused(4, "unlanded_work");
            output = repo.on_goal(&goal, "clean --force");
        }
        let rescued = output.ok()["rescuedPath"].take();
        match recovery {
            Some(recovery) => assert_eq!(repo.sh_in(as_path(&rescued), recovery), "precious"),
            None => assert_eq!(rescued, json!(null)),
        }
    }
}
