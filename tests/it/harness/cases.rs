//! Macros that make one named test for each row of a table.

/// Makes a test for each row, which calls `$check` with the row's arguments.
///
/// The tests go in a module named after the function, so a failure reads `is_even::four`.
///
/// ```text
/// fn is_even(number: u32) { assert_eq!(number % 2, 0); }
///
/// test_cases! {
///     is_even;
///     zero: (0),
///     four: (4),
/// }
/// ```
macro_rules! test_cases {
    ($check:ident; $($(#[$attribute:meta])* $case:ident: ($($argument:expr),+ $(,)?),)+) => {
        mod $check {
            use super::*;

            $(
                #[test]
                $(#[$attribute])*
                fn $case() {
                    $check($($argument),+);
                }
            )+
        }
    };
}

/// Expands to the value before the `;` if there is one, and otherwise to the default after it. Table macros
/// use this for their optional columns.
macro_rules! or_default {
    (; $default:expr) => {
        $default
    };
    ($value:expr; $default:expr) => {
        $value
    };
}
