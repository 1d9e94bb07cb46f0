//! The verdict reader on mutated and on very long input.

use std::time::Instant;

use fastrand::Rng;

use super::tests::{AS_THE_FORM_SHOWS, IN_OTHER_SHAPES, MIXED, parse};
use crate::{model::verdict::Grade, test_support::scaled};

const PIECES: &[&str] = &[
    "\n",
    "\n\n",
    " ",
    "  ",
    "- ",
    "## ",
    "**",
    "`",
    "```\n",
    "> ",
    "<!--",
    "-->",
    "|",
    ":",
    "~~",
    "[ ] ",
    "[x] ",
    "❌",
    "é",
    "İ",
    "ß",
    "：",
    "—",
    "\u{200b}",
    "\x1b[",
    "SPEC",
    "QUALITY",
    "FAIL",
    "BLOCKER ",
    "None",
    "Findings",
    "a.rs:4 ",
    "F1 ",
    "---\n",
    "Confidence: ",
    "Reviewer: ",
    "99999999999",
];

fn mutated(rng: &mut Rng, seed: &str) -> String {
    let mut text: Vec<char> = seed.chars().collect();
    for _ in 0..rng.usize(1..6) {
        let at = rng.usize(..=text.len());
        let end = (at + rng.usize(..12)).min(text.len());
        let (replaced, with): (_, Vec<char>) = match rng.u8(..4) {
            0 => (at..end, Vec::new()),
            1 => (at..at, text[at..end].to_vec()),
            2 => (at..at, vec![rng.char(..)]),
            _ => (at..at, PIECES[rng.usize(..PIECES.len())].chars().collect()),
        };
        text.splice(replaced, with);
    }
    text.into_iter().collect()
}

fn sample(rng: &mut Rng) -> String {
    let findings = if rng.bool() { AS_THE_FORM_SHOWS } else { IN_OTHER_SHAPES };
    format!("{}\n\n{}\n", MIXED[rng.usize(..MIXED.len())], findings[rng.usize(..findings.len())].0)
}

#[test]
fn no_pass_is_read_where_none_stands() {
    let (mut rng, mut read) = (Rng::with_seed(3), 0);
    for _ in 0..scaled(4_000, 100_000) {
        let seed = sample(&mut rng);
        let text = mutated(&mut rng, &seed);
        let Ok(verdict) = parse(&text) else { continue };
        // A comment or a control character in the middle of a word is no part of it.
        let passes =
            text.to_lowercase().matches("pass").count() + text.matches(['✅', '✓', '✔', '☑']).count();
        let stated = passes
            + text.matches("-->").count()
            + text.matches(|c: char| c.is_control() && c != '\n').count();
        let taken = [verdict.spec, verdict.quality].iter().filter(|grade| **grade == Grade::Pass).count();
        assert!(taken <= stated, "{text:?}");
        read += 1;
    }
    assert!(read > 500, "only {read} mutations could be read at all");
}

#[test]
fn no_text_around_a_failing_grade_makes_it_pass_and_no_quoted_pass_counts() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..scaled(2_000, 50_000) {
        let seed = sample(&mut rng).replace("FAIL", "PASS");
        let noise = mutated(&mut rng, &seed);
        let failing = format!("QUALITY: FAIL\n{noise}");
        assert!(!parse(&failing).is_ok_and(|verdict| verdict.quality == Grade::Pass), "{failing:?}");
        let quoted: String = noise.lines().map(|line| format!("> {line}\n")).collect();
        assert!(parse(&quoted).is_err(), "{quoted:?}");
    }
}

#[test]
fn reading_takes_linear_time() {
    let shapes = [
        ("## Findings\n- x\n", "  and on and on and on\n"),
        ("## Findings\n", "- MINOR x\n"),
        ("## Findings\n", "### x\n"),
        ("SPEC: PASS ", "quality "),
        ("SPEC: PASS ", "quality"),
        ("SPEC: PASS ", "quality review - "),
        ("## Findings\n- ", "<!-- -->"),
        ("## Findings\n- ", "no issues | "),
    ];
    for (head, unit) in shapes {
        // The best of several runs is what the work costs, however loaded the machine is.
        let cost = |count: usize| {
            let text = format!("SPEC: PASS\nQUALITY: PASS\n{head}{}", unit.repeat(count));
            let once = |_| {
                let started = Instant::now();
                drop(std::hint::black_box(parse(&text)));
                started.elapsed()
            };
            (0..3).map(once).min().unwrap()
        };
        // 32 times the text costs 32 times as much if reading is linear, and 1,024 times if it is quadratic.
        let small = scaled(200, 2_000);
        let is_linear = (0..3).any(|_| cost(small * 32) < cost(small) * 250);
        assert!(is_linear, "{head:?} and then {unit:?} many times");
    }
}
