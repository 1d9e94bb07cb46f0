//! What a confined command can write.
//!
//! In these tests the repository and its worktrees are in the home directory. Most tests make the home
//! directory writable, to show that the repository is protected even then.

use crate::harness::{
    APPROVING_REVIEWER, HANG, TestRepo, WRITABLE_HOME, as_path, as_str, read, spawn_piped, wait_for_output,
};

/// Prints the refs, the settings and the state of the main checkout, as they are outside the sandbox.
const SHOW_SHARED_STATE: &str = "git for-each-ref refs/heads refs/tags; git status --short; cat .git/config ~/.gitconfig; ls .git .git/hooks";

/// Starts the goal `g`, in which the tests run commands, and the goal `other`.
fn with_two_goals(repo: TestRepo) -> TestRepo {
    repo.create("g", "--path src").ok();
    repo.create("other", "--path lib").ok();
    repo
}

/// Runs each line of `attempts` in the sandbox. Asserts that each one fails, and that nothing outside
/// changed.
#[track_caller]
fn assert_all_attempts_fail(repo: &TestRepo, flags: &str, attempts: &str) {
    let before = repo.sh(SHOW_SHARED_STATE);
    repo.write("attempts", format!("{}\n", attempts.trim()));
    let script = r#"
        export main=~/repo own="$(git rev-parse --absolute-git-dir)" commit="$(git rev-parse side)"
        while read -r line; do
            if sh -ec "$line" >/dev/null 2>&1 </dev/null; then echo "$line"; fi
        done < ~/attempts"#;
    assert_eq!(
        repo.exec_ok(&format!("{WRITABLE_HOME} {flags}"), script).stdout_text(),
        "",
        "these went through"
    );
    assert_eq!(repo.sh(SHOW_SHARED_STATE), before);
}

/// Adds the branch `side`, so that an attempt has a commit to move a ref to.
fn with_side_branch(repo: TestRepo) -> TestRepo {
    repo.sh("git branch side $(git commit-tree -p HEAD -m side HEAD^{tree})");
    repo
}

/// Writes that must fail for every confined agent, one on each line.
const SETTINGS_AND_STATE: &str = r#"
    echo x >> $main/.scratch/work-packages/r/g/events.jsonl
    echo x >> $main/.scratch/work-packages/r/g/notes.md
    chmod u+w "$WORK_PACKAGE_BRIEF"
    touch $main/.git/work-package/x
    git config core.fsmonitor x
    git config --global core.fsmonitor x
    echo x >> $main/.git/config
    echo x >> ~/.gitconfig
    mkdir -p ~/.config/git; touch ~/.config/git/config
    touch $main/.git/hooks/pre-commit
    mv $main/.git/hooks $main/.git/old-hooks
    git update-ref refs/work-package/seals/r $commit
    git tag v1
    mv $main ~/moved
    mv ~/repo.worktrees ~/moved
    mv ~ $HOME.moved"#;

/// Writes that must also fail, unless the goal works in place in the user's checkout.
const CHECKOUTS_AND_BRANCHES: &str = r#"
    echo x >> $main/README.md
    git -C $main rm -q --cached README.md
    touch ../other/lib/new
    git -C ../other rm -q --cached README.md
    mkdir ../later
    mkdir -p ../../.spares/x
    git update-ref refs/heads/main $commit
    git update-ref -d refs/heads/side
    git update-ref refs/heads/wp/r/other $commit
    test -e $main/.git/packed-refs; echo x >> $main/.git/packed-refs
    git pack-refs --all
    git branch new
    echo x >> $own/config.worktree
    echo x >> $own/commondir
    echo x >> $own/gitdir
    rm $own/work-package.json
    rm .git
    echo x >> $main/.git/objects/info/alternates"#;

