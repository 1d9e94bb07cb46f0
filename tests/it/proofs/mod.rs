//! Kinds of repository, races, crashes, damage and limits.
