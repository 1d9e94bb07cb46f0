//! A run without git or a disk. Each move asks the real gates, and records the events that its verb would.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;

use crate::model::{
    event::{Base, Event, Halt, RebasePlan, Spec},
    files,
    gates::{self, Caller, OtherGoals, Refusal, ScopeHolder, Step},
    goal::{Goal, Status},
    ids::{Confidence, Digest, GoalId, ObjectId},
    journal::Entry,
    ledger::{Ledger, Summary},
    next_action::{NextAction, Observed, next_action},
    policy::Budget,
    round::{Frozen, Receipt},
    run::RunState,
    scope::Scope,
    ui::Proof,
};

#[derive(Debug, Clone, Copy)]
pub enum Move {
    Start,
    /// `drive` runs the worker, who changes the work.
    Work,
    /// Someone changes the workspace without any command.
    Edit,
    Review {
        confidence: f64,
    },
    Verify {
        passes: bool,
    },
    Verdict {
        passes: bool,
        confidence: f64,
    },
    RecordVerified,
    Return,
    Resume,
    Block,
    Fail,
    /// The goal fails because its worker keeps crashing.
    Crash,
    AskForScope,
    Requeue {
        new_brief: bool,
    },
    GrantRound,
    WaiveFindings,
    Accept,
    Rebase,
    Land,
    Cancel,
    Clean,
}

#[derive(Clone)]
pub struct World {
    pub goals: Vec<Goal>,
    /// The trees that have landed, in order.
    pub target: Vec<(GoalId, ObjectId)>,
    /// The tree that each goal's workspace holds.
    work: Vec<ObjectId>,
    entries: Vec<(usize, Entry<Event>)>,
    moves: Vec<(usize, Move)>,
    /// Makes every new object id and brief differ from the others.
    counter: u32,
}

impl World {
    /// Four goals on three paths, with random dependencies and a random policy.
    pub fn random(rng: &mut Rng) -> Self {
        let mut world =
            Self { goals: vec![], target: vec![], work: vec![], entries: vec![], moves: vec![], counter: 0 };
        let mut spec = Spec { verify: vec!["test".into()], target: "main".parse().ok(), ..Spec::default() };
        spec.policy.max_rounds = rng
            .choice([0, 1, 3].map(Budget::Rounds).into_iter().chain([Budget::Unlimited]).collect::<Vec<_>>())
            .unwrap();
        spec.policy.max_parallel = std::num::NonZeroUsize::new(rng.usize(..3));
        spec.policy.min_confidence = if rng.bool() { confidence(8.0) } else { None };
        for index in 0..4 {
            spec.paths = Scope::new(&[format!("dir{}", rng.u8(..3))]).unwrap();
            spec.after =
                world.goals.iter().filter(|_| rng.u8(..4) == 0).map(|goal| goal.id.clone()).collect();
            world.goals.push(Goal::new("r".parse().unwrap(), format!("g{index}").parse().unwrap()));
            let tree = world.new_object();
            world.work.push(tree);
            world.record_with_new_brief(index, Event::Created { spec: Box::new(spec.clone()) });
        }
        world
    }

    pub fn story(&self) -> String {
        let specs = self.goals.iter().map(|goal| (goal.spec.paths.entries(), &goal.spec.after));
        format!(
            "{:?} under {:?} after {:?}",
            specs.collect::<Vec<_>>(),
            self.goals[0].spec.policy,
            self.moves
        )
    }

    pub fn journal_of(&self, goal: usize) -> String {
        self.entries.iter().filter(|(owner, _)| *owner == goal).map(|(_, entry)| entry.to_line()).collect()
    }

    pub fn next_action(&self, index: usize) -> NextAction {
        let observed = Observed {
            has_workspace: self.goals[index].workspace.is_some(),
            claim_is_stale: false,
            edited_since_round: self.is_edited(index),
            conflicts_with_target: false,
            project_has_changed: self.project_has_changed(index),
            starts_over_on_old_base: self.goals[index].attempts.starts_over && !self.target.is_empty(),
            has_commands: true,
            checkout: None,
        };
        next_action(&self.goals[index], &self.others(), &observed)
    }

    /// Makes the move, unless it is refused. A move that is impossible for lack of a workspace is refused as `WrongStatus`.
    pub fn try_move(&mut self, index: usize, step: Move) -> Result<(), Vec<Refusal>> {
        let goal = &self.goals[index];
        let needs_workspace = matches!(
            step,
            Move::Work | Move::Edit | Move::Review { .. } | Move::RecordVerified | Move::Rebase | Move::Clean
        );
        if needs_workspace && goal.workspace.is_none() {
            return Err(vec![Refusal::WrongStatus]);
        }
        let caller = Caller::Command { actor: None, in_worktree: false };
        let refusals = gates::refusals(&self.step_of(index, step), goal, &self.others(), &caller);
        if !refusals.is_empty() {
            return Err(refusals);
        }
        self.moves.push((index, step));
        self.apply(index, step);
        Ok(())
    }

