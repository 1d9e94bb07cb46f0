//! A goal goes from `create` to `clean` in every kind of repository, with every git on the PATH.

use std::{collections::BTreeMap, env, path::PathBuf, process::Command};

use crate::harness::{BINARY, TestRepo, as_path, as_str, field_of_each, read};

const WORK: &str = "echo \"$PWD\" >> src/a.txt; git commit -qam own; mkdir -p src/new; echo $RANDOM$RANDOM > \"src/new/$(basename \"$PWD\")\"";

/// Takes two goals from `create` to `clean`, with `work` as the worker. The second goal reuses the first
/// one's worktree as a spare, and lands after main has moved.
#[track_caller]
fn run_two_goals(repo: &TestRepo, work: &str) {
    for goal in ["one", "two"] {
        let worktree = repo.create_and_edit(
            goal,
            "--path src --verify 'test -f src/a.txt'",
            &format!("test -z \"$(git status --porcelain)\"; {work}"),
        );
        repo.sh_in(&worktree, "echo stray >> README.md");
        assert_eq!(
            field_of_each(&repo.on_goal(goal, "review").refused(3, "out_of_scope")["violations"], "path"),
            ["README.md"]
        );
        repo.sh_in(&worktree, "git checkout -q README.md");
        let frozen = repo.approve(goal);
        let by_git = repo.sh_in(&worktree, "export GIT_INDEX_FILE=~/index; cp \"$(env -u GIT_INDEX_FILE git rev-parse --git-path index)\" ~/index; git add -A; git write-tree");
        assert_eq!(frozen["tree"], by_git);
        let apply = format!("git apply --cached --whitespace=nowarn '{}'", as_str(&frozen["patchPath"]));
        assert_eq!(repo.tree_after(&worktree, as_str(&frozen["baseCommit"]), &apply), by_git);
        let bare = repo.sh("git rev-parse --is-bare-repository") == "true";
        if goal == "two" && !bare {
            repo.sh("echo later >> README.md; git commit -qm later README.md");
        }
        repo.on_goal(goal, "land").ok();
        assert_eq!(repo.sh("git rev-parse HEAD:src"), repo.sh(&format!("git rev-parse {by_git}:src")));
        assert!(bare || repo.sh("git status --porcelain").is_empty());
        repo.on_goal(goal, "clean").ok();
        assert!(!worktree.exists());
    }
    repo.assert_healthy();
}

/// Returns the directory of each git on the PATH, keyed by its major and minor version.
fn gits_on_path() -> BTreeMap<Vec<u32>, PathBuf> {
    let mut gits = BTreeMap::new();
    for dir in env::split_paths(&env::var_os("PATH").unwrap()) {
        let Ok(output) = Command::new(dir.join("git")).arg("version").output() else { continue };
        let printed = String::from_utf8_lossy(&output.stdout);
        let numbers = printed.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok());
        gits.insert(numbers.take(2).collect(), dir);
    }
    gits
}

/// Runs `test` on an empty `TestRepo` for each git that is at least version 2.`minor`.
fn with_each_git(minor: u32, test: impl Fn(TestRepo)) {
    let usable: Vec<_> =
        gits_on_path().into_iter().filter(|(version, _)| *version >= vec![2, minor]).collect();
    assert!(!usable.is_empty(), "this test needs git 2.{minor}");
    for (version, dir) in usable {
        println!("with git {version:?}");
        let mut repo = TestRepo::empty();
        repo.prepend_to_path(dir);
        test(repo);
    }
}

