//! `check`, mostly without a package and in the clones that CI jobs get.

use crate::harness::{TestRepo, as_str, field_of_each, forge_with_pull_request, job_checkout, strings};

const CHECK: &str = "check --paths-file scope.json --base origin/main";
const MERGE_REF: &str = "refs/pull/1/merge";

#[test]
fn only_the_pull_requests_own_changes_count() {
    let in_scope = forge_with_pull_request("");
    let out_of_scope = forge_with_pull_request("git mv docs/guide.md src/guide.md");
    for reference in [MERGE_REF, "refs/heads/topic"] {
        for head in ["", "--head HEAD"] {
            let passed =
                in_scope.wp_in(job_checkout(&in_scope, reference, ""), &format!("{CHECK} {head}")).ok();
            assert_eq!(strings(&passed["changedPaths"]), ["src/a.txt"]);
            let refused =
                out_of_scope.wp_in(job_checkout(&out_of_scope, reference, ""), &format!("{CHECK} {head}"));
            let error = refused.refused(3, "out_of_scope");
            assert_eq!(field_of_each(&error["violations"], "path"), ["docs/guide.md"]);
            assert!(!as_str(&error["hint"]).contains("scope --add"), "there is no goal to amend");
        }
    }
}

#[test]
fn a_merge_commit_needs_only_its_parents() {
    let forge = forge_with_pull_request("");
    let job = job_checkout(&forge, MERGE_REF, "--depth 2");
    let passed = forge.wp_in(job, "check --paths-file scope.json --base HEAD^1 --head HEAD").ok();
    assert_eq!(strings(&passed["changedPaths"]), ["src/a.txt"]);
}