    fn step_of(&self, index: usize, step: Move) -> Step {
        let goal = &self.goals[index];
        let edited_since_round = self.is_edited(index);
        match step {
            Move::Start
                if goal.base.is_some()
                    && goal.workspace.is_none()
                    && !matches!(goal.status, Status::Ready | Status::Cancelled) =>
            {
                Step::StartAgain { worker: None }
            }
            Move::Start => Step::Start { worker: None, checkout: None },
            Move::Work | Move::Edit | Move::Clean => Step::Note,
            Move::Review { .. } => Step::Review { invocation: None, report_is_blank: false, checkout: None },
            Move::Verify { .. } => Step::Verify { edited_since_round, has_commands: true },
            Move::Verdict { passes, .. } => {
                Step::Verdict { reviewer: None, invocation: None, passing: passes }
            }
            Move::RecordVerified => {
                Step::RecordVerified { edited_since_round, has_commands: true, proof: Proof::default() }
            }
            Move::Return | Move::Resume => Step::RecordInProgress,
            Move::Block | Move::Fail | Move::Crash | Move::AskForScope => Step::RecordBlockedOrFailed,
            Move::Requeue { new_brief } => Step::RecordReady {
                new_brief: new_brief.then(|| Digest::of("new")),
                project_has_changed: self.project_has_changed(index),
            },
            Move::GrantRound | Move::WaiveFindings | Move::Accept => Step::Decide,
            Move::Rebase => Step::Rebase,
            Move::Land => Step::Land { checkout: None },
            Move::Cancel => Step::RecordCancelled,
        }
    }

    fn apply(&mut self, index: usize, step: Move) {
        let goal = self.goals[index].clone();
        let decision =
            |rounds, waived, accepted| Event::Decided { rounds, waived, accepted, reason: "why".into() };
        let event = match step {
            Move::Start => return self.start(index),
            Move::Edit => return self.work[index] = self.new_object(),
            Move::Work => {
                self.work[index] = self.new_object();
                let invocation = format!("drive:{}", self.counter);
                let receipt = json!({"role": "worker", "invocation": invocation, "program": "sh", "exit": 0, "millis": 1, "confined": true});
                Event::Executed(serde_json::from_value(receipt).unwrap())
            }
            Move::Review { confidence } => return self.review(index, confidence),
            // Once a tree has landed, testing it again changes nothing that the promises are about.
            Move::Verify { .. } if goal.landed.is_some() => return,
            Move::Verify { passes } => test_result(&goal, passes),
            Move::Verdict { passes, confidence } => verdict(passes, confidence),
            Move::RecordVerified => {
                if goal.rounds.last().unwrap().last_test().is_none() {
                    self.record(index, test_result(&goal, true));
                }
                Event::Verified { proof: Proof::default() }
            }
            Move::Return => Event::Returned { reason: "why".into() },
            Move::Resume => Event::Resumed { reason: None },
            Move::Block => Event::Blocked { halt: Halt::default() },
            Move::Fail => {
                Event::Failed { halt: Halt { project_state: Some(self.project_state()), ..Halt::default() } }
            }
            Move::Crash => Event::Failed { halt: Halt { worker_crashed: true, ..Halt::default() } },
            Move::AskForScope => {
                Event::Blocked { halt: Halt { needs_scope: vec!["more".into()], ..Halt::default() } }
            }
            Move::Requeue { new_brief } => {
                if new_brief {
                    self.record_with_new_brief(
                        index,
                        Event::Respecified { spec: Box::new(goal.spec), reason: "why".into() },
                    );
                }
                Event::Requeued { reason: None }
            }
            Move::GrantRound => decision(Some(1), vec![], false),
            Move::WaiveFindings => {
                decision(None, goal.open_findings().map(|finding| finding.id.clone()).collect(), false)
            }
            Move::Accept => decision(None, vec![], true),
            Move::Rebase => return self.rebase(index),
            Move::Land if goal.landed.is_some() => return,
            Move::Land => {
                self.target.push((goal.id.clone(), goal.rounds.last().unwrap().frozen.tree));
                Event::Landed { commit: self.new_object(), target: "main".parse().unwrap(), tests: None }
            }
            Move::Cancel => Event::Cancelled { reason: None },
            Move::Clean => Event::Released { saved_ref: None },
        };
        self.record(index, event);
    }

    fn start(&mut self, index: usize) {
        let goal = self.goals[index].clone();
        let overlapping = self
            .goals
            .iter()
            .filter(|other| other.spec.paths == goal.spec.paths)
            .map(|other| other.id.clone());
        let below = overlapping.chain(goal.spec.after.clone()).collect();
        let base = goal.base.clone().unwrap_or_else(|| self.stack(index, below));
        self.record(index, Event::Started { worker: None, base });
        let settings = json!({
            "fileMode": true, "symlinks": true, "ignoreCase": false, "autocrlf": "", "eol": "",
            "attributes": Digest::of(""), "mayFilter": false, "excludes": "", "ignoreFiles": {},
        });
        let workspace = json!({"path": "", "name": "", "settings": settings, "forgiven": {}});
        self.goals[index].set_workspace(Some(serde_json::from_value(workspace).unwrap()));
    }

