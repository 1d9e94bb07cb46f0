//! `drive`: runs a plan to its end.
