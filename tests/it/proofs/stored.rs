//! A run that an earlier version wrote opens whole.
