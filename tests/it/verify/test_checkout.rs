//! Verification runs in a test checkout that the tool keeps between runs. The commands see the frozen tree
//! there, and no code from another checkout.

use serde_json::json;

use crate::harness::{EDIT, PASS, TestRepo, as_path, as_str, read, strings};

/// Creates the goal `g` with `~/check` as its verification script, runs `work` and freezes a round. Returns
/// the worktree.
fn create_frozen(repo: &TestRepo, work: &str) -> std::path::PathBuf {
    let worktree = repo.create_and_edit("g", "--path src --verify 'sh -e ~/check'", work);
    repo.review_with_verdict("g", PASS);
    worktree
}

/// Writes `script` to `~/check`, asserts that `verify` passes, and returns what the script printed.
#[track_caller]
fn verify_with(repo: &TestRepo, flags: &str, script: &str) -> String {
    repo.write("check", script);
    let output = repo.on_goal("g", &format!("verify {flags}"));
    let log = output.json()["results"][0]["logPath"].as_str().map(read).unwrap_or_default();
    assert_eq!(output.exit, Some(0), "`{script}`: {log}{}", output.stderr);
    log.trim().to_owned()
}

fn freeze_next_round(repo: &TestRepo, worktree: &std::path::Path, work: &str) {
    repo.sh_in(worktree, work);
    repo.review_with_verdict("g", PASS);
}

#[test]
fn an_ignored_file_of_the_workers_is_not_there_and_the_refusal_names_it() {
    let repo = TestRepo::new();
    create_frozen(&repo, &format!("{EDIT}; mkdir src/build; echo true > src/build/util.sh"));
    repo.write("check", "sh src/build/util.sh");
    for line in ["verify", "record --status verified"] {
        let error = repo.on_goal("g", line).refused(4, "verification_failed");
        assert!(as_str(&error["message"]).contains("src/build/"));
        assert!(as_str(&error["hint"]).contains("`setup`"));
    }
}

#[test]
fn caches_and_file_times_survive_until_clean_and_nothing_else_does() {
    let repo = TestRepo::with_files("echo /cache/ >> .gitignore");
    repo.configure(json!({"keep": ["kept.log"]}));
    let worktree = create_frozen(&repo, EDIT);
    let show_location_and_stat = "pwd; stat -c '%i %y' src/b.txt";
    let make = "mkdir -p cache build/deep; touch cache/CACHEDIR.TAG build/deep/CACHEDIR.TAG build/junk kept.log junk.log";
    let first = verify_with(&repo, "", &format!("{make}; {show_location_and_stat}"));
    freeze_next_round(&repo, &worktree, "echo more >> src/a.txt");
    assert_eq!(verify_with(&repo, "", show_location_and_stat), first);
    assert_eq!(
        verify_with(&repo, "", "git ls-files --others"),
        "build/deep/CACHEDIR.TAG\ncache/CACHEDIR.TAG\nkept.log"
    );
    assert_eq!(verify_with(&repo, "", "git status --porcelain; tail -n1 src/a.txt"), "more");
    assert_eq!(verify_with(&repo, "--clean", "git ls-files --others"), "");
    assert_eq!(repo.sh("git worktree list | grep -c ."), "2");
}

#[test]
fn whatever_a_command_does_to_the_checkout_the_next_gets_the_frozen_tree() {
    let repo = TestRepo::new();
    create_frozen(&repo, EDIT);
    for damage in [
        "git update-index --skip-worktree src/b.txt; touch -r src/b.txt ~/time; echo bad > src/b.txt; touch -r ~/time src/b.txt",
        "rm -r src; ln -s ~/repo/src src",
        "rm -rf .git",
        "rm README.md; mkdir -p README.md/deep; git init -q lib; touch ../beside",
    ] {
        repo.write("check", damage);
        assert_ne!(repo.on_goal("g", "verify").exit, Some(0), "{damage}");
        let script = "git status --porcelain --ignored; test ! -e ../beside -a ! -e lib/.git; cat src/b.txt README.md; grep two src/a.txt";
        assert_eq!(verify_with(&repo, "", script), "bee\nreadme\ntwo", "{damage}");
    }
    assert_eq!(repo.sh("git status --porcelain"), "");
}

