//! Rounds, verification, landing and cleanup.
