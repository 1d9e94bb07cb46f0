//! Tests through the real binary, on real repositories.

mod harness;