#[test]
fn setup_runs_every_time_unless_its_inputs_are_named_and_unchanged() {
    let repo = TestRepo::with_files("echo one > src/lock");
    let setup = "echo ran >> ~/setups; mkdir build; cp src/lock build/installed";
    let count = || read(repo.home.join("setups")).lines().count();
    repo.configure_and_trust(json!({"setup": [setup]}));
    let worktree = create_frozen(&repo, EDIT);
    for expected in [2, 3] {
        verify_with(&repo, "", "cmp src/lock build/installed");
        assert_eq!(count(), expected);
    }
    repo.configure(json!({"setup": [setup], "setupInputs": ["lock"]}));
    for (work, flags, expected) in
        [("", "", 4), ("touch src/new", "", 4), ("echo two > src/lock", "", 5), ("", "--clean", 6)]
    {
        freeze_next_round(&repo, &worktree, work);
        verify_with(&repo, flags, "cmp src/lock build/installed");
        assert_eq!(count(), expected, "{work}{flags}");
    }
}

#[test]
fn setup_cannot_change_the_tested_tree_and_its_failure_fails_the_verification() {
    let repo = TestRepo::new();
    repo.configure_and_trust(
        json!({"setup": ["test ! -e src/broken", "echo mended > src/b.txt; touch generated"]}),
    );
    let worktree = create_frozen(&repo, EDIT);
    assert_eq!(verify_with(&repo, "", "cat src/b.txt generated"), "bee");
    freeze_next_round(&repo, &worktree, "touch src/broken");
    let error = repo.on_goal("g", "verify").refused(4, "verification_failed");
    assert!(as_str(&error["message"]).contains("the setup command `test ! -e src/broken` exited 1"));
}

#[test]
fn included_files_come_from_the_main_checkout_each_time() {
    let repo = TestRepo::with_files("echo .env > .worktreeinclude; echo A=1 > .env");
    create_frozen(&repo, &format!("{EDIT}; echo A=workers > .env"));
    assert_eq!(verify_with(&repo, "", "cat .env; echo A=tests > .env"), "A=1");
    assert_eq!(verify_with(&repo, "", "cat .env"), "A=1");
    repo.sh("echo A=2 > .env");
    assert_eq!(verify_with(&repo, "", "cat .env"), "A=2");
    repo.sh("rm .env");
    verify_with(&repo, "", "test ! -e .env");
}

#[test]
fn rebase_runs_setup_again_only_if_its_inputs_changed() {
    let repo = TestRepo::with_files("echo one > lock");
    let setup = "echo ran >> ~/setups; cp lock installed.log; cat lock >> README.md; grep -v bad lock";
    repo.configure_and_trust(json!({"setup": [setup], "setupInputs": ["lock"]}));
    let worktree = repo.create_and_edit("g", "--path src", EDIT);
    for (elsewhere, state) in [("touch lib/new", "ran\none"), ("echo two > lock", "ran\nran\ntwo")] {
        repo.commit(elsewhere);
        assert_eq!(repo.on_goal("g", "rebase").ok()["setupError"], json!(null));
        assert_eq!(repo.sh_in(&worktree, "cat ~/setups installed.log"), state);
        assert_eq!(strings(&repo.on_goal("g", "review").ok()["changedPaths"]), ["src/a.txt"]);
    }
    repo.commit("echo bad > lock");
    assert_eq!(repo.on_goal("g", "rebase").ok()["setupError"]["code"], "setup_failed");
}

#[test]
fn submodules_are_checked_out_from_local_copies_at_the_frozen_commit() {
    let repo = TestRepo::with_files(
        "git init -q ~/inner; (cd ~/inner; echo deep > f; git add f; git commit -qm one)
         git init -q ~/dep; (cd ~/dep; echo 1 > f; git submodule -q add ~/inner inner; git add f; git commit -qm one)
         git submodule -q add ~/dep src/dep; git submodule -q update --init --recursive",
    );
    let worktree = create_frozen(&repo, &format!("git submodule -q update --init; {EDIT}"));
    repo.sh("rm -rf ~/dep ~/inner");
    assert_eq!(verify_with(&repo, "", "cat src/dep/f src/dep/inner/f"), "1\ndeep");
    freeze_next_round(&repo, &worktree, "cd src/dep; echo 2 > f; git commit -qam two");
    assert_eq!(verify_with(&repo, "", "cat src/dep/f"), "2");
    repo.write("check", "echo 3 > src/dep/f");
    repo.on_goal("g", "verify").refused(4, "verification_failed");
    assert_eq!(verify_with(&repo, "", "cat src/dep/f"), "2");
}

