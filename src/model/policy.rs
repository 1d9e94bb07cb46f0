//! The policy: the settings that decide how strict the process is for a goal.

use std::{num::NonZeroUsize, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ids::{Actor, Confidence},
    scope::Grant,
    verdict::Severity,
};

/// A named set of defaults.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Preset {
    /// The lightest process: three commands and a verdict file.
    #[default]
    Default,
    /// Every finding blocks, and each round has a new reviewer.
    CleanRound,
    /// Every step leaves a receipt that names who took it.
    Audited,
}

/// How many rounds may fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", expecting = "expected a whole number or \"unlimited\"")]
pub enum Budget {
    /// Any number of rounds may fail.
    Unlimited,
    /// This many rounds may fail. With 0, no verdict is required.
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
        match humantime::parse_duration(text) {
            Ok(duration) => Ok(Self(duration)),
            Err(_) => Err(format!("{text:?} is not a length of time such as 90s, 30m or 2h")),
        }
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl std::fmt::Display for Span {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

/// Defines two structs from one list of keys: `Policy`, in which every key has a value, and
/// `PolicyKeys`, in which each key is optional. An attribute after `=` applies to the field of `Policy`.
macro_rules! policy {
    ($($(#[doc = $doc:literal])+ $key:ident: $type:ty $(= $stored:meta)?,)+) => {
        /// The rules that apply to a goal. They are pinned when the goal is created.
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub struct Policy { $($(#[doc = $doc])+ $(#[$stored])? pub $key: $type,)+ }

        /// A policy as written in the configuration or in a plan: a preset, and keys that override the preset.
        #[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct PolicyKeys {
            /// The defaults to start from.
            pub preset: Option<Preset>,
            $($(#[doc = $doc])+
            #[serde(default, deserialize_with = "present_even_if_null")]
            #[schemars(skip_serializing_if = "Option::is_none")]
            pub $key: Option<$type>,)+
        }

        impl PolicyKeys {
            fn apply_to(&self, policy: &mut Policy) {
                $(if let Some(value) = &self.$key { policy.$key = value.clone(); })+
            }
        }
    };
}

/// Reads `null` as `Some(None)`. A key set to `null` removes the preset's limit, whereas a key that is
/// left out keeps the limit, and serde would read both as `None`.
fn present_even_if_null<'de, T: Deserialize<'de>, D: serde::Deserializer<'de>>(
    input: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(input).map(Some)
}

policy! {
    /// How many rounds may fail before the goal is blocked.
    max_rounds: Budget,
    /// The severities that stop a goal from being verified.
    blocking: Vec<Severity>,
    /// Whether each round needs a reviewer who has not reviewed an earlier round.
    fresh_reviewer: bool,
    /// How many of a run's goals may be under way at once.
    max_parallel: Option<NonZeroUsize>,
    /// A verdict must state at least this confidence.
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
    /// The actors who may make changes. If the list is empty, anyone may.
    actors: Vec<Actor>,
    /// The paths that `drive` may add to a goal's scope when its worker asks for them.
    grant: Grant = serde(default, skip_serializing_if = "Grant::is_empty"),
}

impl Default for Policy {
    fn default() -> Self {
        Self::preset(Preset::Default)
    }
}

impl Policy {
    fn preset(preset: Preset) -> Self {
        let default = Self {
            max_rounds: Budget::Rounds(3),
            blocking: vec![Severity::Blocker, Severity::Important],
            fresh_reviewer: false,
            max_parallel: None,
            min_confidence: None,
            require_invocation: false,
            require_ready: false,
            require_report: false,
            require_actor: false,
            stale_after: Span(Duration::from_secs(30 * 60)),
            actors: Vec::new(),
            grant: Grant::default(),
        };
        match preset {
            Preset::Default => default,
            Preset::CleanRound => Self {
                blocking: vec![Severity::Blocker, Severity::Important, Severity::Minor],
                fresh_reviewer: true,
                require_report: true,
                require_actor: true,
                ..default
            },
            Preset::Audited => Self {
                max_parallel: NonZeroUsize::new(5),
                min_confidence: Confidence::try_from(9.0).ok(),
                require_invocation: true,
                require_ready: true,
                require_report: true,
                require_actor: true,
                ..default
            },
        }
    }

    /// Merges `layers` into one policy. A later layer overrides an earlier one.
    pub fn resolve(layers: &[&PolicyKeys]) -> Result<Self, String> {
        let preset = layers.iter().rev().find_map(|keys| keys.preset).unwrap_or_default();
        if preset == Preset::CleanRound && layers.iter().all(|keys| keys.max_rounds.is_none()) {
            return Err("the clean-round preset needs maxRounds: a number or \"unlimited\"".to_owned());
        }
        let mut policy = Self::preset(preset);
        for keys in layers {
            keys.apply_to(&mut policy);
        }
        Ok(policy)
    }

    /// Whether `name` may make changes. Anyone may if the policy lists no actors.
    pub fn allows_actor(&self, name: &Actor) -> bool {
        self.actors.is_empty() || self.actors.iter().any(|known| known.is(name))
    }

    /// Whether every change must name its actor.
    pub fn requires_actor(&self) -> bool {
        self.require_actor || !self.actors.is_empty()
    }

    /// Whether a round needs a verdict. A `maxRounds` of 0 turns verdicts off.
    pub fn requires_verdict(&self) -> bool {
        self.max_rounds != Budget::Rounds(0)
    }
}
