//! Whatever the worker changes within the scope, applying the round's patch reproduces the worktree.

use crate::harness::{TestRepo, as_path, as_str, field_of_each, read, strings};

/// Makes one test for each row: `name: worker's script`, optionally followed by a script to run `before`
/// the first commit.
macro_rules! frozen {
    ($($name:ident: $script:expr $(, before $before:expr)?;)+) => {
        $(#[test]
        fn $name() {
            let repo = TestRepo::with_files(or_default!($($before)?; ""));
            let worktree = repo.create_and_edit("g", "--path src --path .gitattributes --path .gitmodules", $script);
            let frozen = repo.on_goal("g", "review").ok();
            repo.assert_round_matches_worktree(&worktree, &frozen);
            assert_eq!(repo.on_goal("g", "review --rehash").ok(), frozen);
        })+
    };
}

frozen! {
    renames_with_and_without_edits: "mv src/a.txt 'src/c d'; echo x >> 'src/c d'; chmod +x 'src/c d'; mv src/b.txt src/e";
    swapped_files: "mv src/a.txt t; mv src/b.txt src/a.txt; mv t src/b.txt";
    committed_staged_and_loose: "echo 1 >> src/a.txt; git commit -qam x; echo 2 >> src/a.txt; git add src; echo 3 > src/n";
    empty_files: ": > src/new; : > src/b.txt; rm src/was", before ": > src/was";
    mode_alone_on_a_name_with_spaces: "chmod +x 'src/a b c'", before "echo x > 'src/a b c'";
    missing_final_newlines: r"printf x > src/n; printf y >> src/a.txt; printf 'z\n' > src/z", before "printf z > src/z";
    binary_files: r"head -c 70000 /dev/urandom > src/n; printf '\0x' >> src/edit; rm src/gone; printf '\0' >> src/b.txt",
        before r"head -c 70000 /dev/urandom > src/edit; printf '\0' > src/gone";
    binary_files_of_each_length: r"for n in $(seq 110); do (printf '\0'; head -c $n /dev/urandom) > src/$n; done; : > src/full; printf '\0' > src/empty",
        before r"printf 'a\0' > src/full; : > src/empty";
    large_files: "head -c 5M /dev/urandom > src/new; head -c 9 /dev/urandom >> src/old; head -c 5M /dev/zero > src/zeros; seq 700000 > src/text",
        before "head -c 5M /dev/urandom > src/old";
    other_encodings: r"printf 'caf\xe9\r\n\r' >> src/a.txt; printf '\xff\xfea\0' > src/wide";
    lines_that_look_like_a_patch: r"printf -- '-- a\n++ b\n@@ x\nGIT binary patch\n\\ No newline\n' >> src/a.txt";
    links: "ln -s nowhere src/n; ln -sfn b.txt src/l; rm src/b.txt; ln -s a.txt src/b.txt", before "ln -s a.txt src/l";
    link_turned_file: "rm src/l; echo x > src/l", before "ln -s a.txt src/l";
    file_and_directory_trade_places: "rm -r src/b.txt src/d; mkdir src/b.txt; echo x > src/b.txt/c; echo y > src/d", before "mkdir src/d; echo x > src/d/e";
    whole_scope_deleted: "rm -r src";
    odd_names: r#"for n in ' a ' $'t\tn\nq"b\\' -dash ü $'\xff' ':(top)x' '*'; do echo x > "src/$n"; done; mkdir src/a; echo x > src/a/x; echo x > src/a-b"#;
    renamed_to_an_odd_name: r#"mv src/a.txt $'src/\xe9 "q"'"#;
    fifos_and_empty_directories: "mkfifo lib/pipe; mkdir -p lib/a/b; echo x >> src/a.txt";
    only_touched: "touch README.md; cp lib/o.txt ~/t; mv ~/t lib/o.txt; chmod 600 docs/guide.md; echo x >> src/a.txt";
    diff_settings: "git config diff.noprefix true; git config diff.external false; git config diff.context 0; git config core.abbrev 4; echo x >> src/a.txt";
    checked_out_with_crlf: r"printf 'x\r\n' >> src/a.txt; touch lib/o.txt", before "echo '*.txt text eol=crlf' > .gitattributes";
    crlf_that_was_committed_stays: r"printf 'y\r\n' >> src/w", before r"printf 'x\r\n' > src/w; git add src; echo '* text=auto' > .gitattributes";
    new_attributes_on_an_untouched_file: "echo 'w text' > src/.gitattributes", before r"printf 'x\r\n' > src/w";
    filters: "echo abc >> src/b.txt; touch lib/o.txt",
        before "git config filter.r.clean 'tr a-z n-za-m'; git config filter.r.smudge 'tr a-z n-za-m'; echo '*.txt filter=r' > .gitattributes";
    new_submodule: "git submodule -q add ~/sub src/mod", before "git init -q ~/sub; git -C ~/sub commit -q --allow-empty -m one";
    moved_submodule: "git submodule -q update --init; git -C src/mod commit -q --allow-empty -m two",
        before "git init -q ~/sub; git -C ~/sub commit -q --allow-empty -m one; git submodule -q add ~/sub src/mod";
    many_files: "for n in $(seq 300); do echo $n > src/f$n; done";
}

