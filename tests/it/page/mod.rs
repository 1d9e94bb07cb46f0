//! The review page, and `diff` on a terminal.

mod browser;
mod content;
mod terminal;

use std::{fs, path::PathBuf};

use crate::harness::{Sandbox, path, read};

/// Markup, links and controls that would each do something if they were obeyed.
const HOSTILE: &str = "<script>window.obeyed=1</script><img src=x.png onerror=window.obeyed=1></noscript>\
     [link](javascript:obeyed=1) ![image](remote.png) \"'><style>*{color:red}</style>\u{1b}[2J\u{202e}";

/// Writes the page of the run `r`, and gives its path.
#[track_caller]
fn page_file(sandbox: &Sandbox) -> PathBuf {
    path(&sandbox.wp("page --run r").ok()["pagePath"]).to_owned()
}

#[track_caller]
fn page(sandbox: &Sandbox) -> String {
    read(page_file(sandbox))
}

/// A run of five goals in three waves. `orders` has a failed round and a second one.
fn showcase() -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.sh(include_str!("showcase.sh"));
    sandbox
}

/// A run with [`HOSTILE`] in every place that takes a user's text.
fn hostile() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("brief.md", format!("# Title {HOSTILE}\n\n{HOSTILE}\n\nText {HOSTILE}\n\n```\"><b\nx\n```\n"));
    let text = sandbox.write("hostile.txt", HOSTILE);
    let worktree = sandbox.work("g", &format!("--path src --verify 'cat {text} # <img src=x.png>'"), "");
    fs::write(worktree.join("src/b.txt"), HOSTILE).unwrap();
    fs::write(worktree.join("src/\"><img src=x.png onerror=obeyed=1>\n\u{202e}.html"), HOSTILE).unwrap();
    sandbox.write(sandbox.main.join(".scratch/work-packages/r/g/report.md"), HOSTILE);
    let quoted = shlex::try_quote(HOSTILE).unwrap();
    sandbox.on("g", &format!("scope --add '<img src=x.png>' --reason {quoted}")).ok();
    sandbox.on("g", &format!("comment --text {quoted}")).ok();
    let finding = format!("- BLOCKER src/b.txt:1 Says {HOSTILE}");
    sandbox.freeze("g", &format!("Reviewer: second\nSPEC: PASS\nQUALITY: FAIL\n\n## Findings\n{finding}\n"));
    sandbox.on("g", "verify").ok();
    sandbox.on("g", "verdict").ok();
    sandbox
}
