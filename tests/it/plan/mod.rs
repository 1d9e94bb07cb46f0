//! `plan`: importing goals and sorting them into waves.

mod import;
mod limits;
mod pointers;
