//! Lets the model's enums be the values of flags, so that the model does not depend on clap.

use clap::{ValueEnum, builder::PossibleValue};

use crate::model::{
    event::AgentRole,
    goal::Status,
    ui::{Backend, Readiness},
    verdict::Grade,
};

/// Gives each variant its name on the command line, and its line of help.
macro_rules! choices {
    ($type:ident { $($variant:ident: $name:literal, $help:literal;)+ }) => {
        impl ValueEnum for $type {
            fn value_variants<'a>() -> &'a [Self] {
                &[$(Self::$variant),+]
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                Some(match self {
                    $(Self::$variant => PossibleValue::new($name).help($help),)+
                })
            }
        }
    };
}

choices!(Status {
    Ready: "ready", "It waits to be started";
    InProgress: "in-progress", "Its worker has it";
    Implemented: "implemented", "A round is frozen";
    Verified: "verified", "Its round has passed every gate";
    Blocked: "blocked", "Something outside it stops it";
    Failed: "failed", "It is quarantined";
    Cancelled: "cancelled", "It is ended";
});

choices!(AgentRole {
    Worker: "worker", "It does the work";
    Reviewer: "reviewer", "It judges a round";
});

choices!(Grade {
    Pass: "pass", "It passes";
    Fail: "fail", "It fails";
});

choices!(Readiness {
    Draft: "DRAFT", "It is being written";
    Blocked: "BLOCKED", "Something stops it";
    ReadyForSlice: "READY_FOR_SLICE", "Slices may be built on it";
});

choices!(Backend {
    Real: "real", "Against the real backend";
    Mock: "mock", "Against a mock";
});
