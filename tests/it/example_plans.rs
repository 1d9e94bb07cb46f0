//! Each plan in fixtures/plans goes from import to a landed run, using only the commands that `status`
//! suggests.

use std::{cell::Cell, fs};

use serde_json::{Value, json};

use crate::harness::{TestRepo, as_path, as_str, field_of_each, project_file, read};

/// What the reviewer says, if a step needs a verdict.
#[derive(Clone, Copy)]
enum Review {
    Pass,
    Fail,
}

/// Plays the scheduler, the workers and the reviewers. The scheduler remembers nothing between steps.
struct Team {
    repo: TestRepo,
    /// A counter that makes each edit, invocation and reviewer name unique.
    counter: Cell<usize>,
    /// Whether the policy lists the allowed reviewers, in which case every round must use the listed name.
    has_fixed_reviewer: bool,
}

impl Team {
    fn next_number(&self) -> usize {
        self.counter.replace(self.counter.get() + 1)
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
        let script = format!("mkdir -p $(dirname {file}); echo {} >> {file}", self.next_number());
        self.repo.sh_in(as_path(&goal["worktreePath"]), &script);
        fs::write(as_path(&goal["packageDir"]).join("report.md"), format!("I changed {file}.\n")).unwrap();
    }

    fn judge(&self, goal: &Value, grade: Review) {
        let reviewer = if self.has_fixed_reviewer {
            "checker".into()
        } else {
            format!("checker-{}", self.next_number())
        };
        let quality = match grade {
            Review::Pass => "PASS",
            Review::Fail => "FAIL\n\n## Findings\n- BLOCKER It is wrong.",
        };
        let verdict = format!("Reviewer: {reviewer}\nSPEC: PASS\nQUALITY: {quality}\n");
        fs::write(as_path(&goal["verdictPath"]), verdict).unwrap();
    }

    /// Runs the command that `status` suggests, with placeholders such as `TEXT` filled in. Returns the
    /// command's name, or `None` if `status` suggests nothing.
    fn step(&self, id: &str, grade: Review) -> Option<String> {
        let goal = self.repo.goal_status(id);
        let command = goal["next"].as_str()?.strip_prefix("work-package ").unwrap();
        let verb = command.split(' ').next().unwrap();
        match verb {
            "review" => self.edit(&goal),
            "verdict" => self.judge(&goal, grade),
            _ => {}
        }
        let invocation = format!("host:{}", self.next_number());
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

    /// Takes one step for each word of `verbs`, and asserts that `status` suggested that command.
    #[track_caller]
    fn follow(&self, id: &str, grade: Review, verbs: &str) {
        for verb in verbs.split(' ') {
            assert_eq!(self.step(id, grade).as_deref(), Some(verb), "{}", self.repo.goal_status(id));
        }
    }
}

/// Imports a plan and takes it through each kind of setback until it has landed. `budget` is its
/// `maxRounds`.
fn run_to_the_end(file: &str, flags: &str, budget: usize) {
    let team = Team {
        repo: TestRepo::new(),
        counter: Cell::new(0),
        has_fixed_reviewer: file.starts_with("audited"),
    };
    let repo = &team.repo;
    let planned =
        team.run(&format!("plan --file '{}' {flags}", project_file("fixtures/plans").join(file).display()));
    assert_eq!(planned["waves"][0], json!(["api", "search"]));
    assert_eq!(planned["waves"][3], json!(["polish"]));
    assert_eq!(team.run("next")["ready"], json!(["api", "search"]));

    // `search` fails, which holds up only the goal that depends on it.
    team.follow("search", Review::Pass, "start");
    team.run("record --goal search --status failed --reason 'the brief is too vague'");

    // `api` fails its first round and passes its second.
    team.follow("api", Review::Fail, "start review verdict");
    assert_eq!(field_of_each(&repo.goal_status("api")["openFindings"], "id"), ["F1"]);
    team.follow("api", Review::Pass, "review verdict record");
    assert_eq!(repo.goal_status("api")["openFindings"], json!([]));

    // `manual` uses up its rounds, and is granted another.
    team.follow("manual", Review::Pass, "start");
    for _ in 0..budget {
        team.follow("manual", Review::Fail, "review verdict");
    }
    assert_eq!(repo.goal_status("manual")["status"], "blocked");
    team.follow("manual", Review::Pass, "decide review verdict record");

    // The contract changes while its first slice, `cart`, is under review.
    team.follow("cart", Review::Pass, "contract start review verdict");
    team.run("contract --name FSD-SHOP --revision 1.1.0 --readiness READY_FOR_SLICE --baseline VALIDATED");
    assert_eq!(field_of_each(&repo.goal_status("cart")["reasons"], "code"), ["stale_contract"]);
    team.follow("cart", Review::Pass, "contract record");
    team.follow("orders", Review::Pass, "contract start review verdict record");

    assert_eq!(team.step("polish", Review::Pass), None);
    repo.wp("status --run r --require-complete").refused(4, "incomplete");
    team.follow("search", Review::Pass, "record start review verdict record");
    team.follow("polish", Review::Pass, "start review verdict record");
    for id in ["api", "search", "manual", "cart", "orders", "polish"] {
        team.follow(id, Review::Pass, "land clean");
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
    run_to_the_end("default.yaml", "", 3);
}

#[test]
fn the_clean_round_preset() {
    run_to_the_end("clean-round.yaml", "", 2);
}

#[test]
fn the_audited_preset() {
    run_to_the_end("audited.json", "", 3);
}

#[test]
fn a_directory_of_pointers() {
    let scopes = project_file("fixtures/plans/pointer-scopes.json");
    run_to_the_end("pointers", &format!("--paths-file '{}'", scopes.display()), 3);
}
