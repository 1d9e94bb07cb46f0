//! The one error type: a stable code, what went wrong, and what to do about it.

mod code;
mod detail;
mod io;

use std::{any::Any, borrow::Cow, fmt, sync::Arc};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, ser::SerializeMap};
use serde_json::{Map, Value, json};

pub(crate) use self::code::MendedBy;
pub(crate) use self::io::IoContext;
pub use self::{
    code::Code,
    detail::{Detail, ShutGate},
};

/// The result of anything that can be refused or can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal or a failure.
#[derive(Debug, Clone)]
pub struct Error(Box<Parts>);

#[derive(Debug, Clone)]
struct Parts {
    code: Code,
    message: String,
    hint: String,
    details: Vec<Detail>,
    outcome: Option<PartialOutcome>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// What a command had done or found when it failed.
#[derive(Debug, Clone)]
struct PartialOutcome {
    typed: Arc<dyn Any + Send + Sync>,
    json: Value,
}

impl Error {
    /// `message` says what went wrong, and `hint` what to do about it.
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self(Box::new(Parts {
            code,
            message: message.into(),
            hint: hint.into(),
            details: Vec::new(),
            outcome: None,
            source: None,
        }))
    }

    /// The arguments make no sense.
    pub(crate) fn usage(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Code::Usage, message, hint)
    }

    /// Stored state differs from its seal, or cannot be read.
    pub(crate) fn tampered(message: impl Into<String>) -> Self {
        let hint = "Run `work-package doctor --repair` to restore the package from its seal.";
        Self::new(Code::Tampered, message, hint)
    }

    pub(crate) fn with_detail(mut self, detail: Detail) -> Self {
        self.0.details.push(detail);
        self
    }

    /// Adds what the command had done or found when it failed. In JSON, its keys stand beside `error`.
    pub(crate) fn with_outcome<T: Serialize + Any + Send + Sync>(mut self, outcome: T) -> Self {
        self.0.outcome = Some(PartialOutcome { json: json!(outcome), typed: Arc::new(outcome) });
        self
    }

    pub(crate) fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    pub(crate) fn with_code(mut self, code: Code) -> Self {
        self.0.code = code;
        self
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = hint.into();
        self
    }

    /// Starts the message with what it is about, such as a file or a goal.
    pub(crate) fn about(mut self, subject: impl fmt::Display) -> Self {
        self.0.message = format!("{subject}: {}", self.0.message);
        self
    }

    /// The stable code, which scripts match on.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What to do about it.
    pub fn hint(&self) -> &str {
        &self.0.hint
    }

    /// The facts behind the message, such as the paths that conflict.
    pub fn details(&self) -> &[Detail] {
        &self.0.details
    }

    /// The lines to print under the message.
    pub fn lines(&self) -> Vec<String> {
        self.0.details.iter().flat_map(Detail::lines).collect()
    }

    /// What the command had done or found when it failed, if that is a `T`. For example, a `land` of
    /// several goals that fails on one has a [`Landed`](crate::ops::land::Landed) with the others.
    pub fn outcome<T: Any>(&self) -> Option<&T> {
        self.0.outcome.as_ref()?.typed.downcast_ref()
    }

    /// The document that callers get: `{"error": {"code", "message", "hint", …}}`.
    pub fn to_json(&self) -> Value {
        let mut document = Map::from_iter([("error".to_owned(), json!(self))]);
        if let Some(PartialOutcome { json: Value::Object(keys), .. }) = &self.0.outcome {
            document.extend(keys.clone());
        }
        Value::Object(document)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

impl Serialize for Error {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("code", &self.0.code)?;
        object.serialize_entry("message", &self.0.message)?;
        object.serialize_entry("hint", &self.0.hint)?;
        for detail in &self.0.details {
            for (key, value) in json!(detail).as_object().into_iter().flatten() {
                object.serialize_entry(key, value)?;
            }
        }
        object.end()
    }
}

/// The details add further keys, which differ from code to code.
impl JsonSchema for Error {
    fn schema_name() -> Cow<'static, str> {
        "Error".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let text = json!({"type": "string"});
        json_schema!({"type": "object", "properties": {"code": text, "message": text, "hint": text}})
    }
}
