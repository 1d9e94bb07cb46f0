//! `create`, `review` and `record`, and the guard.
