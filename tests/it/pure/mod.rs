//! Tests of library code that start no process.

mod forms;
mod pointers;
mod schemas;
mod scope_fuzz;
mod verdict_fuzz;
mod verdicts;
mod waves;
