//! Names and digests, each checked when it is built.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest as _, Sha256};

use super::text::is_invisible;

macro_rules! name {
    ($(#[doc = $doc:literal])+ $name:ident, $valid:expr, $rule:literal) => {
        $(#[doc = $doc])+
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        #[schemars(inline)]
        pub struct $name(String);

        impl $name {
            /// The text of it.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                if $valid(&text) { Ok(Self(text)) } else { Err(format!("{text:?} is not {}", $rule)) }
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                text.trim().to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

name! {
    /// Names a run.
    RunId, is_id, "an id: use up to 80 letters, digits, _ and -, starting with a letter or digit"
}
name! {
    /// Names a goal within its run.
    GoalId, is_id, "an id: use up to 80 letters, digits, _ and -, starting with a letter or digit"
}
name! {
    /// A person or an agent. The name is declared, not proved.
    Actor, is_label, "a name: use one line of up to 200 bytes"
}
name! {
    /// A host's id for one run of an agent, as `SOURCE:ID`.
    Invocation, is_invocation, "an invocation: write SOURCE:ID, as in codex:7f3a"
}
name! {
    /// A local branch, without `refs/heads/`.
    Branch, is_branch, "a valid branch name"
}
name! {
    /// A SHA-256 digest, in lower-case hexadecimal.
    Digest, is_digest, "a SHA-256 digest: 64 lower-case hexadecimal digits"
}

fn is_id(text: &str) -> bool {
    text.len() <= 80
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-')
}

fn is_label(text: &str) -> bool {
    (1..=200).contains(&text.len()) && text.trim() == text && !text.contains(is_invisible)
}

fn is_invocation(text: &str) -> bool {
    is_label(text) && text.split_once(':').is_some_and(|(a, b)| !a.is_empty() && !b.is_empty())
}

fn is_branch(text: &str) -> bool {
    !text.starts_with('-')
        && !text.starts_with("refs/")
        && !text.contains('\0')
        && !matches!(text, "HEAD" | "@")
        && git2::Reference::is_valid_name(&format!("refs/heads/{text}"))
}

fn is_digest(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
}

impl Actor {
    /// Whether both name the same actor. Letter case does not make another.
    pub fn is(&self, other: &Actor) -> bool {
        self.0.to_lowercase() == other.0.to_lowercase()
    }
}

impl Branch {
    /// The branch of a goal's worktree.
    pub fn of_goal(run: &RunId, goal: &GoalId) -> Self {
        Self(format!("wp/{run}/{goal}"))
    }

    /// The branch that a full ref name stands for, if it is one.
    pub fn from_ref(name: &str) -> Option<Self> {
        name.strip_prefix("refs/heads/").map(|branch| Self(branch.to_owned()))
    }

    /// Its full ref name.
    pub fn to_ref(&self) -> String {
        format!("refs/heads/{self}")
    }
}

impl Digest {
    /// The digest of `bytes`.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(hex::encode(Sha256::digest(bytes)))
    }

    /// The digest of all that `stream` gives.
    pub fn of_stream(mut stream: impl std::io::Read) -> std::io::Result<Self> {
        let (mut hasher, mut buffer) = (Sha256::new(), [0; 16 << 10]);
        loop {
            match stream.read(&mut buffer)? {
                0 => return Ok(Self(hex::encode(hasher.finalize()))),
                count => hasher.update(&buffer[..count]),
            }
        }
    }

    /// The digest of a value written as compact JSON.
    pub fn of_json(value: impl Serialize) -> Self {
        Self::of(serde_json::json!(value).to_string())
    }
}

/// How sure a worker or reviewer is, from 0 to 10.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64", into = "serde_json::Value")]
#[schemars(inline, with = "f64")]
pub struct Confidence(f64);

impl TryFrom<f64> for Confidence {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        let valid = (0.0..=10.0).contains(&value).then_some(Self(value));
        valid.ok_or_else(|| format!("a confidence is from 0 to 10, not {value}"))
    }
}

impl From<Confidence> for serde_json::Value {
    fn from(Confidence(value): Confidence) -> Self {
        if value.fract() == 0.0 { (value as u8).into() } else { value.into() }
    }
}

impl FromStr for Confidence {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let value = text.trim().parse::<f64>();
        value.map_err(|_| format!("a confidence is a number from 0 to 10, not {text:?}"))?.try_into()
    }
}

impl fmt::Display for Confidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The id of a git object, SHA-1 or SHA-256.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    bytes: [u8; 32],
    len: u8,
}

impl ObjectId {
    /// The id with these 20 or 32 bytes.
    pub fn from_bytes(raw: &[u8]) -> Option<Self> {
        matches!(raw.len(), 20 | 32).then(|| {
            let mut bytes = [0; 32];
            bytes[..raw.len()].copy_from_slice(raw);
            Self { bytes, len: raw.len() as u8 }
        })
    }

    /// Its raw bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }

    /// Its first twelve digits.
    pub fn short(&self) -> String {
        hex::encode(&self.bytes[..6])
    }
}

impl FromStr for ObjectId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let id = hex::decode(text).ok().and_then(|raw| Self::from_bytes(&raw));
        id.ok_or_else(|| format!("{text:?} is not an object id"))
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.as_bytes()))
    }
}

impl fmt::Debug for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for ObjectId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_bytes(self.as_bytes())
        }
    }
}

impl<'de> Deserialize<'de> for ObjectId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
        } else {
            let raw = <&[u8]>::deserialize(deserializer)?;
            Self::from_bytes(raw).ok_or_else(|| de::Error::custom("not an object id"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_safe_as_a_file_name_a_ref_and_an_argument() {
        for bad in ["", "-x", "_x", "a/b", "..", "a.lock", "a b", "é", &"x".repeat(81)] {
            assert!(bad.parse::<GoalId>().is_err(), "{bad}");
        }
        assert!("0-a_B".parse::<GoalId>().is_ok());
    }

    #[test]
    fn a_branch_is_never_an_option_or_a_revision_expression() {
        for bad in ["--force", "a..b", "main^", "HEAD", "a b", "refs/tags/v1", "a\0"] {
            assert!(bad.parse::<Branch>().is_err(), "{bad}");
        }
    }
}
