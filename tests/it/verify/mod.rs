//! `verify`: running verification commands on a frozen tree.

mod commands;
mod test_checkout;
mod whole_run;
