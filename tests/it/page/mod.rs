//! `page`: the review page.

mod browser;
mod content;

use std::{fs, path::PathBuf};

use crate::harness::{TestRepo, as_path, read};

/// Markup, links and control characters that would each have an effect if the page did not escape them.
const HOSTILE: &str = "<script>window.obeyed=1</script><img src=x.png onerror=window.obeyed=1></noscript>\
     [link](javascript:obeyed=1) ![image](remote.png) \"'><style>*{color:red}</style>\u{1b}[2J\u{202e}";

/// Writes the page of the run `r`, and returns its path.
#[track_caller]
fn write_page(repo: &TestRepo) -> PathBuf {
    as_path(&repo.wp("page --run r").ok()["pagePath"]).to_owned()
}

#[track_caller]
fn page_html(repo: &TestRepo) -> String {
    read(write_page(repo))
}

/// Makes a run of five goals in three waves. The goal `orders` has a failed round and then a second round.
fn showcase_run() -> TestRepo {
    let repo = TestRepo::empty();
    repo.sh(include_str!("showcase.sh"));
    repo
}

/// Makes a run with [`HOSTILE`] in every place that accepts a user's text.
fn hostile_run() -> TestRepo {
    let repo = TestRepo::new();
    repo.write("brief.md", format!("# Title {HOSTILE}\n\n{HOSTILE}\n\nText {HOSTILE}\n\n```\"><b\nx\n```\n"));
    let text = repo.write("hostile.txt", HOSTILE);
    let worktree =
        repo.create_and_edit("g", &format!("--path src --verify 'cat {text} # <img src=x.png>'"), "");
    fs::write(worktree.join("src/b.txt"), HOSTILE).unwrap();
    fs::write(worktree.join("src/\"><img src=x.png onerror=obeyed=1>\n\u{202e}.html"), HOSTILE).unwrap();
    repo.write(repo.main.join(".scratch/work-packages/r/g/report.md"), HOSTILE);
    let quoted = shlex::try_quote(HOSTILE).unwrap();
    repo.on_goal("g", &format!("scope --add '<img src=x.png>' --reason {quoted}")).ok();
    repo.on_goal("g", &format!("comment --text {quoted}")).ok();
    let finding = format!("- BLOCKER src/b.txt:1 Says {HOSTILE}");
    repo.review_with_verdict(
        "g",
        &format!("Reviewer: second\nSPEC: PASS\nQUALITY: FAIL\n\n## Findings\n{finding}\n"),
    );
    repo.on_goal("g", "verify").ok();
    repo.on_goal("g", "verdict").ok();
    repo
}
