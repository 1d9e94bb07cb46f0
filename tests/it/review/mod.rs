//! `review`: checking the scope and freezing a round.

mod ignore_rules;
mod out_of_scope;
mod patch;
mod random_edits;
