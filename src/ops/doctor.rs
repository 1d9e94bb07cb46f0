//! `doctor`: finds damage, and repairs it.
