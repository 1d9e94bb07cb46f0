//! No secret is frozen, sealed or printed.

use crate::harness::{PASS, TestRepo, as_path, fake_token, field_of_each, read};

fn token_is_in_any_object(repo: &TestRepo) -> bool {
    repo.sh("git cat-file --batch-all-objects --batch").contains(&fake_token())
}

#[test]
fn a_token_is_refused_by_file_and_line_and_reaches_no_object() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", &format!("echo key={} >> src/a.txt", fake_token()));
    let output = repo.on_goal("g", "review");
    let error = output.refused(3, "secret");
    assert_eq!(error["secrets"][0]["path"], "src/a.txt");
    assert_eq!(error["secrets"][0]["line"], 41);
    assert!(!output.stdout_text().contains(&fake_token()));
    assert!(!output.stderr.contains(&fake_token()));
    assert!(!token_is_in_any_object(&repo));
}

#[test]
fn secret_files_binary_files_and_keys_are_all_listed() {
    let repo = TestRepo::new();
    let key = r"printf -- '-----BEGIN EC %s-----\n%s\n' 'PRIVATE KEY' $(head -c 48 /dev/urandom | base64) > src/k.pem";
    repo.create_and_edit(
        "g",
        "--path src --path .env",
        &format!(r"echo A=1 > .env; echo x > src/s.p12; printf '\0{}' > src/bin; {key}", fake_token()),
    );
    assert_eq!(
        field_of_each(&repo.on_goal("g", "review").refused(3, "secret")["secrets"], "path"),
        [".env", "src/bin", "src/k.pem", "src/s.p12"]
    );
}

#[test]
fn the_scope_is_checked_first() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", &format!("echo {} | tee src/k lib/k", fake_token()));
    repo.on_goal("g", "review").refused(3, "out_of_scope");
    assert!(!token_is_in_any_object(&repo));
}

#[test]
fn a_secret_that_was_there_may_be_moved_or_removed() {
    let repo = TestRepo::with_files(&format!("echo {} | tee src/one src/two", fake_token()));
    repo.create_and_edit("g", "--path src", "mv src/one src/moved; echo more >> src/moved; rm src/two");
    repo.on_goal("g", "review").ok();
}

#[test]
fn allowing_a_secret_is_on_the_record_and_allows_no_other() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", &format!("echo {} > src/fixture", fake_token()));
    repo.wp_in(&worktree, "review --allow-secret src/fixture").refused(4, "own_work");
    let frozen = repo.on_goal("g", "review --allow-secret ./src/fixture").ok();
    assert!(read(as_path(&frozen["verdictPath"])).contains("src/fixture"));
    assert!(field_of_each(&repo.on_goal("g", "log").ok()["events"], "event").contains(&"secret-allowed"));
    repo.sh_in(&worktree, "echo x >> src/a.txt");
    repo.on_goal("g", "review").ok();
    repo.sh_in(&worktree, &format!("echo {}Z >> src/fixture", fake_token()));
    repo.on_goal("g", "review").refused(3, "secret");
}

#[test]
fn a_seal_holds_only_the_digest_of_a_document_with_a_secret_and_it_still_comes_back() {
    let repo = TestRepo::new();
    let token = fake_token();
    repo.write("brief.md", format!("# Rotate {token}\n"));
    repo.write("secret", &token);
    repo.create_and_edit("g", "--path src --verify 'cat ~/secret'", "echo x >> src/a.txt");
    repo.sh("cat ~/secret >> .scratch/work-packages/r/g/report.md");
    repo.review_with_verdict("g", &format!("{PASS}\n## Findings\n- MINOR {token} is in the log.\n"));
    repo.record_verified("g").ok();
    repo.on_goal("g", &format!("comment {token}")).refused(3, "secret");
    assert!(!token_is_in_any_object(&repo));
    let listing = "cd .scratch/work-packages; find . -type f | sort | xargs sha256sum";
    let before = repo.sh(listing);
    repo.sh("git clean -qffdx");
    repo.wp("log --run r --check").ok();
    assert_eq!(repo.sh(listing), before);
}

