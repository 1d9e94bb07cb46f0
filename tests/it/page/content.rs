//! The page's HTML, read without a browser.

use std::fs;

use super::{hostile_run, page_html, showcase_run, write_page};
use crate::harness::{FAIL, TestRepo, as_path, fake_token, read};

#[track_caller]
fn assert_contains_all(html: &str, expected: &[&str]) {
    for text in expected {
        assert!(html.contains(text), "the page lacks {text}");
    }
}

/// Returns the markup from the element with this id up to the next occurrence of `end`.
#[track_caller]
fn markup_from<'a>(html: &'a str, id: &str, end: &str) -> &'a str {
    let (_, rest) = html.split_once(&format!("id=\"{id}\"")).unwrap_or_else(|| panic!("no element is {id}"));
    rest.split(end).next().unwrap()
}

#[test]
fn it_shows_the_run_and_all_of_each_goal() {
    let html = page_html(&showcase_run());
    let orders_section = |name: &str| markup_from(&html, &format!("goal.orders.{name}"), "</section>");
    assert_contains_all(&html, &["Wave 1", "Wave 3"]);
    assert_eq!(html.matches("class=\"arrow\"").count(), 4);
    assert_contains_all(orders_section("brief"), &["<strong>many</strong>"]);
    assert_contains_all(orders_section("report"), &["<code>list</code> takes a page"]);
    assert_contains_all(orders_section("scope"), &["+docs/api.md", "The cap belongs in the reference."]);
    assert_contains_all(orders_section("verification"), &["grep -n Page", "1:use crate::"]);
    assert_contains_all(orders_section("timeline"), &["round 2 frozen", "scope amended"]);
    assert_contains_all(
        orders_section("round-1"),
        &["SPEC <b>FAIL", "QUALITY <b>PASS", "The report names no test."],
    );
    assert_contains_all(
        orders_section("round-2"),
        &["SPEC <b>PASS", "QUALITY <b>FAIL", "<span class=\"keyword\">fn</span>"],
    );

    let since = orders_section("round-2.since");
    assert_contains_all(since, &["<ins>", "The size comes from the request", "A size of 0"]);
    assert!(!since.contains("sort_by_key"));
    assert!(orders_section("round-2.patch").contains("sort_by_key"));
}

#[test]
fn a_finding_is_shown_below_its_line_or_says_why_not() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", "seq 41 43 >> src/a.txt");
    repo.review_with_verdict(
        "g",
        &format!("{FAIL}- MINOR ./src/a.txt:2 Far away.\n- MINOR lib/o.txt:1 Elsewhere.\n"),
    );
    repo.on_goal("g", "verdict").ok();
    let html = page_html(&repo);
    let file = markup_from(&html, "goal.g.round-1.patch.0", "</details>");
    let order = ["not in the patch", "Far away.", "data-new=\"41\"", "Wrong.", "data-new=\"42\""];
    assert!(order.map(|text| file.find(text).expect(text)).is_sorted());
    assert_contains_all(&html, &["<code>lib/o.txt:1</code> Elsewhere."]);
}

#[test]
fn hostile_text_stays_text() {
    let html = page_html(&hostile_run());
    let (head, body) = html.split_once("<body>").unwrap();
    assert_contains_all(head, &["default-src 'none'; script-src 'sha256-"]);
    for unescaped in ["<script", "<img", "<style", "\"><b\n", "\u{1b}", "\u{202e}"] {
        assert!(!body.contains(unescaped), "the page holds {unescaped:?}");
        assert!(!head.contains("obeyed"), "the page holds {unescaped:?}");
    }
    assert_eq!(body.matches("<noscript>").count(), body.matches("</noscript>").count());
    assert!(body.split(" href=\"").skip(1).all(|link| link.starts_with('#')));
    for name in ["brief", "report", "scope", "verification", "timeline", "round-1.patch"] {
        assert_contains_all(
            markup_from(body, &format!("goal.g.{name}"), "</section>"),
            &["window.obeyed=1", "\\u{202e}"],
        );
    }
}

