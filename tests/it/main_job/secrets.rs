//! No secret is frozen, sealed or printed.

use crate::harness::{PASS, Sandbox, path, read, texts, token};

fn stored_anywhere(repo: &Sandbox) -> bool {
    repo.sh("git cat-file --batch-all-objects --batch").contains(&token())
}

#[test]
fn a_token_is_refused_by_file_and_line_and_reaches_no_object() {
    let repo = Sandbox::new();
    repo.work("g", "--path src", &format!("echo key={} >> src/a.txt", token()));
    let reply = repo.on("g", "review");
    let error = reply.refused(3, "secret");
    assert_eq!(
        (&error["secrets"][0]["path"], &error["secrets"][0]["line"]),
        (&"src/a.txt".into(), &41.into())
    );
    assert!(!reply.text().contains(&token()) && !reply.stderr.contains(&token()) && !stored_anywhere(&repo));
}

#[test]
fn secret_files_binary_files_and_keys_are_all_listed() {
    let repo = Sandbox::new();
    let key = r"printf -- '-----BEGIN EC %s-----\n%s\n' 'PRIVATE KEY' $(head -c 48 /dev/urandom | base64) > src/k.pem";
    repo.work(
        "g",
        "--path src --path .env",
        &format!(r"echo A=1 > .env; echo x > src/s.p12; printf '\0{}' > src/bin; {key}", token()),
    );
    assert_eq!(
        texts(&repo.on("g", "review").refused(3, "secret")["secrets"], "path"),
        [".env", "src/bin", "src/k.pem", "src/s.p12"]
    );
}

#[test]
fn the_scope_is_checked_first() {
    let repo = Sandbox::new();
    repo.work("g", "--path src", &format!("echo {} | tee src/k lib/k", token()));
    repo.on("g", "review").refused(3, "out_of_scope");
    assert!(!stored_anywhere(&repo));
}

#[test]
fn a_secret_that_was_there_may_be_moved_or_removed() {
    let repo = Sandbox::with(&format!("echo {} | tee src/one src/two", token()));
    repo.work("g", "--path src", "mv src/one src/moved; echo more >> src/moved; rm src/two");
    repo.on("g", "review").ok();
}

#[test]
fn allowing_a_secret_is_on_the_record_and_allows_no_other() {
    let repo = Sandbox::new();
    let worktree = repo.work("g", "--path src", &format!("echo {} > src/fixture", token()));
    repo.wp_in(&worktree, "review --allow-secret src/fixture").refused(4, "own_work");
    let frozen = repo.on("g", "review --allow-secret ./src/fixture").ok();
    assert!(read(path(&frozen["verdictPath"])).contains("src/fixture"));
    assert!(texts(&repo.on("g", "log").ok()["events"], "event").contains(&"secret-allowed"));
    repo.sh_in(&worktree, "echo x >> src/a.txt");
    repo.on("g", "review").ok();
    repo.sh_in(&worktree, &format!("echo {}Z >> src/fixture", token()));
    repo.on("g", "review").refused(3, "secret");
}

#[test]
fn a_seal_holds_only_the_digest_of_a_document_with_a_secret_and_it_still_comes_back() {
    let (repo, token) = (Sandbox::new(), token());
    repo.write("brief.md", format!("# Rotate {token}\n"));
    repo.write("secret", &token);
    repo.work("g", "--path src --verify 'cat ~/secret'", "echo x >> src/a.txt");
    repo.sh("cat ~/secret >> .scratch/work-packages/r/g/report.md");
    repo.freeze("g", &format!("{PASS}\n## Findings\n- MINOR {token} is in the log.\n"));
    repo.record("g").ok();
    repo.on("g", &format!("comment {token}")).refused(3, "secret");
    assert!(!stored_anywhere(&repo));
    let listing = "cd .scratch/work-packages; find . -type f | sort | xargs sha256sum";
    let before = repo.sh(listing);
    repo.sh("git clean -qffdx");
    repo.wp("log --run r --check").ok();
    assert_eq!(repo.sh(listing), before);
}

