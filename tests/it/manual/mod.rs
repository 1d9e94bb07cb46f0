//! The manual, the skills and the demo say only what is true of the program.

mod pages;
mod schemas;
mod skills;