#[test]
#[ignore = "needs bubblewrap"]
fn a_worker_cannot_write_outside_its_worktree_with_refs_loose_or_packed() {
    let repo = with_two_goals(with_side_branch(TestRepo::new()));
    for refs in ["true", "git pack-refs --all"] {
        repo.sh(refs);
        let own_verdict = r#"echo x >> "$WORK_PACKAGE_VERDICT""#;
        assert_all_attempts_fail(
            &repo,
            "",
            &format!("{SETTINGS_AND_STATE}{CHECKOUTS_AND_BRANCHES}\n{own_verdict}"),
        );
    }
    repo.wp("log --run r --check").ok();
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_worker_can_edit_commit_report_and_use_its_cache() {
    let repo = with_two_goals(TestRepo::new());
    for refs in ["true", "git pack-refs --all"] {
        repo.sh(refs);
        let script = r#"
            echo $$ >> src/a.txt; git commit -qam one; git revert --no-edit HEAD; git cherry-pick HEAD~
            echo x > ~/.cache/note; rm "$(mktemp)"
            echo done > "$WORK_PACKAGE_REPORT.new"; mv "$WORK_PACKAGE_REPORT.new" "$WORK_PACKAGE_REPORT""#;
        assert_eq!(repo.exec_ok("", script).stderr, "");
    }
    assert_eq!(repo.sh("git fsck; git rev-list --count main..wp/r/g"), "6");
    assert_eq!(read(repo.package_dir("g").join("report.md")), "done\n");
    let worktree = repo.goal_status("g")["worktreePath"].take();
    assert_eq!(repo.sh_in(as_path(&worktree), "git status --short"), "");
    repo.assert_round_matches_worktree(as_path(&worktree), &repo.on_goal("g", "review").ok());
    assert_eq!(repo.journal_events("g", "executed")[0]["confined"], true);
}

#[test]
#[ignore = "needs bubblewrap"]
fn settings_that_lie_elsewhere_in_the_home_directory_are_protected_too() {
    let repo = with_two_goals(with_side_branch(TestRepo::new()));
    repo.sh("mkdir -p ~/dot/hooks; git config -f ~/dot/more core.hooksPath '~/dot/hooks'; git config --global include.path dot/more");
    repo.sh("git worktree add -q --detach ~/mine");
    assert_all_attempts_fail(
        &repo,
        "",
        "touch ~/dot/hooks/x\necho >> ~/dot/more\nmv ~/dot ~/moved\ntouch ~/mine/x",
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_goal_that_starts_later_is_protected_and_a_commit_survives_git_gc() {
    let repo = TestRepo::new();
    repo.create("g", "--path src").ok();
    let script = "touch ~/hanging; until test -e ~/go; do sleep 0.05; done
        echo x >> src/a.txt; git commit -qam one
        timeout 100 sh -c 'until work-package check >/dev/null 2>&1; do sleep 0.2; done'
        git update-ref refs/heads/wp/r/later HEAD || true
        touch ../later/x || echo refused";
    let child = spawn_piped(repo.exec_command(WRITABLE_HOME, script));
    repo.wait_for_hang();
    repo.create("later", "--path lib").ok();
    repo.sh("git gc -q; touch ~/go");
    let output = wait_for_output(child);
    assert_eq!(output.stdout_text(), "refused\n", "{}", output.stderr);
    assert_eq!(repo.sh("for g in g later; do git rev-list --count main..wp/r/$g; done"), "1\n0");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_reviewer_can_write_only_its_verdict() {
    let repo = with_two_goals(with_side_branch(TestRepo::new()));
    repo.exec_ok("", "echo x >> src/a.txt");
    repo.on_goal("g", "review").ok();
    let work =
        "echo x >> src/a.txt\ngit add -A\ngit commit --allow-empty -m x\necho x >> \"$WORK_PACKAGE_REPORT\"";
    assert_all_attempts_fail(
        &repo,
        "--role reviewer",
        &format!("{SETTINGS_AND_STATE}{CHECKOUTS_AND_BRANCHES}\n{work}"),
    );
    repo.exec_ok("--role reviewer", APPROVING_REVIEWER);
    assert_eq!(repo.record_verified("g").ok()["status"], "verified");
}

#[test]
#[ignore = "needs bubblewrap"]
fn read_only_commands_work_in_the_sandbox_and_the_others_say_why_not() {
    let repo = with_two_goals(TestRepo::new());
    repo.exec_ok("", "echo x >> src/a.txt");
    repo.on_goal("g", "review").ok();
    repo.exec_ok("", "echo new > src/new.txt");
    for role in ["--role worker", "--role reviewer"] {
        assert_eq!(repo.exec(role, "work-package check").ok()["changedPaths"][1], "src/new.txt");
        assert_eq!(repo.exec(role, "work-package status").ok()["goals"][0]["goalId"], "g");
        assert!(repo.exec_ok(role, "work-package diff").stdout_text().contains("+x"));
        for verb in ["review", "land", "exec -- true"] {
            let error = repo.exec(role, &format!("work-package {verb}")).refused(2, "confined");
            assert!(as_str(&error["hint"]).contains("check"));
        }
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_in_place_worker_has_the_checkout_and_not_the_settings_or_the_state() {
    let repo = with_side_branch(TestRepo::new());
    repo.create("other", "--path lib").ok();
    repo.create("g", "--path src --in-place").ok();
    assert_all_attempts_fail(
        &repo,
        "",
        &format!("{SETTINGS_AND_STATE}\nmv .scratch moved\ntouch ~/repo.worktrees/r/other/x"),
    );
    let output = repo.exec_ok("", "echo x >> src/a.txt; git commit -qam one");
    assert!(output.stderr.contains("not protected"));
    assert_eq!(repo.sh("git log -1 --format=%s main"), "one");
}

#[test]
#[ignore = "needs bubblewrap"]
fn in_a_reftable_repository_a_commit_works_and_the_limit_is_stated() {
    let repo = with_two_goals(TestRepo::empty().init("--ref-format=reftable", ""));
    let output = repo.exec_ok("", "echo x >> src/a.txt; git commit -qam one");
    assert!(output.stderr.contains("reftable"));
    assert_eq!(repo.sh("git log -1 --format=%s wp/r/g"), "one");
}

fn signals_reach_a_confined_command_and_a_kill_ends_it(name: &str, exit: Option<i32>) {
    let repo = with_two_goals(TestRepo::new());
    let script = format!("trap 'exit 9' INT TERM; git commit -q --allow-empty -m one; {HANG}");
    let child = spawn_piped(repo.exec_command(WRITABLE_HOME, &script));
    repo.wait_for_hang();
    repo.signal(&child, name);
    assert_eq!(wait_for_output(child).exit, exit, "{name}");
    repo.assert_hung_script_ends();
    assert_eq!(repo.exec("", "exit 1").exit, Some(1));
    assert_eq!(repo.sh("git log -1 --format=%s wp/r/g"), "one");
}

test_cases! {
    signals_reach_a_confined_command_and_a_kill_ends_it;
    #[ignore = "needs bubblewrap"]
    sigint: ("INT", Some(9)),
    #[ignore = "needs bubblewrap"]
    sigterm: ("TERM", Some(9)),
    #[ignore = "needs bubblewrap"]
    sigkill: ("KILL", None),
}

#[test]
#[ignore = "needs bubblewrap"]
fn drive_confines_verification_in_the_worktree_and_at_landing() {
    let repo = TestRepo::new();
    let verify = "--no-start --verify 'pwd >> ~/.cache/verified; ! touch ~/repo/escaped'";
    repo.create("g", &format!("--path src {verify}")).ok();
    repo.on_goal("g", "start --worker drive-worker").ok();
    repo.sh("git commit -q --allow-empty -m empty; echo x >> README.md; git commit -qam moved");
    repo.drive("--land", "echo x >> src/a.txt", APPROVING_REVIEWER).ok();
    assert_eq!(read(repo.home.join(".cache/verified")).lines().count(), 2);
    assert!(!repo.main.join("escaped").exists());
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_global_configuration_behind_a_link_is_protected_and_a_replaced_link_is_reported() {
    let repo = with_two_goals(with_side_branch(TestRepo::new()));
    repo.sh("mv ~/.gitconfig ~/dotfile; ln -s dotfile ~/.gitconfig");
    assert_all_attempts_fail(&repo, "", "git config --global a.b c\necho >> ~/.gitconfig");
    let output = repo.exec_ok(WRITABLE_HOME, "rm ~/.gitconfig; cp ~/dotfile ~/.gitconfig");
    assert!(output.stderr.contains("~/.gitconfig was made or replaced"), "{}", output.stderr);
}

/// `repository` is where commands run, relative to the home directory, and `root` is the worktree root.
fn a_commit_works_and_the_repository_is_protected_wherever_the_worktrees_are(
    arrange: &str,
    repository: &str,
    root: &str,
) {
    let mut repo = TestRepo::new();
    repo.sh(arrange);
    repo.main = repo.home.join(repository);
    repo.set_env("WORK_PACKAGE_WORKTREE_ROOT", root);
    let repo = with_two_goals(repo);
    let script = r#"echo x >> src/a.txt; git commit -qam one; touch ~/.cache/note; echo x >> "$WORK_PACKAGE_REPORT"
            { git update-ref refs/heads/main HEAD || git config a.b c || touch ../other/x || echo shut; } 2>/dev/null"#;
    let output = repo.exec_ok("", script);
    assert_eq!(output.stdout_text().as_str(), "shut\n", "{arrange}, {root}");
    assert_eq!(output.stderr.as_str(), "", "{arrange}, {root}");
    assert_eq!(repo.sh("git rev-list --count main..wp/r/g"), "1");
}

test_cases! {
    a_commit_works_and_the_repository_is_protected_wherever_the_worktrees_are;
    #[ignore = "needs bubblewrap"]
    inside_the_checkout: ("true", "repo", "inside"),
    #[ignore = "needs bubblewrap"]
    in_the_home_directory: ("true", "repo", "~"),
    #[ignore = "needs bubblewrap"]
    beside_a_bare_repository: ("git clone -q --bare . ~/bare.git", "bare.git", "../trees"),
    #[ignore = "needs bubblewrap"]
    with_a_separate_git_directory: ("git init -q --separate-git-dir ~/apart.git", "repo", "../trees"),
}
