use super::*;

#[test]
fn each_kind_of_entry_matches_what_it_should() {
    for (entries, inside, outside) in [
        (&["./src/"][..], "src/a/b", "src2/a"),
        (&["src/*.txt"], "src/.a.txt", "src/deep/c.txt"),
        (&["src/*"], "src/a", "src/deep/c"),
        (&["**/*.md"], "a.md", "a.md.bak"),
        (&["app/[id]/*.tsx"], "app/[id]/p.tsx", "app/i/p.tsx"),
        (&["{src,lib/{a,b}}"], "lib/b/x", "lib/c/x"),
        (&["t/{{name}}/*"], "t/{{name}}/x", "t/name/x"),
        (&["pkg/*/src"], "pkg/a/src/x/y", "pkg/a/b/src/x"),
        (&["a?c"], "a?c/below", "a/c"),
        (&["!src/b", "src"], "src/bb", "src/b/c"),
        (&["./!odd"], "!odd", "odd"),
        (&["odd /"], "odd /x", "odd/x"),
        (&["."], ".scratch/notes", ".scratch/work-packages/r/ledger.json"),
    ] {
        let scope = Scope::new(entries).unwrap();
        assert!(scope.contains(&RepoPath::new(inside)), "{entries:?} holds {inside}");
        assert!(!scope.contains(&RepoPath::new(outside)), "{entries:?} lacks {outside}");
    }
}

#[test]
fn refusals_name_the_entry() {
    for entry in ["/etc", "C:/x", "a/../b", "a/.GIT/x", "a\\b", "./.scratch/work-packages/r", "{a,..}/b"] {
        let error = Scope::new(&["ok", entry]).unwrap_err();
        assert!(error.message().contains(entry), "{error}");
    }
    assert!(Scope::new(&["!src"]).is_err());
}

#[test]
fn the_digest_ignores_order_and_spelling() {
    let scope = Scope::new(&["src/", "./README.md", "src"]).unwrap();
    assert_eq!(scope.digest(), Digest::of(r#"["README.md","src"]"#));
}

#[test]
fn a_brace_bomb_is_refused() {
    assert_eq!(Scope::new(&["{a,b}".repeat(30)]).unwrap_err().code(), Code::TooLarge);
}