#[test]
fn a_submodule_that_no_checkout_has_is_cloned_and_the_configuration_is_left_alone() {
    let repo = TestRepo::with_files(
        "git init -q ~/dep; (cd ~/dep; echo 1 > f; git add f; git commit -qm one); git submodule -q add ~/dep dep",
    );
    repo.sh("git submodule -q deinit dep; rm -rf .git/modules");
    create_frozen(&repo, EDIT);
    let before = read(repo.main.join(".git/config"));
    assert_eq!(verify_with(&repo, "", "cat dep/f"), "1");
    assert_eq!(read(repo.main.join(".git/config")), before);
}

#[test]
fn a_sparse_checkout_stays_sparse_unless_the_work_is_outside_it() {
    let repo = TestRepo::new();
    repo.sh("git sparse-checkout set src");
    let worktree = repo.create_and_edit("g", "--path src --path lib --verify 'sh -e ~/check'", EDIT);
    repo.review_with_verdict("g", PASS);
    assert_eq!(verify_with(&repo, "", "ls -d */; git status --porcelain"), "src/");
    freeze_next_round(&repo, &worktree, "git sparse-checkout add lib; echo edited > lib/o.txt");
    assert_eq!(verify_with(&repo, "", "cat lib/o.txt"), "edited");
}

#[test]
fn a_sibling_of_the_schedulers_checkout_resolves() {
    let repo = TestRepo::new();
    repo.write("dep/f", "beside");
    create_frozen(&repo, EDIT);
    assert_eq!(verify_with(&repo, "", "cat ../dep/f"), "beside");
    verify_with(&repo, "--clean", "grep two ../repo/src/a.txt");
    repo.wp("pool drain").ok();
    assert_eq!(repo.sh("cat ~/dep/f; ls ~/repo.worktrees"), "besider");
}

#[test]
fn search_paths_into_other_checkouts_lead_to_the_tested_one() {
    let mut repo = TestRepo::with_files("echo 'echo old' > src/tool; chmod +x src/tool");
    repo.configure(json!({"mountOverCheckout": false}));
    repo.sh("mkdir build; cp src/tool build/built; echo key > key.log");
    let main = repo.main.display().to_string();
    repo.prepend_to_path(repo.main.join("build"));
    repo.prepend_to_path(repo.main.join("src"));
    repo.set_env("PROJECT", &main);
    repo.set_env("KEY_FILE", format!("{main}/key.log"));
    create_frozen(&repo, "echo 'echo new' > src/tool");
    assert_eq!(
        verify_with(&repo, "", "tool; $PROJECT/src/tool; cat $KEY_FILE; command -v built || true"),
        "new\nnew\nkey"
    );
}

fn a_shared_build_directory_never_supplies_another_trees_build(variable: &str, config: &str) {
    let mut repo = TestRepo::new();
    repo.write(".cargo/config.toml", config);
    repo.set_env(variable, repo.home.join("shared").display());
    let build = "out=${CARGO_TARGET_DIR:-$HOME/shared}; mkdir -p $out
                     if [ ! -e $out/app -o src/b.txt -nt $out/app ]; then cp src/b.txt $out/app; fi; cat $out/app";
    create_frozen(&repo, EDIT);
    assert_eq!(verify_with(&repo, "", build), "bee");
    repo.wp("pool fill 1").ok();
    repo.sh("sleep 0.02; mkdir -p ~/shared; echo another > ~/shared/app; sleep 0.02");
    let from_spare = repo.create_and_edit("h", "--path lib", "");
    assert_eq!(repo.sh_in(from_spare, build), "bee", "{variable}");
    repo.sh("echo another > ~/shared/app; sleep 0.02");
    assert_eq!(verify_with(&repo, "", build), "bee", "{variable}");
}

test_cases! {
    a_shared_build_directory_never_supplies_another_trees_build;
    cargo_target_dir: ("CARGO_TARGET_DIR", ""),
    build_dir: ("BUILD_DIR", ""),
    cargo_configuration: ("OTHER", "[build]\ntarget-dir = \"shared\"\n"),
}

#[test]
fn a_virtualenv_is_not_carried_to_a_worktree_with_another_path() {
    let repo = TestRepo::new();
    repo.configure(json!({"keep": ["build/", "*.log"]}));
    repo.create_verified(
        "g",
        "--path src",
        &format!("{EDIT}; mkdir build; touch build/pyvenv.cfg cache.log"),
    );
    repo.on_goal("g", "land").ok();
    repo.on_goal("g", "clean").ok();
    let worktree = as_path(&repo.create("h", "--path src").ok()["worktreePath"]).to_owned();
    assert_eq!(repo.sh_in(worktree, "git ls-files --others"), "cache.log");
}

