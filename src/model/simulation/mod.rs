//! Takes random steps on a run that exists only in memory, and checks the promises after each one.

mod world;

use fastrand::Rng;

use self::world::{Move, World};
use super::{
    event::{AgentRole, Event},
    goal::{Goal, Status},
    journal,
    next_action::{Action, Request},
};
use crate::{Code, Result, test_support::scaled};

/// The move that performs an action, with agents and people who do their part well.
fn move_for(action: &Action) -> Option<Move> {
    Some(match action {
        Action::Nothing | Action::Wait => return None,
        Action::Start => Move::Start,
        Action::Work => Move::Work,
        Action::Freeze => Move::Review { confidence: 9.0 },
        Action::Verify | Action::Verdict { untested: true } | Action::RecordVerified { untested: true } => {
            Move::Verify { passes: true }
        }
        Action::ReturnToWorker(_) => Move::Return,
        Action::GiveUp => Move::Fail,
        Action::Verdict { untested: false } => Move::Verdict { passes: true, confidence: 9.0 },
        Action::RecordVerified { untested: false } => Move::RecordVerified,
        Action::Rebase => Move::Rebase,
        Action::Land => Move::Land,
        Action::Clean => Move::Clean,
        Action::AskPerson(request) => match request {
            Request::Requeue | Request::GrantScope => Move::Requeue { new_brief: false },
            Request::RequeueWithNewBrief => Move::Requeue { new_brief: true },
            Request::GrantRounds => Move::GrantRound,
            Request::RestateConfidence(AgentRole::Worker) => Move::Review { confidence: 9.0 },
            Request::RestateConfidence(AgentRole::Reviewer) => {
                Move::Verdict { passes: true, confidence: 9.0 }
            }
            Request::Cancel | Request::Replan => Move::Cancel,
            other => panic!("the simulation gives no cause for {other:?}"),
        },
    })
}

fn random_move(rng: &mut Rng) -> Move {
    let confidence = if rng.u8(..4) == 0 { 2.0 } else { 9.0 };
    match rng.u8(..20) {
        0 => Move::Start,
        1 => Move::Work,
        2 => Move::Edit,
        3 | 4 => Move::Review { confidence },
        5 | 6 => Move::Verify { passes: rng.bool() },
        7..=9 => Move::Verdict { passes: rng.bool(), confidence },
        10 => Move::RecordVerified,
        11 => Move::Land,
        12 => Move::Rebase,
        13 => Move::Return,
        14 => Move::Requeue { new_brief: rng.bool() },
        15 => rng.choice([Move::GrantRound, Move::WaiveFindings, Move::Accept]).unwrap(),
        16 => rng.choice([Move::Block, Move::Fail, Move::Crash, Move::AskForScope]).unwrap(),
        17 => rng.choice([Move::Cancel, Move::Clean, Move::Clean]).unwrap(),
        _ => Move::Resume,
    }
}

/// A run after `steps` tries. Half of them follow the next action, so that goals get far.
fn random_walk(seed: u64, steps: usize, mut after_each: impl FnMut(&World)) -> World {
    let mut rng = Rng::with_seed(seed);
    let mut world = World::random(&mut rng);
    for _ in 0..steps {
        let goal = rng.usize(..world.goals.len());
        let next = if rng.bool() { move_for(&world.next_action(goal).action) } else { None };
        if world.try_move(goal, next.unwrap_or_else(|| random_move(&mut rng))).is_ok() {
            after_each(&world);
        }
    }
    world
}

fn seeds() -> std::ops::Range<u64> {
    0..scaled(150, 5_000)
}

#[test]
fn no_legal_step_breaks_a_promise() {
    let mut landings = 0;
    for seed in seeds() {
        let world = random_walk(seed, 150, |world| {
            let story = || format!("seed {seed}: {}", world.story());
            assert!(holders_keep_apart(world), "two goals hold one path; {}", story());
            for (index, goal) in world.goals.iter().enumerate() {
                assert!(
                    goal.status != Status::Verified || was_reviewed(goal),
                    "{} was not reviewed; {}",
                    goal.id,
                    story()
                );
                assert!(
                    goal.landed.is_none() || landed_in_order(world, index),
                    "{} landed wrongly; {}",
                    goal.id,
                    story()
                );
            }
        });
        landings += world.target.len();
    }
    assert!(landings >= seeds().count(), "the walks land too little to prove much: {landings}");
}

/// Goals may hold the same path only if one is stacked on the other.
fn holders_keep_apart(world: &World) -> bool {
    let holders: Vec<_> = world.goals.iter().filter(|goal| goal.holds_scope()).collect();
    let is_stacked =
        |above: &Goal, below: &Goal| above.base.as_ref().unwrap().stacked_on.contains_key(&below.id);
    let keep_apart = |a: &Goal, b: &Goal| {
        a.id == b.id || a.spec.paths != b.spec.paths || is_stacked(a, b) || is_stacked(b, a)
    };
    holders.iter().all(|a| holders.iter().all(|b| keep_apart(a, b)))
}