#[test]
fn a_bare_or_partial_clone_will_do() {
    let forge = forge_with_pull_request("echo '*.tmp' >> .gitignore");
    forge.sh("git config uploadpack.allowFilter true");
    for (flags, head) in [("--bare", "--head topic"), ("--filter=blob:none --branch topic", "")] {
        forge.sh(&format!(r#"rm -rf ~/job; git clone -q {flags} "file://$HOME/repo" ~/job"#));
        let base = forge.sh("git rev-parse main");
        let output = forge.wp_in(forge.home.join("job"), &format!("check --path src --base {base} {head}"));
        assert_eq!(field_of_each(&output.refused(3, "out_of_scope")["violations"], "path"), [".gitignore"]);
    }
}

#[test]
fn a_submodule_pointer_counts_though_it_is_not_checked_out() {
    let forge = forge_with_pull_request(
        r#"mkdir vendor; git update-index --add --cacheinfo "160000,$(git rev-parse HEAD),vendor""#,
    );
    let job = job_checkout(&forge, MERGE_REF, "");
    for head in ["", "--head HEAD"] {
        let error = forge.wp_in(&job, &format!("{CHECK} {head}")).refused(3, "out_of_scope");
        assert_eq!(field_of_each(&error["violations"], "path"), ["vendor"]);
        forge.wp_in(&job, &format!("{CHECK} {head} --path vendor")).ok();
    }
}

#[test]
fn the_hint_for_a_shallow_clone_is_a_fetch_that_works() {
    let forge = forge_with_pull_request("");
    let single_branch = r#"rm -rf ~/job; git clone -q --depth 1 --branch topic "file://$HOME/repo" ~/job"#;
    for (script, code) in [("", "no_merge_base"), (single_branch, "unknown_revision")] {
        let job = job_checkout(&forge, "refs/heads/topic", "--depth 1");
        forge.sh(script);
        let error = forge.wp_in(&job, CHECK).refused(2, code);
        forge.sh_in(&job, as_str(&error["hint"]).split('`').nth(1).unwrap());
        assert_eq!(strings(&forge.wp_in(&job, CHECK).ok()["changedPaths"]), ["src/a.txt"]);
    }
}

#[test]
fn a_shallow_clone_that_holds_the_merge_base_is_enough() {
    let forge = TestRepo::new();
    forge.sh("for n in 1 2 3; do git commit -q --allow-empty -m $n; done
        git switch -qc topic; echo x >> src/a.txt; git commit -qam x
        git switch -q main; echo y >> lib/o.txt; git commit -qam y");
    let job = job_checkout(&forge, "refs/heads/topic", "--depth 3");
    assert_eq!(forge.sh_in(&job, "git rev-parse --is-shallow-repository"), "true");
    let passed = forge.wp_in(job, "check --path src --base origin/main").ok();
    assert_eq!(strings(&passed["changedPaths"]), ["src/a.txt"]);
}

#[test]
fn an_older_ancestor_is_not_mistaken_for_the_merge_base() {
    // The topic reverts a commit that is on main. In a shallow clone, the only common ancestor in sight
    // is older than that commit, and comparing with it would hide the revert.
    let forge = TestRepo::new();
    forge.sh("git branch side; echo fix >> lib/o.txt; git commit -qam fix
        git switch -qc topic; git revert --no-edit HEAD
        for n in 1 2 3 4 5; do git commit -q --allow-empty -m $n; done
        git switch -q side; echo x >> src/a.txt; git commit -qam x
        git switch -q topic; git merge -q --no-edit side; git switch -q main");
    let check = "check --path src --base origin/main";
    forge.wp_in(job_checkout(&forge, "refs/heads/topic", "--depth 3"), check).refused(2, "no_merge_base");
    forge.wp_in(job_checkout(&forge, "refs/heads/topic", ""), check).refused(3, "out_of_scope");
}

#[test]
fn a_branch_that_only_the_remote_has_is_named() {
    let forge = forge_with_pull_request("");
    let output = forge.wp_in(job_checkout(&forge, MERGE_REF, ""), "check --path src --base topic");
    assert!(as_str(&output.refused(2, "unknown_revision")["hint"]).contains("origin/topic"));
}

#[test]
fn a_pull_request_cannot_widen_a_pinned_scope() {
    let forge = forge_with_pull_request(r#"echo '["**"]' > scope.json; echo x >> README.md"#);
    let digest = forge.sh("work-package check --paths-file scope.json --print-digest");
    assert_eq!(digest, forge.sh("work-package check --path ./src/ --path src --print-digest"));
    assert_eq!(forge.create("g", "--path src").ok()["scopeDigest"], digest);
    assert_eq!(forge.on_goal("g", "check --print-digest --format json").ok()["scopeDigest"], digest);

    let job = job_checkout(&forge, MERGE_REF, "");
    forge.wp_in(&job, CHECK).ok();
    forge.wp_in(&job, &format!("{CHECK} --scope-digest {digest}")).refused(3, "tampered");
    // An unset CI variable expands to an empty digest, which must not switch the comparison off.
    forge.wp_in(&job, &format!("{CHECK} --scope-digest ''")).refused(2, "usage");
    let pinned = format!("check --path src --base origin/main --scope-digest {digest}");
    forge.wp_in(&job, &pinned).refused(3, "out_of_scope");
}

#[test]
fn it_runs_nothing_from_the_repository_and_writes_nothing() {
    let forge = forge_with_pull_request(
        r#"printf '#!/bin/sh\ntouch ~/ran; cat\n' > src/tool; chmod +x src/tool
        echo '* filter=tool diff=tool' > src/.gitattributes; echo text > src/new.txt
        mkdir .agent; echo '{"setup": ["src/tool"], "verify": ["src/tool"]}' > .agent/work-package.json"#,
    );
    let job = job_checkout(&forge, MERGE_REF, "");
    let state = "find . -type f -exec cksum {} + | sort";
    forge.sh_in(
        &job,
        "for key in filter.tool.clean diff.tool.textconv core.fsmonitor; do git config $key src/tool; done
        mkdir -p .git/hooks; for hook in post-index-change reference-transaction; do cp src/tool .git/hooks/$hook; done",
    );
    let before = forge.sh_in(&job, state);
    for head in ["", "--head HEAD"] {
        forge.wp_in(&job, &format!("{CHECK} --path .agent {head}")).ok();
    }
    assert!(!forge.home.join("ran").exists());
    assert_eq!(forge.sh_in(&job, state), before);
    forge.sh_in(&job, "git hash-object src/new.txt; test -e ~/ran");
}

#[test]
fn uncommitted_changes_count_unless_a_head_is_named() {
    let forge = forge_with_pull_request("echo '*.tmp' > src/.gitignore; echo '*.bak' >> .gitignore");
    let job = job_checkout(&forge, "refs/heads/topic", "");
    let check = "check --paths-file mine.json --base origin/main";
    forge.sh_in(
        &job,
        r#"echo '["src", ".gitignore"]' > mine.json; git show HEAD~2:src/a.txt > src/a.txt
        touch src/new.txt src/hidden.tmp old.log"#,
    );
    let passed = forge.wp_in(&job, check).ok();
    assert_eq!(strings(&passed["changedPaths"]), [".gitignore", "src/.gitignore", "src/new.txt"]);
    assert_eq!(strings(&passed["ignoredPaths"]), ["src/hidden.tmp"]);

    forge.sh_in(
        &job,
        "touch lib/hidden.bak; echo x >> README.md; git add README.md; git show HEAD:README.md > README.md",
    );
    let error = forge.wp_in(&job, check).refused(3, "out_of_scope");
    assert_eq!(field_of_each(&error["violations"], "path"), ["README.md", "lib/hidden.bak"]);
    forge.wp_in(&job, &format!("{check} --head HEAD")).ok();
}

#[test]
fn a_committed_violation_is_not_undone_in_the_files_alone() {
    let forge = forge_with_pull_request("echo x >> README.md");
    let job = job_checkout(&forge, MERGE_REF, "");
    forge.sh_in(&job, "git checkout -q origin/main README.md");
    let error = forge.wp_in(&job, CHECK).refused(3, "out_of_scope");
    assert_eq!(field_of_each(&error["violations"], "in"), ["HEAD"]);
}

#[test]
fn a_scope_without_a_base_is_a_usage_error() {
    TestRepo::new().wp("check --path src").refused(2, "usage");
}

#[test]
fn check_changes_nothing() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", "echo x > src/new");
    let state = "find ~ -type f -printf '%p %C@\n' | sort";
    let before = repo.sh(state);
    repo.on_goal("g", "check").ok();
    assert_eq!(repo.sh(state), before);
}
