//! `handoff`: the message that dispatches a worker or a reviewer.
