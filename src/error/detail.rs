//! The facts that an error carries beside its message.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Code, Error};
use crate::{
    formats::secret::Secret,
    model::{
        guard::Violation,
        ids::{Digest, GoalId},
        path::RepoPath,
        plan::Fault,
        problem::Problem,
    },
};

/// One fact about an error. In JSON it is a key of the `error` object, named after the variant.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Detail {
    /// The MCP argument that is missing or unknown.
    Argument(String),
    /// The paths that conflict, or that have local edits in the way.
    Conflicts(Vec<RepoPath>),
    /// Each file that differs from its seal, as a sentence.
    #[serde(rename = "faults")]
    DamagedFiles(Vec<String>),
    /// The scope entry that is not allowed.
    Entry(String),
    /// The goals whose verification commands failed.
    FailedGoals(Vec<GoalId>),
    /// Every gate that refused the step.
    Gates(Vec<ShutGate>),
    /// Ignored files that the workspace has and the tested tree lacks.
    IgnoredPaths(Vec<String>),
    /// The line of the input file that is at fault.
    Line(usize),
    /// The last lines that a failed command printed.
    Log(Vec<String>),
    /// Everything that is wrong with a plan.
    #[serde(rename = "faults")]
    PlanFaults(Vec<Fault>),
    /// Everything that `doctor` found.
    Problems(Vec<Problem>),
    /// The error of each goal, from a command on several goals.
    Refusals(Vec<Error>),
    /// The digest that the scope really has.
    ScopeDigest(Digest),
    /// The secrets that the work adds.
    Secrets(Vec<Secret>),
    /// The work that would be lost, in words.
    Unlanded(Vec<String>),
    /// The changes that cannot be frozen.
    Violations(Vec<Violation>),
}

impl Detail {
    /// The lines to print under the error's message. Where the message already says it all, there are none.
    pub fn lines(&self) -> Vec<String> {
        fn each<T: ToString>(items: &[T]) -> Vec<String> {
            items.iter().map(T::to_string).collect()
        }
        match self {
            Self::DamagedFiles(files) if files.len() > 1 => each(files),
            Self::Gates(gates) if gates.len() > 1 => each(gates),
            Self::PlanFaults(faults) if faults.len() > 1 => each(faults),
            Self::Log(lines) => each(lines),
            Self::Problems(problems) => each(problems),
            Self::Refusals(errors) => each(errors),
            Self::Secrets(secrets) => each(secrets),
            Self::Violations(violations) => each(violations),
            _ => Vec::new(),
        }
    }
}

/// A gate's refusal, in words.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct ShutGate {
    /// The gate's name.
    pub code: Code,
    /// Why it refuses.
    pub message: String,
    /// What to do about it.
    pub hint: String,
}

impl std::fmt::Display for ShutGate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}. {}", self.code, self.message, self.hint)
    }
}
