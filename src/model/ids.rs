//! Ids, names and digests. Each is validated when it is built, so code that holds one need not check it.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest as _, Sha256};

use super::text::is_invisible;

/// Defines a string type that accepts only text for which `$valid` is true. `$rule` ends the error message.
macro_rules! validated_string {
    ($(#[doc = $doc:literal])+ $name:ident, $valid:expr, $rule:literal) => {
        $(#[doc = $doc])+
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        #[schemars(inline)]
        pub struct $name(String);

        impl $name {
            /// Borrows the validated text.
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

validated_string! {
    /// The id of a run.
    RunId, is_id, "an id: use up to 80 letters, digits, _ and -, starting with a letter or digit"
}
validated_string! {
    /// The id of a goal, unique within its run.
    GoalId, is_id, "an id: use up to 80 letters, digits, _ and -, starting with a letter or digit"
}
validated_string! {
    /// The name of a built-in host, or of an agent that the configuration defines.
    AgentName, is_id, "an agent's name: use up to 80 letters, digits, _ and -, starting with a letter or digit"
}
validated_string! {
    /// The name of a person or an agent. Callers state their own names, and nothing authenticates them.
    Actor, is_short_line, "a name: use one line of up to 200 bytes"
}
validated_string! {
    /// The id that an agent host gave one session of an agent, written as `SOURCE:ID`.
    Invocation, is_invocation, "an invocation: write SOURCE:ID, as in codex:7f3a"
}
validated_string! {
    /// A local branch, without `refs/heads/`.
    Branch, is_branch, "a valid branch name"
}
validated_string! {
    /// A SHA-256 digest, in lower-case hexadecimal.
    Digest, is_digest, "a SHA-256 digest: 64 lower-case hexadecimal digits"
}

fn is_id(text: &str) -> bool {
    text.len() <= 80
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-')
}

fn is_short_line(text: &str) -> bool {
    (1..=200).contains(&text.len()) && text.trim() == text && !text.contains(is_invisible)
}

fn is_invocation(text: &str) -> bool {
    is_short_line(text)
        && text.split_once(':').is_some_and(|(source, id)| !source.is_empty() && !id.is_empty())
}

/// Whether `text` is a branch name that git could not mistake for an option, a full ref name or `HEAD`.
fn is_branch(text: &str) -> bool {
    !text.starts_with('-')
        && !text.starts_with("refs/")
        && !matches!(text, "HEAD" | "@")
        && is_valid_ref_name(&format!("refs/heads/{text}"))
}

/// The rules of git-check-ref-format(1), for a name that starts with `refs/`.
fn is_valid_ref_name(name: &str) -> bool {
    let is_forbidden = |c: char| c.is_ascii_control() || " ~^:?*[\\".contains(c);
    let is_valid_component = |component: &str| {
        !component.is_empty() && !component.starts_with('.') && !component.ends_with(".lock")
    };
    name.split('/').all(is_valid_component)
        && !name.contains(is_forbidden)
        && !name.contains("..")
        && !name.contains("@{")
        && !name.ends_with('.')
}

fn is_digest(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
}

impl Actor {
    /// Whether the two names are the same, ignoring letter case.
    pub fn is(&self, other: &Actor) -> bool {
        self.0.to_lowercase() == other.0.to_lowercase()
    }
}

impl Branch {
    /// The branch that a goal's worktree checks out.
    pub fn of_goal(run: &RunId, goal: &GoalId) -> Self {
        Self(format!("wp/{run}/{goal}"))
    }

    /// The branch with this full ref name, or `None` for a ref outside `refs/heads/`.
    pub fn from_ref(name: &str) -> Option<Self> {
        name.strip_prefix("refs/heads/").map(|branch| Self(branch.to_owned()))
    }

    /// The full ref name, such as `refs/heads/main`.
    pub fn to_ref(&self) -> String {
        format!("refs/heads/{self}")
    }
}

impl Digest {
    /// Hashes `bytes`.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(hex::encode(Sha256::digest(bytes)))
    }

    /// Reads `stream` to its end and hashes it, without holding all of it in memory.
    pub fn of_stream(mut stream: impl std::io::Read) -> std::io::Result<Self> {
        let mut hasher = Sha256::new();
        let mut buffer = [0; 16 << 10];
        loop {
            match stream.read(&mut buffer)? {
                0 => return Ok(Self(hex::encode(hasher.finalize()))),
                count => hasher.update(&buffer[..count]),
            }
        }
    }

    /// Hashes the compact JSON form of `value`.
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
        if (0.0..=10.0).contains(&value) {
            Ok(Self(value))
        } else {
            Err(format!("a confidence is from 0 to 10, not {value}"))
        }
    }
}

/// A whole number is written as `9`, not `9.0`.
impl From<Confidence> for serde_json::Value {
    fn from(Confidence(value): Confidence) -> Self {
        if value.fract() == 0.0 { (value as u8).into() } else { value.into() }
    }
}

impl FromStr for Confidence {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse::<f64>() {
            Ok(value) => Self::try_from(value),
            Err(_) => Err(format!("a confidence is a number from 0 to 10, not {text:?}")),
        }
    }
}

impl fmt::Display for Confidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The id of a git object, SHA-1 or SHA-256.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, JsonSchema)]
#[schemars(with = "String")]
pub struct ObjectId {
    bytes: [u8; 32],
    len: u8,
}

impl ObjectId {
    /// The id with these raw bytes, or `None` unless there are 20 or 32 of them.
    pub fn from_bytes(raw: &[u8]) -> Option<Self> {
        if !matches!(raw.len(), 20 | 32) {
            return None;
        }
        let mut bytes = [0; 32];
        bytes[..raw.len()].copy_from_slice(raw);
        Some(Self { bytes, len: raw.len() as u8 })
    }

    /// The raw bytes: 20 for SHA-1, or 32 for SHA-256.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }

    /// The first twelve hexadecimal digits, for showing to people.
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

    #[test]
    fn ref_names_follow_the_same_rules_as_in_libgit2() {
        let special = ["/", "/", ".", ".", ".lock", "lock", "@", "{", "}", "-", "]", "é", "\u{85}", "HEAD"];
        let mut random = fastrand::Rng::with_seed(1);
        let mut valid = 0;
        for _ in 0..50_000 {
            let mut name = "refs/heads/".to_owned();
            for _ in 0..random.usize(..7) {
                match random.u8(..4) {
                    0 => name.push(random.char('\u{1}'..='\u{7f}')),
                    1 => name.push('a'),
                    _ => name.push_str(random.choice(special).unwrap()),
                }
            }
            let expected = git2::Reference::is_valid_name(&name);
            assert_eq!(is_valid_ref_name(&name), expected, "{name:?}");
            valid += usize::from(expected);
        }
        assert!((5_000..45_000).contains(&valid), "the names test too little: {valid} are valid");
    }
}
