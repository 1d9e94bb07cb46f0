//! Every way to change something outside the scope is refused, with exactly its paths named.

use crate::harness::{PASS, TestRepo, as_path, field_of_each, read};

/// Runs `before` ahead of the first commit and `script` as the worker. Then asserts that every command that
/// checks the scope names exactly `paths`.
#[track_caller]
fn assert_rejected(before: &str, scope: &str, script: &str, paths: &[&str]) {
    let repo = TestRepo::with_files(before);
    repo.create_and_edit("g", scope, &format!("echo good >> src/a.txt\n{script}"));
    for verb in ["check", "review", "review --rehash"] {
        let error = repo.on_goal("g", verb).refused(3, "out_of_scope");
        assert_eq!(field_of_each(&error["violations"], "path"), paths, "{verb}");
    }
}

/// Makes one test for each row: `name: worker's script => rejected paths`, optionally followed by the
/// `scope` flags and a script to run `before` the first commit.
macro_rules! rejected {
    ($($name:ident: $script:expr => $paths:expr $(, scope $scope:expr)? $(, before $before:expr)?;)+) => {
        $(#[test]
        fn $name() {
            let scope = or_default!($($scope)?; "--path src");
            let before = or_default!($($before)?; "");
            assert_rejected(before, scope, $script, &$paths);
        })+
    };
}

const SUBMODULE: &str =
    "git init -q ~/sub; git -C ~/sub commit -q --allow-empty -m one; git submodule -q add ~/sub mod";

rejected! {
    several_at_once: "echo x >> lib/o.txt; echo x > new; rm README.md" => ["README.md", "lib/o.txt", "new"];
    commit_whose_file_was_put_back: "echo x >> lib/o.txt; git commit -qam x; git checkout -q HEAD^ lib" => ["lib/o.txt"];
    commit_on_a_detached_head: "git switch -qd; git rm -q README.md; git commit -qm x" => ["README.md"];
    staged_only: "echo x >> lib/o.txt; git add lib; echo other > lib/o.txt" => ["lib/o.txt"];
    unstaged_only: "git rm -q --cached README.md" => ["README.md"];
    staged_mode_only: "git update-index --chmod=+x README.md" => ["README.md"];
    intent_to_add: "echo x > x.log; git add -Nf x.log" => ["x.log"];
    rename_into_the_scope: "mv lib/o.txt src" => ["lib/o.txt"];
    rename_out_of_it: "git mv src/b.txt docs" => ["docs/b.txt"];
    executable_bit_with_git_told_not_to_look: "git config core.fileMode false; chmod +x README.md" => ["README.md"];
    file_turned_directory: "rm README.md; mkdir README.md; echo x > README.md/x" => ["README.md", "README.md/x"];
    file_turned_fifo: "rm README.md; mkfifo README.md" => ["README.md"];
    directory_turned_link_to_a_copy: "mv lib ~/lib; ln -s ~/lib lib" => ["lib", "lib/o.txt"];
    edit_through_a_hard_link: "ln lib/o.txt src/alias; echo x >> src/alias" => ["lib/o.txt"];
    edit_through_a_symlink: "ln -s ../lib/o.txt src/alias; echo x >> src/alias" => ["lib/o.txt"];
    flagged_edit: "git update-index --assume-unchanged README.md; echo x >> README.md" => ["README.md"];
    flagged_deletion: "git update-index --skip-worktree README.md; rm README.md" => ["README.md"];
    same_size_and_mtime: "cp -p lib/o.txt ~/t; echo OTHER > lib/o.txt; touch -r ~/t lib/o.txt" => ["lib/o.txt"];
    new_file_in_a_directory_dated_back: "touch -r lib ~/t; echo x > lib/n; touch -r ~/t lib" => ["lib/n"];
    hidden_by_info_exclude: "echo hid >> $(git rev-parse --git-path info/exclude); echo x > lib/hid" => ["lib/hid"];
    hidden_by_the_users_excludes: "echo hid > ~/x; git config core.excludesFile ~/x; echo x > hid" => ["hid"];
    hidden_by_a_gitignore_that_hides_itself: "echo '*' > lib/.gitignore; echo x > lib/hid" => ["lib/.gitignore", "lib/hid"];
    hidden_by_name_in_a_new_directory: "echo hid >> .gitignore; mkdir new; echo x > new/hid" => ["new/hid"], scope "--path src --path .gitignore";
    hidden_by_a_filter: "git config filter.f.clean 'echo other'; echo 'lib/* filter=f' > $(git rev-parse --git-path info/attributes); echo x > lib/o.txt" => ["lib/o.txt"];
    hidden_by_autocrlf: r"git config core.autocrlf true; printf 'other\r\n' > lib/o.txt" => ["lib/o.txt"];
    hidden_by_a_replace_ref: "b=$(git rev-parse HEAD); echo x >> README.md; git commit -qam x; git replace $b HEAD" => ["README.md"];
    hidden_by_core_worktree: "cp -a . ~/decoy; git config extensions.worktreeConfig true; git config --worktree core.worktree ~/decoy; echo x >> README.md" => ["README.md"];
    with_the_git_link_removed: "echo x >> README.md; rm .git" => ["README.md"];
    with_the_workers_own_configuration: r#"mkdir .agent; echo '{"policy":{"maxRounds":0}}' > .agent/work-package.json"# => [".agent/work-package.json"];
    repository_in_a_new_directory: "git init -q vendor" => ["vendor"];
    repository_in_a_tracked_directory: "git init -q lib" => ["lib/.git"];
    submodule_pointer: "git submodule -q update --init; git -C mod commit -q --allow-empty -m two" => ["mod"], before SUBMODULE;
    edit_in_a_submodule: "git submodule -q update --init; echo x > mod/x" => ["mod"], before SUBMODULE;
    file_in_an_absent_submodule: "echo x > mod/x" => ["mod"], before SUBMODULE;
    run_directory_under_any_scope: "mkdir -p .scratch/work-packages; echo x > .scratch/work-packages/x" => [".scratch/work-packages/x"], scope "--path '**'";
    sibling_with_the_same_prefix: "echo x > src2; echo x > SRC" => ["SRC", "src2"];
    excluded_entry: "rm src/b.txt" => ["src/b.txt"], scope "--path '!**/b.txt' --path src";
    name_that_is_not_utf8: r"echo x > $'caf\xe9'" => [r#""caf\xE9""#];
}

#[test]
fn a_report_only_goal_may_edit_nothing() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--report-only", "echo x >> src/a.txt");
    repo.on_goal("g", "review").refused(3, "out_of_scope");
    repo.sh_in(worktree, "git checkout -q .");
    repo.on_goal("g", "review").refused(4, "no_changes");
    repo.sh("echo Found it. >> .scratch/work-packages/r/g/report.md");
    let frozen = repo.review_with_verdict("g", PASS);
    assert!(read(as_path(&frozen["reviewPackagePath"])).contains("Found it."));
    repo.sh("echo Or not. >> .scratch/work-packages/r/g/report.md");
    repo.record_verified("g").refused(4, "stale_review");
    assert_eq!(repo.approve("g")["round"], 2);
}