#[test]
fn an_environment_file_is_judged_by_the_values_that_it_gains() {
    let repo = TestRepo::with_files("echo DB_PASSWORD=first > src/.env.production");
    let work =
        "echo '# The database' >> src/.env.production; printf 'export ID=\\nKEY=<yours>\\n' > src/.env.test";
    let worktree = repo.create_and_edit("g", "--path src", work);
    repo.on_goal("g", "review").ok();
    repo.sh_in(worktree, "echo DB_PASSWORD=second > src/.env.production");
    assert_eq!(
        field_of_each(&repo.on_goal("g", "review").refused(3, "secret")["secrets"], "path"),
        ["src/.env.production"]
    );
}

#[test]
fn a_cleaned_goal_leaves_no_secret_under_a_ref_and_loses_no_work() {
    let repo = TestRepo::new();
    let work = format!(
        "echo {} > src/key; git add -A; git commit -qm one; git rm -q src/key; echo kept > src/b.txt",
        fake_token()
    );
    repo.create_and_edit("g", "--path src", &work);
    let cleaned = repo.on_goal("g", "clean --force").ok();
    assert!(cleaned["savedRef"].is_null());
    assert!(!repo.sh("git log --all -p").contains(&fake_token()));
    let bundle = as_path(&cleaned["rescuedPath"]).join("saved-1.bundle");
    let fetch = format!("git gc -q --prune=now; git fetch -q {} 'refs/*:refs/back/*'", bundle.display());
    assert_eq!(repo.sh(&format!("{fetch}; git show back/work-package-saved/r/g/1:src/b.txt")), "kept");
}

#[test]
fn the_values_of_an_included_file_are_refused_in_a_patch_and_redacted_elsewhere() {
    let repo = TestRepo::with_files("echo .env | tee .gitignore .worktreeinclude");
    repo.sh("printf 'PORT=8080\nDEBUG=true\nDB_PASSWORD=plum-Tree-4711\n' > .env");
    let worktree = repo.create_and_edit("g", "--path src --verify 'cat .env'", "cp .env src/settings.txt");
    let refused = repo.on_goal("g", "review").refused(3, "secret");
    assert_eq!(refused["secrets"].as_array().unwrap().len(), 1);
    assert_eq!(refused["secrets"][0]["line"], 3);

    repo.sh_in(&worktree, "grep -v PASSWORD .env > src/settings.txt");
    repo.sh("cat .env >> .scratch/work-packages/r/g/report.md");
    repo.review_with_verdict("g", PASS);
    // The tests see the file as it is now, and not as it was when the goal started.
    repo.sh("echo API_SECRET=pear-Tree-0815 >> .env");
    repo.record_verified("g").ok();
    repo.wp("page --run r --output ../page.html").ok();
    let shown = repo.sh("cat ~/page.html .scratch/work-packages/r/g/rounds/1/*.log; git log --all -p");
    assert!(shown.contains("PORT=8080"));
    assert!(!shown.contains("plum-Tree"));
    assert!(!shown.contains("pear-Tree"));
}

#[test]
fn a_secret_at_the_end_of_a_large_file_is_found() {
    let repo = TestRepo::new();
    let work = format!("head -c 34M /dev/urandom > src/big; printf '\\n%s\\n' {} >> src/big", fake_token());
    repo.create_and_edit("g", "--path src", &work);
    assert_eq!(
        field_of_each(&repo.on_goal("g", "review").refused(3, "secret")["secrets"], "path"),
        ["src/big"]
    );
}

#[test]
fn an_included_value_that_someone_types_reaches_no_ref() {
    let repo = TestRepo::with_files("echo .env | tee .gitignore .worktreeinclude");
    repo.sh("echo DB_PASSWORD=plum-Tree-4711 > .env; echo '# Rotate plum-Tree-4711' > ~/brief.md");
    repo.create("g", "--path src --no-start --verify 'PASSWORD=plum-Tree-4711 true'").refused(3, "secret");
    repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    repo.on_goal("g", "scope --add lib --reason plum-Tree-4711").refused(3, "secret");
    repo.on_goal("g", "record --status blocked --reason plum-Tree-4711").refused(3, "secret");
    repo.review_with_verdict("g", PASS);
    repo.on_goal("g", "record --status verified --verification plum-Tree-4711").refused(3, "secret");
    repo.record_verified("g").ok();
    repo.on_goal("g", "land --message plum-Tree-4711").refused(3, "secret");
    repo.on_goal("g", "land").ok();
    repo.create_and_edit("h", "--path lib", "echo x >> lib/o.txt; git commit -qam 'Use plum-Tree-4711'");
    repo.on_goal("h", "clean --force").ok();
    assert!(!repo.sh("git log --all -p").contains("plum-Tree"));
}
