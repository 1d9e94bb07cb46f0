//! What the guard would make of a file that is not written yet.
