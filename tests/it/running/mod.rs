//! `exec` and `drive`.