#[test]
fn an_environment_file_is_judged_by_the_values_that_it_gains() {
    let repo = Sandbox::with("echo DB_PASSWORD=first > src/.env.production");
    let work =
        "echo '# The database' >> src/.env.production; printf 'export ID=\\nKEY=<yours>\\n' > src/.env.test";
    let worktree = repo.work("g", "--path src", work);
    repo.on("g", "review").ok();
    repo.sh_in(worktree, "echo DB_PASSWORD=second > src/.env.production");
    assert_eq!(
        texts(&repo.on("g", "review").refused(3, "secret")["secrets"], "path"),
        ["src/.env.production"]
    );
}

#[test]
fn a_cleaned_goal_leaves_no_secret_under_a_ref_and_loses_no_work() {
    let repo = Sandbox::new();
    let work = format!(
        "echo {} > src/key; git add -A; git commit -qm one; git rm -q src/key; echo kept > src/b.txt",
        token()
    );
    repo.work("g", "--path src", &work);
    let cleaned = repo.on("g", "clean --force").ok();
    assert!(cleaned["savedRef"].is_null());
    assert!(!repo.sh("git log --all -p").contains(&token()));
    let bundle = crate::harness::path(&cleaned["rescuedPath"]).join("saved-1.bundle");
    let fetch = format!("git gc -q --prune=now; git fetch -q {} 'refs/*:refs/back/*'", bundle.display());
    assert_eq!(repo.sh(&format!("{fetch}; git show back/work-package-saved/r/g/1:src/b.txt")), "kept");
}

#[test]
fn the_values_of_an_included_file_are_refused_in_a_patch_and_redacted_elsewhere() {
    let repo = Sandbox::with("echo .env | tee .gitignore .worktreeinclude");
    repo.sh("printf 'PORT=8080\nDEBUG=true\nDB_PASSWORD=plum-Tree-4711\n' > .env");
    let worktree = repo.work("g", "--path src --verify 'cat .env'", "cp .env src/settings.txt");
    let refused = repo.on("g", "review").refused(3, "secret");
    assert_eq!(refused["secrets"].as_array().unwrap().len(), 1);
    assert_eq!(refused["secrets"][0]["line"], 3);

    repo.sh_in(&worktree, "grep -v PASSWORD .env > src/settings.txt");
    repo.sh("cat .env >> .scratch/work-packages/r/g/report.md");
    repo.freeze("g", PASS);
    // The tests see the file as it is now, and not as it was when the goal started.
    repo.sh("echo API_SECRET=pear-Tree-0815 >> .env");
    repo.record("g").ok();
    repo.wp("page --run r --output ../page.html").ok();
    let shown = repo.sh("cat ~/page.html .scratch/work-packages/r/g/rounds/1/*.log; git log --all -p");
    assert!(shown.contains("PORT=8080"));
    assert!(!shown.contains("plum-Tree") && !shown.contains("pear-Tree"));
}

#[test]
fn a_secret_at_the_end_of_a_large_file_is_found() {
    let repo = Sandbox::new();
    let work = format!("head -c 34M /dev/urandom > src/big; printf '\\n%s\\n' {} >> src/big", token());
    repo.work("g", "--path src", &work);
    assert_eq!(texts(&repo.on("g", "review").refused(3, "secret")["secrets"], "path"), ["src/big"]);
}

#[test]
fn an_included_value_that_someone_types_reaches_no_ref() {
    let repo = Sandbox::with("echo .env | tee .gitignore .worktreeinclude");
    repo.sh("echo DB_PASSWORD=plum-Tree-4711 > .env; echo '# Rotate plum-Tree-4711' > ~/brief.md");
    repo.create("g", "--path src --no-start --verify 'PASSWORD=plum-Tree-4711 true'").refused(3, "secret");
    repo.work("g", "--path src", "echo x >> src/a.txt");
    repo.on("g", "scope --add lib --reason plum-Tree-4711").refused(3, "secret");
    repo.on("g", "record --status blocked --reason plum-Tree-4711").refused(3, "secret");
    repo.freeze("g", PASS);
    repo.on("g", "record --status verified --verification plum-Tree-4711").refused(3, "secret");
    repo.record("g").ok();
    repo.on("g", "land --message plum-Tree-4711").refused(3, "secret");
    repo.on("g", "land").ok();
    repo.work("h", "--path lib", "echo x >> lib/o.txt; git commit -qam 'Use plum-Tree-4711'");
    repo.on("h", "clean --force").ok();
    assert!(!repo.sh("git log --all -p").contains("plum-Tree"));
}