#[test]
fn secrets_are_redacted_everywhere_and_lines_keep_their_numbers() {
    let body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7";
    let key = format!("-----BEGIN {0}-----\n{body}a\n{body}b\n-----END {0}-----\nlast\n", "PRIVATE KEY");
    let token = fake_token();
    let repo = TestRepo::with_files(&format!("printf %s '{key}' > src/key.txt"));
    let leak = repo.write("leak.txt", &token);
    let script = format!("rm src/key.txt; echo 'use {token} here' > src/b.txt");
    repo.create_and_edit("g", &format!("--path src --verify 'cat {leak}'"), &script);
    repo.write(repo.main.join(".scratch/work-packages/r/g/report.md"), format!("I used {token}."));
    let frozen = repo.on_goal("g", "review --allow-secret src/b.txt").ok();
    fs::write(as_path(&frozen["verdictPath"]), format!("{FAIL}\n## Notes\nSaw {token}.\n")).unwrap();
    repo.on_goal("g", "verify").ok();
    repo.on_goal("g", "verdict").ok();
    let html = page_html(&repo);
    assert!(!html.contains(&token[4..]));
    assert!(!html.contains(body));
    let shown =
        ["I used [GitHub token]", "Saw [GitHub token]", "<pre>[GitHub token]", "data-old=\"5\">last<"];
    assert_contains_all(&html, &shown);
    assert_eq!(html.matches("A secret is redacted here").count(), 2);
}

#[test]
fn a_damaged_package_is_shown_as_damaged_with_its_sealed_content() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "echo one > src/b.txt");
    repo.on_goal("g", "review").ok();
    repo.sh_in(&worktree, "echo two > src/b.txt");
    repo.on_goal("g", "review").ok();
    repo.create_and_edit("sound", "--path lib", "");
    assert!(!page_html(&repo).contains("This package is damaged"));
    for file in ["rounds/1/patch", "brief.md"] {
        repo.sh(&format!("cd .scratch/work-packages/r/g; rm -f {file}; echo forged > {file}"));
        let html = page_html(&repo);
        assert_eq!(html.matches("This package is damaged").count(), 1);
        assert_contains_all(&html, &[&format!("{file} differs from its seal"), "tampered</span>"]);
        assert!(!html.contains("forged"));
    }
}

#[test]
fn every_kind_of_change_is_shown_or_named() {
    let repo = TestRepo::with_files("printf 'caf\\351\\n' > src/latin.txt");
    let script = r"cd src; mv a.txt moved.txt; chmod +x b.txt; ln -s b.txt link; : > empty; printf '\0\1' > blob
        printf 'caf\350\r\nend' > latin.txt; seq 100000 120000 > large.txt
        seq 1 50000 | tr '\n' + > line.rs; seq 1 90000 > generated.rs";
    repo.create_and_edit("g", "--path src", script);
    repo.on_goal("g", "review").ok();
    let html = page_html(&repo);
    assert_contains_all(
        &html,
        &["src/a.txt → ", "Mode changed from 100644 to 100755", "Symbolic link", "Empty file"],
    );
    assert_contains_all(&html, &["Binary file", "xe9", "xe8", "\\r</span>", "No newline at end of file"]);
    assert_contains_all(&html, &["9 files, 3 folded, 1 without syntax colour", "skipped on very long lines"]);
    assert_contains_all(&html, &[">120000<", "+49999+50000+", ">90000<"]);
}

#[test]
fn a_report_reads_the_same_however_it_was_saved() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", "");
    let utf16: Vec<u8> = "\u{feff}# Größe\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in ["# Größe\n".as_bytes(), "\u{feff}# Größe\r\n".as_bytes(), &utf16] {
        repo.write(repo.main.join(".scratch/work-packages/r/g/report.md"), saved);
        assert_contains_all(&page_html(&repo), &["<h3>Größe</h3>"]);
    }
}

#[test]
fn it_is_written_where_it_is_asked_for_and_never_over_a_runs_files() {
    let repo = TestRepo::new();
    repo.wp("page --run r").refused(2, "unknown_run");
    repo.create_and_edit("g", "--path src", "");
    repo.create_and_edit("other", "--path lib", "");
    let default = write_page(&repo);
    let mine = repo.write("mine.txt", "mine");
    assert_eq!(default, repo.main.join(".scratch/work-packages/r/page.html"));
    assert_eq!(repo.sh("git status --porcelain"), "");

    let written = repo.wp("-C src page --run r --output out/review.html").ok();
    assert_eq!(as_path(&written["pagePath"]), repo.main.join("src/out/review.html"));
    assert_eq!(read(as_path(&written["pagePath"])), read(&default));
    assert!(!read(as_path(&repo.on_goal("g", "page").ok()["pagePath"])).contains("goal.other"));

    repo.sh(&format!("ln -sf {mine} {}", default.display()));
    write_page(&repo);
    assert_eq!(read(mine), "mine");
    for output in ["src", "new/", ".scratch/work-packages/r/g/report.md"] {
        repo.wp(&format!("page --run r --output {output}")).refused(2, "usage");
    }
}