/// Makes one test for each kind of repository. A row can have these columns, in this order:
///
/// - `git`: the lowest minor version of git 2 that supports this kind.
/// - `init`: flags for `git init`.
/// - `before` and `then`: scripts to run before and after the first commit.
/// - `from`: where commands run, relative to the home directory.
/// - `work`: what the worker does after [`WORK`].
macro_rules! kinds {
    ($($(#[$note:meta])* $name:ident: $(git $minor:literal,)? $(init $flags:literal,)? $(before $before:literal,)? $(then $then:literal,)? $(from $from:literal,)? $(work $work:literal,)?;)+) => {
        $(#[test]
        $(#[$note])*
        fn $name() {
            with_each_git(or_default!($($minor)?; 39), |repo| {
                let mut repo = repo.init(or_default!($($flags)?; ""), or_default!($($before)?; ""));
                repo.sh(or_default!($($then)?; ""));
                repo.main = repo.home.join(or_default!($($from)?; "repo"));
                run_two_goals(&repo, &[WORK, $($work)?].join("\n"));
            });
        })+
    };
}

kinds! {
    plain: ;
    sha256: init "--object-format=sha256", work r"for n in $(seq 20); do echo $n$PWD > src/$n; done; printf 'a\r\n' >> src/b.txt",;
    #[ignore = "needs git 2.45"]
    reftable: git 45, init "--ref-format=reftable",;
    split_index: then "git config core.splitIndex true; git update-index --split-index",;
    sparse_index: then "git sparse-checkout set --sparse-index src", work "test ! -e lib",;
    sparse_patterns: then "git sparse-checkout set --no-cone '/*' '!/docs/'", work "test ! -e docs",;
    many_files: then "git config feature.manyFiles true; git update-index --index-version 4",;
    shallow_clone: then "git commit -q --allow-empty -m two; git clone -q --depth 1 file://$PWD ~/clone", from "clone",;
    worktree_of_a_shallow_clone: then "git commit -q --allow-empty -m two; git clone -q --depth 1 file://$PWD ~/clone; git -C ~/clone worktree add -q ~/linked", from "linked", work "work-package check",;
    sparse_without_its_rule_files: before "git config filter.r.clean 'tr a-z n-za-m'; git config filter.r.smudge 'tr a-z n-za-m'; echo '*.dat filter=r' > .gitattributes",
        then "git sparse-checkout set --no-cone /src/ /README.md", work "echo $PWD > src/x.dat; echo junk > src/x.log",;
    partial_clone_extension: then "git config uploadpack.allowFilter true; git clone -q --filter=blob:none file://$PWD ~/clone; cd ~/clone; git config core.repositoryFormatVersion 1; git config extensions.partialClone origin", from "clone",;
    carriage_return_in_an_ignore_rule: then r"mkdir -p ~/.config/git; printf 'Icon\r\r\n' > ~/.config/git/ignore", work "mkdir -p src/Icon; echo $PWD > src/Icon/index",;
    #[ignore = "needs git-crypt"]
    git_crypt: before "git-crypt init; echo 'b.txt filter=git-crypt' > .gitattributes", work "grep -qx bee src/b.txt; echo more >> src/b.txt",;
    blobless_sparse_clone: then "git config uploadpack.allowFilter true; git clone -q --filter=blob:none --sparse file://$PWD ~/clone; git -C ~/clone sparse-checkout set src", from "clone",;
    treeless_clone: then "git config uploadpack.allowFilter true; echo x >> lib/o.txt; git commit -qam two; git clone -q --filter=tree:0 file://$PWD ~/clone", from "clone",;
    bare_repository: then "git clone -q --bare . ~/bare.git", from "bare.git",;
    worktree_of_a_bare_repository: then "git clone -q --bare . ~/bare.git; git -C ~/bare.git worktree add -q ~/linked main", from "linked",;
    linked_worktree: then "git worktree add -q ~/linked", from "linked",;
    separate_git_directory: init "--separate-git-dir ~/elsewhere", work "work-package check",;
    inside_a_submodule: then "git init -q ~/top; cd ~/top; git submodule -q add ~/repo deep/sub; git commit -qm sub", from "top/deep/sub", work "[[ $PWD != ~/top/* ]]; work-package check",;
    with_a_submodule: before "git init -q ~/sub; git -C ~/sub commit -q --allow-empty -m one; git submodule -q add ~/sub mod", work "git submodule -q update --init",;
    filters: before "git config filter.r.clean 'tr a-z n-za-m'; git config filter.r.smudge 'tr a-z n-za-m'; echo '*.txt filter=r' > .gitattributes", work "grep -qx bee src/b.txt",;
    filter_in_the_users_attributes: before "git config filter.r.clean 'tr a-z n-za-m'; git config filter.r.smudge 'tr a-z n-za-m'; mkdir -p ~/.config/git; echo '*.txt filter=r' > ~/.config/git/attributes",;
    #[ignore = "needs git-lfs"]
    lfs: before "git lfs install; git lfs track '*.bin'; head -c 9000 /dev/urandom > src/big.bin",
        work "test $(wc -c < src/big.bin) = 9000; head -c 9000 /dev/urandom > src/big.bin",;
    autocrlf: then "git config core.autocrlf true; git rm -qr .; git reset -q --hard", work r"grep -q $'\r' src/b.txt; printf 'x\r\n' >> src/b.txt",;
    eol: before "echo '* text eol=crlf' > .gitattributes", work r"printf 'x\r\n' >> src/b.txt",;
    no_file_mode: then "git config core.fileMode false", work "chmod +x lib/o.txt src/a.txt; git update-index --chmod=+x src/b.txt",;
    no_symlinks: before "ln -s a.txt src/link", then "git config core.symlinks false; rm src/link; git checkout -q .", work "printf x >> src/link",;
    hooks_path: then r"mkdir ~/hooks; for h in post-checkout post-merge; do printf '#!/bin/sh\ntest -z $GIT_OPTIONAL_LOCKS' > ~/hooks/$h; done; chmod +x ~/hooks/*; git config core.hooksPath ~/hooks",;
    #[ignore = "needs ssh-keygen"]
    signed_commits: then "ssh-keygen -qt ed25519 -N '' -f ~/key; git config gpg.format ssh; git config user.signingKey ~/key; git config commit.gpgSign true",
        work "[[ $PWD = */one ]] || git cat-file commit main | grep -q '^gpgsig'",;
    reached_by_a_symlink: then "ln -s repo ~/link", from "link",;
    spaces_in_its_path: then "mkdir ~/'a b:c'; git clone -q . ~/'a b:c/my \"repo\"'", from "a b:c/my \"repo\"", work r"printf 'a\r\n' >> src/b.txt",;
    names_that_are_not_utf8: before r"echo x > $'lib/\xe9'; mkdir $'src/\xff'; echo x > $'src/\xff/\xfe'", work r"echo x >> $'src/\xff/\xfe'",;
}

/// `main` is the checkout's new path, relative to the home directory.
fn a_moved_repository_keeps_working(movement: &str, main: &str) {
    let mut repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    repo.on_goal("g", "review").ok();
    repo.sh(movement);
    repo.main = repo.home.join(main);
    repo.approve("g");
    assert_eq!(
        repo.sh_in(as_path(&repo.goal_status("g")["worktreePath"]), "git status --porcelain"),
        "M src/a.txt"
    );
    repo.on_goal("g", "land").ok();
    repo.on_goal("g", "clean").ok();
    run_two_goals(&repo, WORK);
}

test_cases! {
    a_moved_repository_keeps_working;
    with_its_worktrees: ("mkdir ~/new; mv ~/repo ~/repo.worktrees ~/new", "new/repo"),
    renamed: ("mv ~/repo ~/renamed", "renamed"),
    without_its_worktrees: ("mkdir ~/new; mv ~/repo ~/new", "new/repo"),
}

#[test]
fn a_copy_of_the_repository_does_not_take_the_originals_worktrees() {
    let mut repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "echo mine > src/n");
    repo.sh("cp -a ~/repo ~/copy");
    repo.main = repo.home.join("copy");
    repo.on_goal("g", "clean --force").refused(3, "tampered");
    assert_eq!(read(worktree.join("src/n")), "mine\n");
}

#[test]
fn an_older_git_is_refused_by_name() {
    let mut repo = TestRepo::new();
    // This wrapper reports an old version, and passes every other call to the real git.
    repo.sh("mkdir ~/old; printf '#!/bin/sh\n[ \"$1\" = version ] && exec echo git version 2.30.2\nexec %s \"$@\"' $(command -v git) > ~/old/git; chmod +x ~/old/git");
    repo.prepend_to_path(repo.home.join("old"));
    assert!(
        as_str(&repo.create("g", "--path src").refused(1, "git_too_old")["message"])
            .contains("2.30.2 is older than 2.39")
    );
}

/// Makes a repository whose commands obey file permissions. Root does not, so under root they run as
/// `nobody`.
fn unprivileged() -> TestRepo {
    const NOBODY: u32 = 65534;
    let mut repo = TestRepo::empty();
    if repo.sh("id -u") == "0" {
        repo.sh(&format!("cp '{BINARY}' ~; chown -R {NOBODY}:{NOBODY} ~"));
        repo.user = Some(NOBODY);
    }
    repo.init("", "")
}

#[test]
fn what_cannot_be_read_never_passes() {
    let repo = unprivileged();
    let worktree = repo.create_and_edit("g", "--path src", "echo x >> src/a.txt; mkdir -m 0 build");
    for (hide, show) in [
        ("chmod 0 lib", "chmod 755 lib"),
        ("chmod 311 lib", "chmod 755 lib"),
        ("chmod 0 lib/o.txt", "chmod 644 lib/o.txt"),
        ("mkdir -m 0 new", "rmdir new"),
        ("echo x > src/n; chmod 0 src/n", "rm -f src/n"),
    ] {
        repo.sh_in(&worktree, hide);
        let output = repo.on_goal("g", "review");
        assert!(output.exit == Some(1), "{hide}: {output:?}");
        assert!(output.stderr.contains("Permission denied"), "{hide}: {output:?}");
        repo.sh_in(&worktree, show);
    }
    repo.on_goal("g", "review").ok();
    repo.sh_in(&worktree, "rmdir build");
}

#[test]
fn read_only_directories_do_not_stop_the_cycle() {
    let repo = unprivileged();
    run_two_goals(
        &repo,
        &format!(
            "{WORK}; test -w lib; mkdir -p build/mod; echo x > build/mod/f; chmod 555 build/mod build lib src/new"
        ),
    );
    repo.wp("pool drain").ok();
    assert!(!repo.home.join("repo.worktrees").exists(), "{}", repo.sh("find ~/repo.worktrees -maxdepth 3"));
    repo.sh("mkdir -m 555 ~/repo.worktrees");
    repo.create("g", "--path src").refused(2, "bad_worktree");
    assert_eq!(repo.sh("git branch --list 'wp/*'; ls .scratch/work-packages/r | grep -cx g || true"), "0");
}
