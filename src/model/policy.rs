//! How strict the process is.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ids::{Actor, Confidence},
    verdict::Severity,
};

/// A named set of defaults.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    /// Three commands and a verdict file.
    #[default]
    Default,
    /// Every finding blocks, and each round has a new reviewer.
    CleanRound,
    /// Every step leaves a named receipt.
    Audited,
}

/// How many rounds may fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", expecting = "expected a whole number or \"unlimited\"")]
pub enum Budget {
    /// Any number.
    Unlimited,
    /// This many. With 0 no verdict is asked for.
    #[serde(untagged)]
    Rounds(u32),
}

/// A length of time, such as `90s`, `30m` or `2h`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

impl std::str::FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = humantime::parse_duration(text);
        span.map(Self).map_err(|_| format!("{text:?} is not a length of time such as 90s, 30m or 2h"))
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        humantime::format_duration(span.0).to_string()
    }
}

macro_rules! policy {
    ($($(#[doc = $doc:literal])+ $key:ident: $type:ty,)+) => {
        /// The rules that a goal is held to. They are pinned when it is created.
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub struct Policy { $($(#[doc = $doc])+ pub $key: $type,)+ }

        /// A policy as the configuration or a plan gives it: a preset, and keys that override it.
        #[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct PolicyKeys {
            /// The defaults to start from.
            pub preset: Option<Preset>,
            $($(#[doc = $doc])+
            #[serde(default, deserialize_with = "given")]
            #[schemars(skip_serializing_if = "Option::is_none")]
            pub $key: Option<$type>,)+
        }

        impl PolicyKeys {
            fn apply(&self, policy: &mut Policy) {
                $(if let Some(value) = &self.$key { policy.$key = value.clone(); })+
            }
        }
    };
}

/// Tells a key set to `null`, which lifts a preset's limit, from a key that is left out.
fn given<'de, T: Deserialize<'de>, D: serde::Deserializer<'de>>(input: D) -> Result<Option<T>, D::Error> {
    T::deserialize(input).map(Some)
}

policy! {
    /// How many rounds may fail before the goal is blocked.
    max_rounds: Budget,
    /// The severities that stop a goal from being verified.
    blocking: Vec<Severity>,
    /// Whether each round needs a reviewer who judged no earlier one.
    fresh_reviewer: bool,
    /// The most goals of a run under way at once.
    max_parallel: Option<std::num::NonZeroUsize>,
    /// The least confidence that a verdict must state.
    min_confidence: Option<Confidence>,
    /// Whether `review` and `verdict` need `--invocation`.
    require_invocation: bool,
    /// Whether the Definition of Ready must be met before `start`.
    require_ready: bool,
    /// Whether the worker must fill in its report before `review`.
    require_report: bool,
    /// Whether every change needs `--actor`.
    require_actor: bool,
    /// How long a claim stays fresh without a heartbeat.
    stale_after: Span,
    /// The only actors allowed, if any are listed.
    actors: Vec<Actor>,
}

impl Default for Policy {
    fn default() -> Self {
        Self::preset(Preset::Default)
    }
}

impl Policy {
    fn preset(preset: Preset) -> Self {
        let (clean, audited) = (preset == Preset::CleanRound, preset == Preset::Audited);
        let minor = clean.then_some(Severity::Minor);
        Self {
            max_rounds: Budget::Rounds(3),
            blocking: [Severity::Blocker, Severity::Important].into_iter().chain(minor).collect(),
            fresh_reviewer: clean,
            max_parallel: std::num::NonZeroUsize::new(5).filter(|_| audited),
            min_confidence: Confidence::try_from(9.0).ok().filter(|_| audited),
            require_invocation: audited,
            require_ready: audited,
            require_report: clean || audited,
            require_actor: clean || audited,
            stale_after: Span(Duration::from_secs(30 * 60)),
            actors: Vec::new(),
        }
    }

    /// The policy that `layers` give, each overriding those before it.
    pub fn resolve(layers: &[&PolicyKeys]) -> Result<Self, String> {
        let preset = layers.iter().rev().find_map(|keys| keys.preset).unwrap_or_default();
        if preset == Preset::CleanRound && layers.iter().all(|keys| keys.max_rounds.is_none()) {
            return Err("the clean-round preset needs maxRounds: a number or \"unlimited\"".to_owned());
        }
        let mut policy = Self::preset(preset);
        layers.iter().for_each(|keys| keys.apply(&mut policy));
        Ok(policy)
    }

    /// Whether `name` may act: it is listed, or no one is.
    pub fn admits(&self, name: &Actor) -> bool {
        self.actors.is_empty() || self.actors.iter().any(|known| known.is(name))
    }

    /// Whether every change must name its actor.
    pub fn wants_actor(&self) -> bool {
        self.require_actor || !self.actors.is_empty()
    }

    /// Whether it asks for verdicts at all.
    pub fn wants_verdict(&self) -> bool {
        self.max_rounds != Budget::Rounds(0)
    }
}
