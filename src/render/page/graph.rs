//! Draws the run as a graph, with a column for each wave, and an arrow for each dependency.

use std::collections::{BTreeMap, HashMap};

use askama::Template;

use crate::ops::{page::GoalContent, status::GoalStatus};

/// The size of a goal's card, in pixels.
const CARD: Point = Point { x: 230, y: 78 };
/// The space between cards.
const GAP: Point = Point { x: 56, y: 20 };
/// The height left above the cards for the waves' headings.
const TOP: usize = 32;

#[derive(Clone, Copy)]
struct Point {
    x: usize,
    y: usize,
}

#[derive(Template)]
#[template(path = "graph.html", config = "src/render/page/askama.toml")]
pub struct GoalGraph<'a> {
    size: Point,
    /// The left edge and the number of each wave, if the waves are known.
    waves: Vec<(usize, usize)>,
    /// Each goal with the top left corner of its card.
    cards: Vec<(Point, &'a GoalStatus)>,
    /// SVG path data.
    arrows: Vec<String>,
}

impl<'a> GoalGraph<'a> {
    pub fn new(goals: &'a [GoalContent]) -> Self {
        let mut columns: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for goal in goals {
            columns.entry(goal.status.wave).or_default().push(&goal.status);
        }
        let mut corners = HashMap::new();
        let mut waves = Vec::new();
        let mut cards = Vec::new();
        for (column, (wave, mut goals)) in columns.into_iter().enumerate() {
            let x = column * (CARD.x + GAP.x) + 1;
            if let Some(wave) = wave {
                waves.push((x, wave));
            }
            // Sort the goals by the average height of their dependencies, so that fewer arrows cross.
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
            for from in goal.after.iter().filter_map(|id| corners.get(id)) {
                arrows.push(arrow_path(*from, *to));
            }
        }
        let furthest = |axis: fn(&Point) -> usize| corners.values().map(axis).max().unwrap_or(0);
        let size = Point { x: furthest(|at| at.x) + CARD.x + 1, y: furthest(|at| at.y) + CARD.y + GAP.y };
        Self { size, waves, cards, arrows }
    }
}

/// Returns the SVG path from one card to another. An arrow that skips a wave runs between the rows,
/// so that it never passes behind a card.
fn arrow_path(from: Point, to: Point) -> String {
    let start = Point { x: from.x + CARD.x, y: from.y + CARD.y / 2 };
    let end = Point { x: to.x, y: to.y + CARD.y / 2 };
    let curve = |a: Point, b: Point| format!("C{0} {1} {0} {2} {3} {2}", a.x.midpoint(b.x), a.y, b.y, b.x);
    if end.x <= start.x + GAP.x {
        return format!("M{} {}{}", start.x, start.y, curve(start, end));
    }
    let lane = from.y + CARD.y + GAP.y / 2;
    let lane_start = Point { x: start.x + GAP.x, y: lane };
    let lane_end = Point { x: end.x - GAP.x, y: lane };
    format!("M{} {}{}H{}{}", start.x, start.y, curve(start, lane_start), lane_end.x, curve(lane_end, end))
}