#[test]
fn the_patch_has_twelve_lines_of_context_and_shows_renames() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", "sed s/^20$/twenty/ src/a.txt > src/c.txt; rm src/a.txt");
    let frozen = repo.on_goal("g", "review").ok();
    let patch = read(as_path(&frozen["reviewPackagePath"]));
    assert!(patch.contains("rename from src/a.txt\nrename to src/c.txt"), "{patch}");
    assert!(patch.contains("@@ -8,25 +8,25 @@"), "{patch}");
    assert_eq!(strings(&frozen["changedPaths"]), ["src/a.txt", "src/c.txt"]);
    assert_eq!(repo.on_goal("g", "diff").stdout_text(), patch);
}

#[test]
fn no_attribute_hides_a_line_from_the_reviewer() {
    let repo = TestRepo::with_files(
        "echo '*.txt -diff' > .gitattributes; mkdir -p ~/.config/git; echo '* binary' > ~/.config/git/attributes",
    );
    repo.create_and_edit("g", "--path src", "echo visible >> src/a.txt");
    assert!(read(as_path(&repo.on_goal("g", "review").ok()["patchPath"])).contains("+visible"));
}

#[test]
fn the_base_follows_a_worker_that_merges_or_rebases_onto_the_target() {
    for update in ["git merge -q --no-edit main", "git rebase -q main"] {
        let repo = TestRepo::new();
        let worktree = repo.create_and_edit("g", "--path src", "echo x >> src/a.txt; git commit -qam mine");
        let tip = repo.sh("echo theirs >> README.md; git commit -qam later; git rev-parse HEAD");
        assert_ne!(repo.on_goal("g", "review --base main").ok()["baseCommit"], tip);
        repo.sh_in(&worktree, update);
        let frozen = repo.on_goal("g", "review").ok();
        assert_eq!(as_str(&frozen["baseCommit"]), &*tip);
        assert_eq!(strings(&frozen["changedPaths"]), vec!["src/a.txt"]);
        repo.assert_round_matches_worktree(&worktree, &frozen);
    }
}

#[test]
fn the_base_follows_the_targets_upstream_too() {
    let repo = TestRepo::new();
    repo.sh(
        "git clone -q . ~/origin; git remote add origin ~/origin; git fetch -q; git branch -qu origin/main",
    );
    let worktree = repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    repo.sh_in(worktree, "echo x >> ~/origin/README.md; git -C ~/origin commit -qam later; git fetch -q; git merge -q origin/main");
    assert_eq!(repo.on_goal("g", "review").ok()["baseCommit"], repo.sh("git rev-parse origin/main"));
}

#[test]
fn a_damaged_stat_cache_costs_only_time() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "echo x >> src/a.txt; echo x >> lib/o.txt");
    for damage in ["printf X | dd of=$r bs=1 seek=300 conv=notrunc 2>/dev/null", "truncate -s 40 $r", "rm $r"]
    {
        repo.sh(&format!("r=.git/work-package/records/r.g; test -f $r; {damage}"));
        assert_eq!(
            field_of_each(&repo.on_goal("g", "review").refused(3, "out_of_scope")["violations"], "path"),
            ["lib/o.txt"]
        );
    }
    repo.sh_in(&worktree, "git checkout -q lib");
    repo.assert_round_matches_worktree(&worktree, &repo.on_goal("g", "review").ok());
}

#[test]
fn a_file_removed_only_from_the_index_stays_and_gets_a_warning() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", "git rm -q --cached src/b.txt; git rm -q src/a.txt");
    let output = repo.on_goal("g", "review");
    assert_eq!(strings(&output.ok()["changedPaths"]), ["src/a.txt"]);
    assert!(output.stderr.contains("only the index lacks src/b.txt;"), "{}", output.stderr);
}
