//! Each example plan goes from import to a landed run, led by nothing but the commands that `status` prints.

use std::{cell::Cell, fs};

use serde_json::{Value, json};

use crate::harness::{TestRepo, as_path, as_str, field_of_each, project_file, read};

/// A scheduler with no memory, and the workers and reviewers that it calls on.
struct Team {
    repo: TestRepo,
    /// Makes each edit, invocation and reviewer a new one.
    turns: Cell<usize>,
    /// Whether the policy lists its reviewers, so that none can be new.
    listed: bool,
}

impl Team {
    fn turn(&self) -> usize {
        self.turns.replace(self.turns.get() + 1)
    }

    fn run(&self, line: &str) -> Value {
        self.repo.wp(&format!("{line} --run r --actor scheduler")).ok()
    }

    fn edit(&self, goal: &Value) {
        let file = match as_str(&goal["goalId"]) {
            "api" => "shop/api/routes.txt",
            "search" => "shop/search/index.txt",
            "manual" => "shop/manual/routes.txt",
            "cart" => "shop/ui/cart/screen.txt",
            "orders" => "shop/ui/orders/screen.txt",
            _ => "shop/ui/states.txt",
        };
        let script = format!("mkdir -p $(dirname {file}); echo {} >> {file}", self.turn());
        self.repo.sh_in(as_path(&goal["worktreePath"]), &script);
        fs::write(as_path(&goal["packageDir"]).join("report.md"), format!("I changed {file}.\n")).unwrap();
    }

    fn judge(&self, goal: &Value, pass: bool) {
        let reviewer = if self.listed { "checker".into() } else { format!("checker-{}", self.turn()) };
        let quality = if pass { "PASS" } else { "FAIL\n\n## Findings\n- BLOCKER It is wrong." };
        let verdict = format!("Reviewer: {reviewer}\nSPEC: PASS\nQUALITY: {quality}\n");
        fs::write(as_path(&goal["verdictPath"]), verdict).unwrap();
    }

    /// Runs the goal's next command with its capitals filled in, and gives its verb.
    fn step(&self, id: &str, pass: bool) -> Option<String> {
        let goal = self.repo.goal_status(id);
        let command = goal["next"].as_str()?.strip_prefix("work-package ").unwrap();
        let verb = command.split(' ').next().unwrap();
        match verb {
            "review" => self.edit(&goal),
            "verdict" => self.judge(&goal, pass),
            _ => {}
        }
        let invocation = format!("host:{}", self.turn());
        let values = [
            ("--worker NAME", "--worker builder"),
            (" NAME", " scheduler"),
            ("SOURCE:ID", &invocation),
            ("--confidence N", "--confidence 9"),
            (" TEXT", " 'as agreed'"),
            (" FILE", " ~/brief.md"),
            ("=PATH", "=README.md"),
            (" REF", " release-1"),
            ("REVISION --readiness READINESS", "1.0.0 --readiness READY_FOR_SLICE"),
            (" BASELINE", " VALIDATED"),
        ];
        self.repo
            .wp(&values.iter().fold(command.to_owned(), |line, (blank, value)| line.replace(blank, value)))
            .ok();
        Some(verb.to_owned())
    }

    #[track_caller]
    fn follow(&self, id: &str, pass: bool, verbs: &str) {
        for verb in verbs.split(' ') {
            assert_eq!(self.step(id, pass).as_deref(), Some(verb), "{}", self.repo.goal_status(id));
        }
    }
}

fn journey(file: &str, flags: &str, budget: usize) {
    let team = Team { repo: TestRepo::new(), turns: Cell::new(0), listed: file.starts_with("audited") };
    let repo = &team.repo;
    let planned =
        team.run(&format!("plan --file '{}' {flags}", project_file("fixtures/plans").join(file).display()));
    assert_eq!(planned["waves"][0], json!(["api", "search"]));
    assert_eq!(planned["waves"][3], json!(["polish"]));
    assert_eq!(team.run("next")["ready"], json!(["api", "search"]));

    // A quarantine, which holds up only what depends on it.
    team.follow("search", true, "start");
    team.run("record --goal search --status failed --reason 'the brief is too vague'");

    // A fix round.
    team.follow("api", false, "start review verdict");
    assert_eq!(field_of_each(&repo.goal_status("api")["openFindings"], "id"), ["F1"]);
    team.follow("api", true, "review verdict record");
    assert_eq!(repo.goal_status("api")["openFindings"], json!([]));

    // An exhausted budget.
    team.follow("manual", true, "start");
    (0..budget).for_each(|_| team.follow("manual", false, "review verdict"));
    assert_eq!(repo.goal_status("manual")["status"], "blocked");
    team.follow("manual", true, "decide review verdict record");

    // A contract that changes while its first slice is under review.
    team.follow("cart", true, "contract start review verdict");
    team.run("contract --name FSD-SHOP --revision 1.1.0 --readiness READY_FOR_SLICE --baseline VALIDATED");
    assert_eq!(field_of_each(&repo.goal_status("cart")["reasons"], "code"), ["stale_contract"]);
    team.follow("cart", true, "contract record");
    team.follow("orders", true, "contract start review verdict record");

    assert_eq!(team.step("polish", true), None);
    repo.wp("status --run r --require-complete").refused(4, "incomplete");
    team.follow("search", true, "record start review verdict record");
    team.follow("polish", true, "start review verdict record");
    for id in ["api", "search", "manual", "cart", "orders", "polish"] {
        team.follow(id, true, "land clean");
    }

    // The goals landed one by one, so nothing has tested them together yet.
    repo.wp("land --run r --actor scheduler").ok();
    let status = repo.wp("status --run r --require-complete").ok();
    let is_done = |goal: &Value| goal["landedCommit"].is_string() && goal["next"].is_null();
    assert!(status["goals"].as_array().unwrap().iter().all(is_done), "{status}");
    assert_eq!(
        repo.sh("git ls-files shop | wc -l; git status --porcelain; git rev-list --count HEAD"),
        "6\n7"
    );
    assert_eq!(read(repo.main.join("shop/manual/routes.txt")).lines().count(), budget + 1);
    assert_eq!(team.run("log --check")["checked"], true);
}

#[test]
fn the_default_preset() {
    journey("default.yaml", "", 3);
}

#[test]
fn the_clean_round_preset() {
    journey("clean-round.yaml", "", 2);
}

#[test]
fn the_audited_preset() {
    journey("audited.json", "", 3);
}

#[test]
fn a_directory_of_pointers() {
    let scopes = project_file("fixtures/plans/pointer-scopes.json");
    journey("pointers", &format!("--paths-file '{}'", scopes.display()), 3);
}