/// The latest round is on the current base, and its reviewer passed it or a person overruled them.
fn was_reviewed(goal: &Goal) -> bool {
    let Some(round) = goal.current_round() else { return false };
    match round.verdicts.last() {
        Some(last) => last.passing || round.accepted,
        None => round.accepted || !goal.spec.policy.requires_verdict(),
    }
}

/// The goal's verified tree is on the target once, has passed its tests, and came after the very work that it was built on.
fn landed_in_order(world: &World, index: usize) -> bool {
    let goal = &world.goals[index];
    let round = goal.rounds.last().unwrap();
    let position = world.target.iter().position(|(id, _)| *id == goal.id).unwrap();
    let (before, after) = world.target.split_at(position);
    goal.status == Status::Verified
        && after.iter().filter(|(id, _)| *id == goal.id).eq([&(goal.id.clone(), round.frozen.tree)])
        && round.last_test().is_some_and(|run| run.passed())
        && goal.spec.after.iter().all(|dependency| before.iter().any(|(id, _)| id == dependency))
        && goal.base.as_ref().unwrap().stacked_on.clone().into_iter().all(|below| before.contains(&below))
}

#[test]
fn the_gates_allow_every_next_action() {
    for seed in seeds() {
        random_walk(seed, 150, |world| {
            for goal in 0..world.goals.len() {
                let next = world.next_action(goal);
                assert!(
                    next.action != Action::Wait || !next.refusals.is_empty(),
                    "seed {seed}: {}",
                    world.story()
                );
                let Some(step) = move_for(&next.action) else { continue };
                // Whatever a goal may do next, it may first have to wait for a path or a seat.
                let is_only_waiting = |code| matches!(code, Code::ScopeOverlap | Code::MaxParallel);
                let refused = world.clone().try_move(goal, step).err().unwrap_or_default();
                let is_for_person = matches!(next.action, Action::AskPerson(_));
                assert!(
                    refused.iter().all(|refusal| is_for_person && is_only_waiting(refusal.code())),
                    "seed {seed}: {next:?} of goal {goal} meets {refused:?}; {}",
                    world.story()
                );
            }
        });
    }
}

#[test]
fn following_the_next_actions_finishes_any_run() {
    for seed in seeds() {
        let mut world = random_walk(seed, 80, |_| {});
        for _ in 0..200 {
            for goal in 0..world.goals.len() {
                if let Some(step) = move_for(&world.next_action(goal).action) {
                    let _ = world.try_move(goal, step);
                }
            }
        }
        for goal in 0..world.goals.len() {
            let next = world.next_action(goal);
            assert_eq!(next.action, Action::Nothing, "seed {seed}, goal {goal}: {next:?}; {}", world.story());
        }
    }
}

fn replay(journal: &[u8]) -> Result<Goal> {
    let mut goal = Goal::new("r".parse().unwrap(), "g0".parse().unwrap());
    for entry in journal::parse::<Event>(journal)? {
        goal.apply(&entry)?;
        goal.current_round();
    }
    Ok(goal)
}

#[test]
fn a_journal_of_a_later_release_is_newer_and_not_damaged() {
    let journal = random_walk(1, 50, |_| {}).journal_of(0);
    let code = |journal: String| replay(journal.as_bytes()).unwrap_err().code();
    assert_eq!(code(journal.replacen("\"v\":2", "\"v\":3", 1)), Code::NewerFormat);
    assert_eq!(code(journal.replacen("\"created\"", "\"submitted\"", 1)), Code::NewerFormat);
    assert_eq!(code(journal.replacen("\"spec\"", "\"spoilt\"", 1)), Code::Tampered);
}

#[test]
fn a_damaged_journal_is_refused_and_never_causes_a_panic() {
    let mut rng = Rng::with_seed(3);
    for seed in 0..scaled(20, 2_000) {
        let world = random_walk(seed, 150, |_| {});
        let intact = world.journal_of(0);
        assert_eq!(replay(intact.as_bytes()).unwrap().rounds, world.goals[0].rounds);
        let lines: Vec<_> = intact.split_inclusive('\n').collect();
        for _ in 0..50 {
            let shuffled: String = (0..rng.usize(1..=12)).map(|_| lines[rng.usize(..lines.len())]).collect();
            let mut bytes = shuffled.into_bytes();
            for _ in 0..rng.usize(..3) {
                let at = rng.usize(..bytes.len());
                bytes[at] = if rng.bool() { rng.u8(..) } else { b"09-{}[]\":,\n"[rng.usize(..11)] };
            }
            if let Err(error) = replay(&bytes) {
                assert!(matches!(error.code(), Code::Tampered | Code::NewerFormat), "{error}");
            }
        }
    }
}
