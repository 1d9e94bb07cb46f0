//! `verdict`: recording a reviewer's judgement of a round.

mod input;
mod rounds;
