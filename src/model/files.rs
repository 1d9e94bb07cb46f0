//! The names of the files in a run directory.

/// The description of the goal that the worker is given.
pub const BRIEF: &str = "brief.md";
/// The goal's scope: the paths that the worker may change.
pub const PATHS: &str = "review-paths.json";
/// The worker's report. The package has the editable one, and each round has a copy.
pub const REPORT: &str = "report.md";
/// The latest round's patch.
pub const REVIEW_PATCH: &str = "review.patch";
/// The journal of a goal or a run, with one event on each line.
pub const JOURNAL: &str = "events.jsonl";
/// A summary of the run's goals, derived from their journals.
pub const LEDGER: &str = "ledger.json";
/// A round's patch.
pub const PATCH: &str = "patch";
/// The changes from the previous round to this one.
pub const INTERDIFF: &str = "interdiff.patch";
/// The form that a round's reviewer fills in.
pub const VERDICT: &str = "verdict.md";

/// Returns the path of a round's file, relative to the package.
pub fn round_file(round: usize, name: &str) -> String {
    format!("rounds/{round}/{name}")
}

/// Returns the name of the file that keeps a round's `nth` recorded verdict.
pub fn recorded_verdict_file(nth: usize) -> String {
    format!("verdict-{nth}.md")
}

/// Whether `name`, a path relative to the package, is a form that people edit: the report or a round's
/// verdict form. Every other file is pinned by its digest.
pub fn is_form(name: &str) -> bool {
    // A round's directory has the form `rounds/N/`.
    let is_round_directory =
        |directory: &str| directory.matches('/').count() == 2 && directory.ends_with('/');
    name == REPORT || name.strip_suffix(VERDICT).is_some_and(is_round_directory)
}