/// Makes a repository with an active virtualenv. `install` runs in site-packages, and makes `src/pkg` of
/// the main checkout importable, as `pip install -e` would.
fn with_editable_install(install: &str, mount: bool) -> TestRepo {
    let mut repo = TestRepo::with_files(
        "mkdir src/pkg; echo 'V = 1' > src/pkg/__init__.py; printf '.venv\\n__pycache__\\n' >> .gitignore",
    );
    repo.configure(json!({"mountOverCheckout": mount, "keep": ["__pycache__"]}));
    repo.sh(&format!("python3 -m venv --without-pip .venv; code=$PWD/src; cd .venv/lib/python*/site-packages; touch library.py; {install}"));
    let venv = repo.main.join(".venv").display().to_string();
    repo.prepend_to_path(format!("{venv}/bin"));
    repo.set_env("VIRTUAL_ENV", venv);
    repo
}

const BY_PATH: &str = "echo $code > pkg.pth";
const BY_IMPORT_HOOK: &str = r#"echo 'import editable_pkg' > pkg.pth; cat > editable_pkg.py <<END
import sys, importlib.util
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, "$code/pkg/__init__.py") if name == "pkg" else None
sys.meta_path.append(Finder)
END"#;

fn an_editable_install_imports_the_tested_tree_with_or_without_the_mount(install: &str, mount: bool) {
    let repo = with_editable_install(install, mount);
    let worktree = create_frozen(&repo, "echo 'V = 2' > src/pkg/__init__.py");
    let script = "python -c 'import library, pkg; print(pkg.V)'";
    assert_eq!(verify_with(&repo, "", script), "2");
    // The new source has the same size as the old, and probably the same mtime in seconds, so Python
    // would accept the cached bytecode.
    freeze_next_round(&repo, &worktree, "echo 'V = 3' > src/pkg/__init__.py");
    assert_eq!(verify_with(&repo, "", script), "3");
    freeze_next_round(&repo, &worktree, "git rm -qrf src/pkg");
    verify_with(&repo, "--clean", &format!("if {script}; then exit 1; fi"));
}

test_cases! {
    an_editable_install_imports_the_tested_tree_with_or_without_the_mount;
    #[ignore = "needs python3 and bubblewrap"]
    path_file: (BY_PATH, false),
    #[ignore = "needs python3 and bubblewrap"]
    import_hook: (BY_IMPORT_HOOK, false),
    #[ignore = "needs python3 and bubblewrap"]
    path_file_with_the_mount: (BY_PATH, true),
    #[ignore = "needs python3 and bubblewrap"]
    import_hook_with_the_mount: (BY_IMPORT_HOOK, true),
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_tested_tree_is_mounted_over_the_schedulers_checkout() {
    for root in ["../repo.worktrees", "trees"] {
        let repo = TestRepo::new();
        repo.configure(json!({"worktreeRoot": root}));
        repo.sh("touch only-here.log");
        repo.write(
            "check",
            "grep two ~/repo/src/a.txt; test ! -e ~/repo/only-here.log; git log -1; work-package status",
        );
        create_frozen(&repo, EDIT);
        repo.on_goal("g", "verify").ok();
        repo.on_goal("g", "record --status verified").ok();
        repo.commit("touch lib/moved");
        repo.wp("drive --run r --land --worker false --reviewer false").ok();
    }
}

#[test]
fn an_included_build_is_older_than_the_sources() {
    let repo = TestRepo::with_files("echo build/ > .worktreeinclude");
    repo.sh("mkdir build; touch build/a.o");
    create_frozen(&repo, EDIT);
    verify_with(&repo, "", "test src/a.txt -nt build/a.o");
}

#[test]
fn the_output_of_setup_is_not_used_again_once_a_test_has_changed_it_or_if_it_copies_the_project() {
    let repo = TestRepo::new();
    let setup = "mkdir -p build/lib; echo >> ~/setups; test ! -e ~/url || cp ~/url build/lib/direct_url.json";
    repo.configure_and_trust(json!({"setup": [setup], "setupInputs": ["README.md"]}));
    create_frozen(&repo, EDIT);
    let runs_setup = |flags: &str, script: &str| {
        let before = read(repo.home.join("setups"));
        verify_with(&repo, flags, script);
        read(repo.home.join("setups")) != before
    };
    assert!(runs_setup("", "mkdir build/lib/__pycache__; touch build/lib/__pycache__/a.pyc"));
    assert!(!runs_setup("", "touch build/lib/left"));
    assert!(runs_setup("", "test ! -e build/lib/left"));
    repo.write("url", r#"{"dir_info": {}, "url": "file:///project"}"#);
    assert!(runs_setup("--clean", "true"));
    assert!(runs_setup("", "true"));
}