    fn review(&mut self, index: usize, stated: f64) {
        let goal = &self.goals[index];
        let receipt = Receipt { invocation: None, confidence: confidence(stated) };
        if goal.current_round().is_some() && !self.is_edited(index) {
            if goal.status != Status::Verified {
                self.record(index, Event::Refrozen { receipt });
            }
            return;
        }
        let frozen = Frozen {
            tree: self.work[index],
            commit: self.work[index],
            base_commit: goal.base.as_ref().unwrap().commit,
            head: None,
            superseded: vec![],
            patch_digest: Digest::of(""),
            bytes: 0,
            subject: goal.subject(None),
            ignored_paths: vec![],
        };
        self.record(index, Event::Frozen { round: goal.rounds.len() + 1, frozen: Box::new(frozen), receipt });
    }

    fn rebase(&mut self, index: usize) {
        let below = self.goals[index].prerequisites().into_iter().cloned().collect();
        let base = self.stack(index, below);
        self.work[index] = self.new_object();
        let rebase =
            RebasePlan { base, from: self.work[index], to: self.work[index], conflicts: BTreeMap::new() };
        self.record(index, Event::RebaseBegan { rebase });
        self.record(index, Event::Rebased);
    }

    /// A base with the verified, unlanded work of the goals `below`, and of the goals below those.
    fn stack(&mut self, index: usize, mut below: Vec<GoalId>) -> Base {
        let mut stacked_on = BTreeMap::new();
        while let Some(id) = below.pop() {
            let goal = self.goals.iter().find(|goal| goal.id == id).unwrap();
            let is_unlanded_work =
                goal.status == Status::Verified && goal.landed.is_none() && id != self.goals[index].id;
            if is_unlanded_work && stacked_on.insert(id, goal.rounds.last().unwrap().frozen.tree).is_none() {
                below.extend(goal.prerequisites().into_iter().cloned());
            }
        }
        Base { commit: self.new_object(), fork_point: self.new_object(), stacked_on }
    }

    fn project_state(&self) -> Digest {
        Digest::of_json(&self.target)
    }

    fn project_has_changed(&self, index: usize) -> bool {
        let failure = self.goals[index].failure.as_ref();
        failure.is_some_and(|failure| failure.project_state != Some(self.project_state()))
    }

    fn is_edited(&self, index: usize) -> bool {
        self.goals[index].current_round().is_some_and(|round| round.frozen.tree != self.work[index])
    }

    fn others(&self) -> OtherGoals {
        let run = self.goals[0].run.clone();
        let ledger =
            Ledger { goals: self.goals.iter().map(|goal| (goal.id.clone(), Summary::of(goal))).collect() };
        let holders = ScopeHolder::all_in(&run, &ledger);
        let mut others = OtherGoals::new(run, ledger, RunState::default());
        others.add_holders(holders);
        others.landed = self.target.iter().map(|(id, _)| id.clone()).collect();
        others
    }

    fn new_object(&mut self) -> ObjectId {
        self.counter += 1;
        format!("{:040x}", self.counter).parse().unwrap()
    }

    fn record(&mut self, index: usize, event: Event) {
        self.add_entry(index, Entry::new(jiff::Timestamp::UNIX_EPOCH, None, event));
    }

    fn record_with_new_brief(&mut self, index: usize, event: Event) {
        let mut entry = Entry::new(jiff::Timestamp::UNIX_EPOCH, None, event);
        entry.files.insert(files::BRIEF.into(), Digest::of(self.new_object().as_bytes()));
        self.add_entry(index, entry);
    }

    fn add_entry(&mut self, index: usize, entry: Entry<Event>) {
        self.goals[index].apply(&entry).unwrap();
        self.entries.push((index, entry));
    }
}

fn confidence(value: f64) -> Option<Confidence> {
    Confidence::try_from(value).ok()
}

fn test_result(goal: &Goal, passed: bool) -> Event {
    let result = json!({"command": "test", "passed": passed, "timedOut": false, "changedTree": false, "durationMs": 1, "log": ""});
    let run = json!({"tree": goal.rounds.last().unwrap().frozen.tree, "clean": false, "results": [result]});
    Event::Tested { run: serde_json::from_value(run).unwrap() }
}

fn verdict(passes: bool, confidence: f64) -> Event {
    let (grade, findings) = if passes {
        ("pass", json!([]))
    } else {
        ("fail", json!([{"severity": "BLOCKER", "text": "Wrong."}]))
    };
    let verdict = json!({"spec": grade, "quality": "pass", "confidence": confidence, "findings": findings});
    Event::Judged { verdict: serde_json::from_value(verdict).unwrap(), invocation: None, source: None }
}
