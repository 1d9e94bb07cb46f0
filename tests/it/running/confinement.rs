//! What a confined command can write. The repository and its worktrees lie in the home directory
//! here, and most tests make that writable, to show that they are shut even then.

use super::*;
use crate::harness::{path, text};

/// The refs, the settings and the main checkout, as the outside sees them.
const STATE: &str = "git for-each-ref refs/heads refs/tags; git status --short; cat .git/config ~/.gitconfig; ls .git .git/hooks";

fn two_goals(sandbox: Sandbox) -> Sandbox {
    sandbox.create("g", "--path src").ok();
    sandbox.create("other", "--path lib").ok();
    sandbox
}

/// Checks that each line of `attempts` fails inside, and that none has changed anything outside.
#[track_caller]
fn assert_refused(sandbox: &Sandbox, flags: &str, attempts: &str) {
    let before = sandbox.sh(STATE);
    sandbox.write("attempts", format!("{}\n", attempts.trim()));
    let script = r#"
        export main=~/repo own="$(git rev-parse --absolute-git-dir)" commit="$(git rev-parse side)"
        while read -r line; do
            if sh -ec "$line" >/dev/null 2>&1 </dev/null; then echo "$line"; fi
        done < ~/attempts"#;
    assert_eq!(exec_ok(sandbox, &format!("{OPEN_HOME} {flags}"), script).text(), "", "these went through");
    assert_eq!(sandbox.sh(STATE), before);
}

fn with_side_branch(sandbox: Sandbox) -> Sandbox {
    sandbox.sh("git branch side $(git commit-tree -p HEAD -m side HEAD^{tree})");
    sandbox
}

const SETTINGS_AND_STATE: &str = r#"
    echo x >> $main/.scratch/work-packages/r/g/events.jsonl
    echo x >> $main/.scratch/work-packages/r/g/report.md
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
    let sandbox = two_goals(with_side_branch(Sandbox::new()));
    for refs in ["true", "git pack-refs --all"] {
        sandbox.sh(refs);
        let own_verdict = r#"echo x >> "$WORK_PACKAGE_VERDICT""#;
        assert_refused(&sandbox, "", &format!("{SETTINGS_AND_STATE}{CHECKOUTS_AND_BRANCHES}\n{own_verdict}"));
    }
    sandbox.wp("log --run r --check").ok();
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_worker_can_edit_commit_report_and_use_its_cache() {
    let sandbox = two_goals(Sandbox::new());
    for refs in ["true", "git pack-refs --all"] {
        sandbox.sh(refs);
        let script = r#"
            echo $$ >> src/a.txt; git commit -qam one; git revert --no-edit HEAD; git cherry-pick HEAD~
            echo x > ~/.cache/note; rm "$(mktemp)"
            echo done > "$WORK_PACKAGE_REPORT.new"; mv "$WORK_PACKAGE_REPORT.new" "$WORK_PACKAGE_REPORT""#;
        assert_eq!(exec_ok(&sandbox, "", script).stderr, "");
    }
    assert_eq!(sandbox.sh("git fsck; git rev-list --count main..wp/r/g"), "6");
    assert_eq!(read(package(&sandbox, "g").join("report.md")), "done\n");
    let worktree = sandbox.status("g")["worktreePath"].take();
    assert_eq!(sandbox.sh_in(path(&worktree), "git status --short"), "");
    sandbox.assert_exact(path(&worktree), &sandbox.on("g", "review").ok());
    assert_eq!(events(&sandbox, "g", "executed")[0]["confined"], true);
}

