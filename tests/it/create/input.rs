//! `create` refuses bad input, says why, and leaves nothing behind. It accepts any common text encoding.

use crate::harness::{TestRepo, as_path, as_str, read};

/// Lists everything that a failed `create` could leave behind: packages, refs, worktrees and their root.
fn leftovers(repo: &TestRepo) -> String {
    repo.sh("git for-each-ref; git worktree list; ls -d ~/*.worktrees .scratch/work-packages/* 2>/dev/null || true")
}

#[test]
fn bad_input_to_create() {
    let repo = TestRepo::new();
    repo.write("broken.json", "[\n\"src\",\n]");
    repo.write("object.json", "{\"paths\": []}");
    repo.write("empty.json", "[]");
    repo.write("latin.md", b"# caf\xe9");
    repo.write("blank.md", " \n");
    let before = leftovers(&repo);
    for (flags, code, cause) in [
        ("--brief ~/none.md --path src", "bad_input", "none.md"),
        ("--brief ~/latin.md --path src", "bad_input", "line 1"),
        ("--brief ~/blank.md --path src", "bad_input", "empty"),
        ("--brief src --path src", "bad_input", "directory"),
        ("--brief /dev/zero --path src", "too_large", "brief"),
        ("--path src", "usage", "--brief"),
        ("--brief ~/brief.md", "bad_scope", "empty"),
        ("--brief ~/brief.md --paths-file ~/broken.json", "bad_input", "line 3"),
        ("--brief ~/brief.md --paths-file ~/object.json", "bad_input", "object.json"),
        ("--brief ~/brief.md --paths-file ~/empty.json", "bad_scope", "empty"),
        ("--brief ~/brief.md --path ../x", "bad_scope", "../x"),
        ("--brief ~/brief.md --path 'src\\a'", "bad_scope", "backslash"),
        ("--brief ~/brief.md --path src --base nope", "unknown_revision", "nope"),
        ("--brief ~/brief.md --path src --base 'HEAD^{tree}'", "unknown_revision", "tree"),
        ("--brief ~/brief.md --path src --after nope", "unknown_goal", "nope"),
        ("--brief ~/brief.md --path src --onto a..b", "usage", "a..b"),
        ("--brief ~/brief.md --path src --report-only", "bad_input", "report-only"),
    ] {
        let error = repo.on_goal("g", &format!("create {flags}")).refused(2, code);
        assert!(as_str(&error["message"]).contains(cause), "{flags}: {error}");
        assert_eq!(leftovers(&repo), before, "{flags}");
    }
    repo.create("../up", "--path src").refused(2, "usage");
}

#[test]
fn no_repository_and_no_commit() {
    let repo = TestRepo::empty();
    repo.create("g", "--path src").refused(2, "no_repository");
    repo.sh("git init -q");
    repo.create("g", "--path src").refused(2, "no_commit");
    assert_eq!(repo.sh("ls -A"), ".git");
}

/// `root` is the worktree root, relative to the home directory, or empty for the default.
fn a_worktree_that_cannot_be_made_leaves_nothing(obstacle: &str, root: &str) {
    let mut repo = TestRepo::new();
    repo.sh(obstacle);
    let root = if root.is_empty() { String::new() } else { repo.home.join(root).display().to_string() };
    repo.set_env("WORK_PACKAGE_WORKTREE_ROOT", root);
    let before = (leftovers(&repo), repo.sh("find ~ -name f"));
    repo.create("g", "--path src").refused(2, "bad_worktree");
    assert_eq!((leftovers(&repo), repo.sh("find ~ -name f")), before, "{obstacle}");
}

test_cases! {
    a_worktree_that_cannot_be_made_leaves_nothing;
    root_is_below_a_file: ("echo x > ~/file", "file/below"),
    parent_branch_exists: ("git branch wp", ""),
    own_branch_exists: ("git branch wp/r/g", ""),
    directory_is_not_empty: ("mkdir -p ~/root/r/g; echo mine > ~/root/r/g/f", "root"),
}

#[test]
fn a_checkout_that_fails_leaves_nothing() {
    let repo = TestRepo::with_files("echo '*.md filter=f' > .gitattributes");
    repo.sh("git config filter.f.smudge false; git config filter.f.required true");
    let before = leftovers(&repo);
    repo.create("g", "--path src").refused(1, "git");
    assert_eq!(leftovers(&repo), before);
}

#[test]
fn files_saved_on_windows_give_the_same_package() {
    let repo = TestRepo::new();
    let brief = "# Tïtle\n\nText.\n";
    let scope = "[\n  \"src\"\n]\n";
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
    };
    type Encoder<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let encoders: [Encoder; 4] = [
        &|text| text.into(),
        &|text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        &|text| utf16(&text.replace('\n', "\r\n"), u16::to_le_bytes),
        &|text| utf16(text, u16::to_be_bytes),
    ];
    for encode in encoders {
        repo.write("brief.md", encode(brief));
        repo.write("scope.json", encode(scope));
        // Repeating `create` with different input is refused, so success shows that both read the same.
        assert_eq!(read(as_path(&repo.create("g", "--paths-file ~/scope.json").ok()["briefPath"])), brief);
    }
}

#[test]
fn ids_that_differ_only_in_case_are_refused() {
    let repo = TestRepo::new();
    repo.create("g", "--path src").ok();
    repo.create("G", "--path lib").refused(2, "usage");
    repo.wp("create --run R --goal h --brief ~/brief.md --path lib").refused(2, "usage");
}

#[test]
fn a_run_directory_of_the_node_script_is_left_alone() {
    let repo = TestRepo::new();
    for version in ["v1", "v2"] {
        let ledger = format!(r#"{{"schema":"work_package_ledger_{version}","goals":{{}}}}"#);
        let file = repo.write("repo/.scratch/work-packages/r/ledger.json", &ledger);
        assert!(
            as_str(&repo.create("g", "--path src").refused(2, "foreign_run")["hint"])
                .contains("another run id")
        );
        repo.on_goal("g", "review").refused(2, "foreign_run");
        assert_eq!(read(file), ledger);
        assert_eq!(repo.sh("find .scratch -type f | wc -l"), "1".to_owned());
    }
}

#[test]
fn a_misspelled_scope_entry_gets_a_warning() {
    let repo = TestRepo::new();
    for (number, (entry, meant)) in [
        ("scr", "src"),
        ("readme.md", "README.md"),
        ("doc/*.md", "docs"),
        ("lib,docs", "lib"),
        ("src/c.txt", ""),
        ("tests/new.rs", ""),
    ]
    .iter()
    .enumerate()
    {
        let output = repo.create(&format!("g{number}"), &format!("--no-start --path '{entry}'"));
        output.ok();
        assert_eq!(output.stderr.split('`').nth(3).unwrap_or_default(), *meant, "{entry}: {}", output.stderr);
    }
}

#[test]
fn a_broken_configuration_names_its_key() {
    let repo = TestRepo::new();
    repo.configure(serde_json::json!({"policy": {"maxRound": 1}}));
    assert!(as_str(&repo.create("g", "--path src").refused(2, "bad_config")["message"]).contains("maxRound"));
}

#[test]
fn create_reads_a_pointer_too() {
    let repo = TestRepo::new();
    repo.create("a", "--path a").ok();
    repo.write("b.md", "\u{feff}# B\r\n\r\nblocked BY: a.md  \r\n");
    assert_eq!(repo.on_goal("b", "create --brief ~/b.md --path b").ok()["status"], "ready");
    assert_eq!(repo.goal_status("b")["after"][0], "a");
}
