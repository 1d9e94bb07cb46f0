//! Regular expressions that are fixed in the source.

/// Returns a `&'static Regex`, compiled on first use. The arguments are concatenated, so a pattern can
/// include constants.
macro_rules! pattern {
    ($($part:expr),+ $(,)?) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new(&[$($part),+].concat()).expect("the pattern is fixed, and the tests use it")
        });
        &*PATTERN
    }};
}
pub(crate) use pattern;
