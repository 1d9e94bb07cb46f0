//! The review page and the terminal diff.
