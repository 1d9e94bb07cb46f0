//! The run as a picture: a column for each wave, and an arrow for each dependency.

use std::collections::{BTreeMap, HashMap};

use askama::Template;

use crate::ops::{page::GoalDossier, status::GoalStatus};

const CARD: Point = Point { x: 230, y: 78 };
const GAP: Point = Point { x: 56, y: 20 };
/// The room for the waves' names.
const TOP: usize = 32;

#[derive(Clone, Copy)]
struct Point {
    x: usize,
    y: usize,
}

#[derive(Template)]
#[template(path = "graph.html", config = "src/render/page/askama.toml")]
pub struct Graph<'a> {
    size: Point,
    /// The left edge and the number of each wave, if the waves are known.
    waves: Vec<(usize, usize)>,
    cards: Vec<(Point, &'a GoalStatus)>,
    arrows: Vec<String>,
}

impl<'a> Graph<'a> {
    pub fn new(goals: &'a [GoalDossier]) -> Self {
        let mut columns: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for goal in goals {
            columns.entry(goal.status.wave).or_default().push(&goal.status);
        }
        let (mut corners, mut waves, mut cards) = (HashMap::new(), Vec::new(), Vec::new());
        for (column, (wave, mut goals)) in columns.into_iter().enumerate() {
            let x = column * (CARD.x + GAP.x) + 1;
            waves.extend(wave.map(|wave| (x, wave)));
            // Goals in the order of what they wait for have fewer arrows that cross.
            goals.sort_by_key(|goal| {
                let heights = goal.after.iter().filter_map(|id| corners.get(id)).map(|at: &Point| at.y);
                heights.sum::<usize>().checked_div(goal.after.len()).unwrap_or(usize::MAX)
            });
            for (row, goal) in goals.into_iter().enumerate() {
                let corner = Point { x, y: TOP + row * (CARD.y + GAP.y) };
                corners.insert(&goal.goal_id, corner);
                cards.push((corner, goal));
            }
        }
        let mut arrows = Vec::new();
        for (to, goal) in &cards {
            arrows.extend(goal.after.iter().filter_map(|id| Some(arrow(*corners.get(id)?, *to))));
        }
        let furthest = |axis: fn(&Point) -> usize| corners.values().map(axis).max().unwrap_or(0);
        let size = Point { x: furthest(|at| at.x) + CARD.x + 1, y: furthest(|at| at.y) + CARD.y + GAP.y };
        Self { size, waves, cards, arrows }
    }
}

/// The path from one card to another. One that skips a wave runs between the rows, never behind a card.
fn arrow(from: Point, to: Point) -> String {
    let start = Point { x: from.x + CARD.x, y: from.y + CARD.y / 2 };
    let end = Point { x: to.x, y: to.y + CARD.y / 2 };
    let curve = |a: Point, b: Point| format!("C{0} {1} {0} {2} {3} {2}", a.x.midpoint(b.x), a.y, b.y, b.x);
    if end.x <= start.x + GAP.x {
        return format!("M{} {}{}", start.x, start.y, curve(start, end));
    }
    let lane = from.y + CARD.y + GAP.y / 2;
    let (on, off) = (Point { x: start.x + GAP.x, y: lane }, Point { x: end.x - GAP.x, y: lane });
    format!("M{} {}{}H{}{}", start.x, start.y, curve(start, on), off.x, curve(off, end))
}