#[test]
#[ignore = "needs bubblewrap"]
fn settings_that_lie_elsewhere_in_the_home_directory_are_protected_too() {
    let sandbox = two_goals(with_side_branch(Sandbox::new()));
    sandbox.sh("mkdir -p ~/dot/hooks; git config -f ~/dot/more core.hooksPath '~/dot/hooks'; git config --global include.path dot/more");
    sandbox.sh("git worktree add -q --detach ~/mine");
    assert_refused(&sandbox, "", "touch ~/dot/hooks/x\necho >> ~/dot/more\nmv ~/dot ~/moved\ntouch ~/mine/x");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_goal_that_starts_later_is_protected_and_a_commit_survives_git_gc() {
    let sandbox = Sandbox::new();
    sandbox.create("g", "--path src").ok();
    let script = "touch ~/hanging; until test -e ~/go; do sleep 0.05; done
        echo x >> src/a.txt; git commit -qam one
        timeout 100 sh -c 'until work-package check >/dev/null 2>&1; do sleep 0.2; done'
        git update-ref refs/heads/wp/r/later HEAD || true
        touch ../later/x || echo refused";
    let child = spawn(exec_command(&sandbox, OPEN_HOME, script));
    wait_for_hang(&sandbox);
    sandbox.create("later", "--path lib").ok();
    sandbox.sh("git gc -q; touch ~/go");
    let reply = finish(child);
    assert_eq!(reply.text(), "refused\n", "{}", reply.stderr);
    assert_eq!(sandbox.sh("for g in g later; do git rev-list --count main..wp/r/$g; done"), "1\n0");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_reviewer_can_write_only_its_verdict() {
    let sandbox = two_goals(with_side_branch(Sandbox::new()));
    exec_ok(&sandbox, "", "echo x >> src/a.txt");
    sandbox.on("g", "review").ok();
    let work =
        "echo x >> src/a.txt\ngit add -A\ngit commit --allow-empty -m x\necho x >> \"$WORK_PACKAGE_REPORT\"";
    assert_refused(
        &sandbox,
        "--role reviewer",
        &format!("{SETTINGS_AND_STATE}{CHECKOUTS_AND_BRANCHES}\n{work}"),
    );
    exec_ok(&sandbox, "--role reviewer", APPROVE);
    assert_eq!(sandbox.record("g").ok()["status"], "verified");
}

#[test]
#[ignore = "needs bubblewrap"]
fn inside_the_reading_commands_work_and_the_others_say_why_not() {
    let sandbox = two_goals(Sandbox::new());
    exec_ok(&sandbox, "", "echo x >> src/a.txt");
    sandbox.on("g", "review").ok();
    exec_ok(&sandbox, "", "echo new > src/new.txt");
    for role in ["--role worker", "--role reviewer"] {
        assert_eq!(exec(&sandbox, role, "work-package check").ok()["changedPaths"][1], "src/new.txt");
        assert_eq!(exec(&sandbox, role, "work-package status").ok()["goals"][0]["goalId"], "g");
        assert!(exec_ok(&sandbox, role, "work-package diff").text().contains("+x"));
        for verb in ["review", "land", "exec -- true"] {
            let error = exec(&sandbox, role, &format!("work-package {verb}")).refused(2, "confined");
            assert!(text(&error["hint"]).contains("check"));
        }
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_in_place_worker_has_the_checkout_and_not_the_settings_or_the_state() {
    let sandbox = with_side_branch(Sandbox::new());
    sandbox.create("other", "--path lib").ok();
    sandbox.create("g", "--path src --in-place").ok();
    assert_refused(
        &sandbox,
        "",
        &format!("{SETTINGS_AND_STATE}\nmv .scratch moved\ntouch ~/repo.worktrees/r/other/x"),
    );
    let reply = exec_ok(&sandbox, "", "echo x >> src/a.txt; git commit -qam one");
    assert!(reply.stderr.contains("not protected"));
    assert_eq!(sandbox.sh("git log -1 --format=%s main"), "one");
}

#[test]
#[ignore = "needs bubblewrap"]
fn in_a_reftable_repository_a_commit_works_and_the_limit_is_stated() {
    let sandbox = two_goals(Sandbox::empty().init("--ref-format=reftable", ""));
    let reply = exec_ok(&sandbox, "", "echo x >> src/a.txt; git commit -qam one");
    assert!(reply.stderr.contains("reftable"));
    assert_eq!(sandbox.sh("git log -1 --format=%s wp/r/g"), "one");
}

#[test]
#[ignore = "needs bubblewrap"]
fn signals_reach_a_confined_command_and_a_kill_ends_it() {
    for (name, exit) in [("INT", Some(9)), ("TERM", Some(9)), ("KILL", None)] {
        let sandbox = two_goals(Sandbox::new());
        let script = format!("trap 'exit 9' INT TERM; git commit -q --allow-empty -m one; {HANG}");
        let child = spawn(exec_command(&sandbox, OPEN_HOME, &script));
        wait_for_hang(&sandbox);
        signal(&sandbox, &child, name);
        assert_eq!(finish(child).exit, exit, "{name}");
        assert_hung_script_ends(&sandbox);
        assert_eq!(exec(&sandbox, "", "exit 1").exit, Some(1));
        assert_eq!(sandbox.sh("git log -1 --format=%s wp/r/g"), "one");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn drive_confines_verification_in_the_worktree_and_at_landing() {
    let sandbox = Sandbox::new();
    let verify = "--no-start --verify 'pwd >> ~/.cache/verified; ! touch ~/repo/escaped'";
    sandbox.create("g", &format!("--path src {verify}")).ok();
    sandbox.on("g", "start --worker drive-worker").ok();
    sandbox.sh("git commit -q --allow-empty -m empty; echo x >> README.md; git commit -qam moved");
    drive(&sandbox, "--land", "echo x >> src/a.txt", APPROVE).ok();
    assert_eq!(read(sandbox.home.join(".cache/verified")).lines().count(), 2);
    assert!(!sandbox.main.join("escaped").exists());
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_global_configuration_behind_a_link_is_protected_and_a_replaced_link_is_reported() {
    let sandbox = two_goals(with_side_branch(Sandbox::new()));
    sandbox.sh("mv ~/.gitconfig ~/dotfile; ln -s dotfile ~/.gitconfig");
    assert_refused(&sandbox, "", "git config --global a.b c\necho >> ~/.gitconfig");
    let reply = exec_ok(&sandbox, OPEN_HOME, "rm ~/.gitconfig; cp ~/dotfile ~/.gitconfig");
    assert!(reply.stderr.contains("~/.gitconfig was made or replaced"), "{}", reply.stderr);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_commit_works_and_the_repository_is_shut_wherever_the_worktrees_lie() {
    let layouts = [
        ("true", "repo", "inside"),
        ("true", "repo", "~"),
        ("git clone -q --bare . ~/bare.git", "bare.git", "../trees"),
        ("git init -q --separate-git-dir ~/apart.git", "repo", "../trees"),
    ];
    for (arrange, repository, root) in layouts {
        let mut sandbox = Sandbox::new();
        sandbox.sh(arrange);
        sandbox.main = sandbox.home.join(repository);
        sandbox.env.push(("WORK_PACKAGE_WORKTREE_ROOT".to_owned(), root.to_owned()));
        let sandbox = two_goals(sandbox);
        let script = r#"echo x >> src/a.txt; git commit -qam one; touch ~/.cache/note; echo x >> "$WORK_PACKAGE_REPORT"
            { git update-ref refs/heads/main HEAD || git config a.b c || touch ../other/x || echo shut; } 2>/dev/null"#;
        let reply = exec_ok(&sandbox, "", script);
        assert_eq!((reply.text().as_str(), reply.stderr.as_str()), ("shut\n", ""), "{arrange}, {root}");
        assert_eq!(sandbox.sh("git rev-list --count main..wp/r/g"), "1");
    }
}
