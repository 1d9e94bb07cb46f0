//! Patches as people read them.
