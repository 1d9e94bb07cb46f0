//! The names of the files in a run directory.

/// The brief.
pub const BRIEF: &str = "brief.md";
/// The scope.
pub const PATHS: &str = "review-paths.json";
/// The worker's report, in the package and in a round.
pub const REPORT: &str = "report.md";
/// The latest round's patch.
pub const REVIEW_PATCH: &str = "review.patch";
/// The journal, of a goal or a run.
pub const JOURNAL: &str = "events.jsonl";
/// A run's summary.
pub const LEDGER: &str = "ledger.json";
/// A round's patch.
pub const PATCH: &str = "patch";
/// What changed since the round before.
pub const INTERDIFF: &str = "interdiff.patch";
/// The form that a round's reviewer fills in.
pub const VERDICT: &str = "verdict.md";

/// The path in the package of a round's file.
pub fn round_file(round: usize, name: &str) -> String {
    format!("rounds/{round}/{name}")
}

/// The name in a round of its `nth` verdict, as that was taken in.
pub fn taken_verdict(nth: usize) -> String {
    format!("verdict-{nth}.md")
}

/// Whether the file is a form that people edit. Every other file is pinned by its digest.
pub fn is_form(name: &str) -> bool {
    name == REPORT
        || name
            .strip_suffix(VERDICT)
            .is_some_and(|folder| folder.matches('/').count() == 2 && folder.ends_with('/'))
}
