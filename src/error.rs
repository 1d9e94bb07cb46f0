//! The one error type: a stable code, the cause, and the way out.

use std::{fmt, io, path::Path};

use serde::Serialize;
use serde_json::{Map, Value, json};

/// The result of anything that can be refused or can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! codes {
    ($($exit:literal => { $($(#[doc = $doc:literal])+ $code:ident,)+ })+) => {
        /// Why a command stopped. Scripts match on its `snake_case` name.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, schemars::JsonSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum Code { $($($(#[doc = $doc])+ $code,)+)+ }

        impl Code {
            /// Every code.
            pub const ALL: &[Code] = &[$($(Code::$code,)+)+];

            /// The process exit status that goes with this code.
            pub fn exit(self) -> u8 {
                match self { $($(Code::$code)|+ => $exit,)+ }
            }
        }
    };
}

codes! {
    1 => {
        /// A file could not be read or written.
        Io,
        /// Git failed.
        Git,
        /// The installed git is older than the oldest supported.
        GitTooOld,
        /// A `setup` command failed.
        SetupFailed,
        /// Confinement was asked for and is not to be had.
        NoSandbox,
    }
    2 => {
        /// The arguments make no sense.
        Usage,
        /// The directory is in no git repository.
        NoRepository,
        /// The repository has no commit to start from.
        NoCommit,
        /// A revision names no commit.
        UnknownRevision,
        /// Two commits share no history in this clone.
        NoMergeBase,
        /// No such run.
        UnknownRun,
        /// No such goal.
        UnknownGoal,
        /// The goal exists, with other input.
        GoalExists,
        /// A file that was named is missing or malformed.
        BadInput,
        /// A scope entry is not allowed.
        BadScope,
        /// A verdict cannot be read.
        BadVerdict,
        /// A plan has faults.
        BadPlan,
        /// The configuration cannot be read.
        BadConfig,
        /// Input is past a stated limit.
        TooLarge,
        /// The worktree's directory or branch cannot be made.
        BadWorktree,
        /// The run directory was written by another program.
        ForeignRun,
        /// A stored format is newer than this program.
        NewerFormat,
        /// The command changes state, and runs inside `exec`.
        Confined,
    }
    3 => {
        /// The package differs from its seal.
        Tampered,
        /// Something changed outside the scope.
        OutOfScope,
        /// A change adds a secret.
        Secret,
        /// A change in scope cannot be held by a patch.
        Unfreezable,
    }
    4 => {
        /// The policy wants a named actor.
        ActorRequired,
        /// The actor is not among the policy's.
        UnknownActor,
        /// A worker may not do this to its own goal.
        OwnWork,
        /// The goal's status does not allow the step.
        WrongStatus,
        /// Someone else has claimed the goal.
        AlreadyClaimed,
        /// The goal has landed.
        AlreadyLanded,
        /// The goal has used up its rounds.
        RoundsExhausted,
        /// A failed goal is requeued with the brief that failed.
        SameBrief,
        /// The brief says that the goal is blocked.
        BriefBlocked,
        /// A dependency is not verified.
        DependencyUnmet,
        /// The goal stands on work that was since reworked or cancelled.
        StaleDependency,
        /// The goal stands on work that has not landed.
        DependencyUnlanded,
        /// Another goal holds part of the scope.
        ScopeOverlap,
        /// An in-place goal is under way in the checkout.
        CheckoutBusy,
        /// The run has as many goals under way as it may.
        MaxParallel,
        /// The Definition of Ready is not met.
        NotReady,
        /// A UI contract has not reached the state that the goal needs.
        ContractNotReady,
        /// A UI contract's revision has changed.
        StaleContract,
        /// A UI slice that must come first is not verified.
        SliceUnverified,
        /// Evidence is missing, or is from a mock.
        EvidenceRequired,
        /// The workspace holds no change.
        NoChanges,
        /// The report is not filled in.
        ReportRequired,
        /// The policy wants an invocation receipt.
        InvocationRequired,
        /// One invocation is both worker and reviewer.
        InvocationReused,
        /// The policy wants a reviewer who has judged no earlier round.
        FreshReviewerRequired,
        /// No round is frozen.
        NotReviewed,
        /// The workspace differs from the frozen round.
        StaleReview,
        /// The round has no verdict.
        VerdictRequired,
        /// The round's tree has failed a review.
        VerdictFailed,
        /// A blocking finding is open.
        OpenFindings,
        /// A confidence is below the policy's.
        LowConfidence,
        /// Nothing says that the work was tested.
        VerificationRequired,
        /// A verification command failed.
        VerificationFailed,
        /// Commands from the configuration are not approved.
        Untrusted,
        /// The goal is not verified.
        NotVerified,
        /// The goal's worktree is gone.
        WorktreeMissing,
        /// Files kept changing while they were read, or the worktree is locked.
        WorktreeBusy,
        /// Work conflicts, a file is in the way, or a merge is under way.
        Conflict,
        /// Releasing the worktree would lose work.
        UnlandedWork,
        /// The run is not complete.
        Incomplete,
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A refusal or a failure.
#[derive(Debug, Clone)]
pub struct Error(Box<Parts>);

#[derive(Debug, Clone, Serialize)]
struct Parts {
    code: Code,
    message: String,
    hint: String,
    #[serde(flatten)]
    details: Map<String, Value>,
    #[serde(skip)]
    lines: Vec<String>,
    #[serde(skip)]
    outcome: Map<String, Value>,
}

impl Error {
    /// An error with its cause and the way out.
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self(Box::new(Parts {
            code,
            message: message.into(),
            hint: hint.into(),
            details: Map::new(),
            lines: Vec::new(),
            outcome: Map::new(),
        }))
    }

    /// Arguments that make no sense.
    pub fn usage(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Code::Usage, message, hint)
    }

    /// Adds a key to the JSON form.
    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.0.details.insert(key.to_owned(), json!(value));
        self
    }

    /// Adds a list that the JSON form holds under `key` and the text form shows a line each.
    pub fn listing<T: Serialize + fmt::Display>(mut self, key: &str, items: &[T]) -> Self {
        self.0.lines.extend(items.iter().map(T::to_string));
        self.with(key, items)
    }

    /// Adds what the command found before it refused. Its keys stand beside `error` in JSON.
    pub fn beside(mut self, outcome: impl Serialize) -> Self {
        if let Value::Object(keys) = json!(outcome) {
            self.0.outcome.extend(keys);
        }
        self
    }

    /// Changes the code.
    pub fn coded(mut self, code: Code) -> Self {
        self.0.code = code;
        self
    }

    /// Replaces the way out.
    pub fn hinting(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = hint.into();
        self
    }

    /// Says what the cause is about, such as a file or a goal.
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        self.0.message = format!("{subject}: {}", self.0.message);
        self
    }

    /// The stable code.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// The cause.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The way out.
    pub fn hint(&self) -> &str {
        &self.0.hint
    }

    /// The items of its lists, a line each.
    pub fn lines(&self) -> &[String] {
        &self.0.lines
    }

    /// A key added by [`with`](Self::with) or [`listing`](Self::listing).
    pub fn detail(&self, key: &str) -> Option<&Value> {
        self.0.details.get(key)
    }

    /// The document that callers get: `{"error": {"code", "message", "hint", …}}`.
    pub fn to_json(&self) -> Value {
        let mut document = Map::from_iter([("error".to_owned(), json!(self.0))]);
        document.extend(self.0.outcome.clone());
        Value::Object(document)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

impl Serialize for Error {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

/// Names the file that an I/O error is about.
pub(crate) trait At<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T>;

    /// As [`at`](Self::at), but a file that is not there is `None`.
    fn if_there(self, path: impl AsRef<Path>) -> Result<Option<T>>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| {
            let error: io::Error = error.into();
            let hint = match error.kind() {
                io::ErrorKind::OutOfMemory => "Give the command a little more memory than the file's size.",
                _ => "Check its permissions and the free space on its disk, then repeat the command.",
            };
            Error::new(Code::Io, format!("{}: {error}", path.as_ref().display()), hint)
        })
    }

    fn if_there(self, path: impl AsRef<Path>) -> Result<Option<T>> {
        use io::ErrorKind::{NotADirectory, NotFound};
        match self.map_err(E::into) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
            other => other.map(Some).at(path),
        }
    }
}
