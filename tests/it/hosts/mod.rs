//! `--agent`: the built-in hosts.

mod real;
mod stand_in;
