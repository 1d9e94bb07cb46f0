//! The outcomes of `exec` and `drive`.