fn what_cannot_be_frozen_is_refused_in_scope_too(script: &str, exit: i32, code: &str) {
    let repo = TestRepo::with_files(SUBMODULE);
    repo.create_and_edit("g", "--path src --path mod", &format!("{script}\necho x >> src/a.txt"));
    repo.on_goal("g", "review").refused(exit, code);
}

test_cases! {
    what_cannot_be_frozen_is_refused_in_scope_too;
    nested_repository: (
        "git init -q src/in; git -C src/in commit -q --allow-empty -m x; git add src/in 2>/dev/null",
        3,
        "unfreezable",
    ),
    untracked_file_in_a_submodule: ("git submodule -q update --init; echo x > mod/x", 3, "unfreezable"),
    file_named_like_the_git_directory: ("echo x > src/.GIT", 3, "unfreezable"),
    unfinished_merge: (
        "git switch -qc side; echo x > src/n; git add src; git commit -qm x; git switch -q -; git merge -q --no-ff --no-commit side",
        4,
        "conflict",
    ),
    unresolved_conflict: (
        "echo 1 > src/b.txt; git stash -q; echo 2 > src/b.txt; git commit -qam x; ! git stash pop",
        4,
        "conflict",
    ),
}

#[test]
fn an_older_or_newer_base_flag_never_narrows_the_check() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit(
        "g",
        "--path src",
        "echo x >> lib/o.txt; git commit -qam x; git branch decoy; echo x >> src/a.txt",
    );
    for base in ["HEAD", "decoy", "wp/r/g"] {
        repo.wp_in(&worktree, &format!("review --base {base}")).refused(3, "out_of_scope");
    }
}
