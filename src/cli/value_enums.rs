//! Implements clap's `ValueEnum` for the model's enums, so that the model need not depend on clap.

use clap::{ValueEnum, builder::PossibleValue};

use crate::model::{
    event::AgentRole,
    goal::Status,
    ui::{Backend, Readiness},
    verdict::Grade,
};

/// Takes one `Variant: "name on the command line", "help text";` for each variant.
macro_rules! value_enum {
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

value_enum!(Status {
    Ready: "ready", "It waits to be started";
    InProgress: "in-progress", "Its worker has it";
    Implemented: "implemented", "A round is frozen";
    Verified: "verified", "Its round has passed every gate";
    Blocked: "blocked", "Something outside it stops it";
    Failed: "failed", "It is quarantined";
    Cancelled: "cancelled", "It is ended";
});

value_enum!(AgentRole {
    Worker: "worker", "It does the work";
    Reviewer: "reviewer", "It judges a round";
});

value_enum!(Grade {
    Pass: "pass", "It passes";
    Fail: "fail", "It fails";
});

value_enum!(Readiness {
    Draft: "DRAFT", "It is being written";
    Blocked: "BLOCKED", "Something stops it";
    ReadyForSlice: "READY_FOR_SLICE", "Slices may be built on it";
});

value_enum!(Backend {
    Real: "real", "Against the real backend";
    Mock: "mock", "Against a mock";
});
