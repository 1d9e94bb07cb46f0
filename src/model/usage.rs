//! What agents have used: tokens, and money where their host reports it.

use std::{
    fmt,
    iter::Sum,
    ops::{Add, AddAssign},
    str::FromStr,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MILLIONTHS: f64 = 1_000_000.0;

/// An amount in US dollars. It is kept in millionths, so that sums are exact.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64", into = "f64")]
#[schemars(inline, with = "f64")]
pub struct Dollars(u64);

impl TryFrom<f64> for Dollars {
    type Error = String;

    fn try_from(amount: f64) -> Result<Self, String> {
        if amount.is_finite() && amount >= 0.0 {
            Ok(Self((amount * MILLIONTHS).round() as u64))
        } else {
            Err(format!("{amount} is not an amount of dollars"))
        }
    }
}

impl From<Dollars> for f64 {
    fn from(amount: Dollars) -> Self {
        amount.0 as f64 / MILLIONTHS
    }
}

impl FromStr for Dollars {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().trim_start_matches('$').parse::<f64>() {
            Ok(amount) => amount.try_into(),
            Err(_) => Err(format!("{text:?} is not an amount of dollars, such as 20 or 7.50")),
        }
    }
}

/// Shows cents, or four decimals if that would show nothing.
impl fmt::Display for Dollars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = if (1..10_000).contains(&self.0) { 4 } else { 2 };
        write!(f, "${:.decimals$}", f64::from(*self))
    }
}

/// The tokens and the cost of one agent run, or the total of several.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// The tokens that the model read, including those from its cache.
    pub input_tokens: u64,
    /// The tokens that the model wrote, including its reasoning.
    pub output_tokens: u64,
    /// The cost in US dollars, as far as the hosts report one.
    pub cost_usd: Option<Dollars>,
}

impl Usage {
    /// Input and output together.
    pub fn tokens(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// Whether nothing was reported.
    pub fn is_empty(&self) -> bool {
        self.tokens() == 0 && self.cost_usd.is_none_or(|cost| cost.0 == 0)
    }

    /// What this total has gained since it was `earlier`.
    pub(crate) fn since(self, earlier: Self) -> Self {
        let earlier_cost = earlier.cost_usd.unwrap_or_default();
        Self {
            input_tokens: self.input_tokens.saturating_sub(earlier.input_tokens),
            output_tokens: self.output_tokens.saturating_sub(earlier.output_tokens),
            cost_usd: self.cost_usd.map(|cost| Dollars(cost.0.saturating_sub(earlier_cost.0))),
        }
    }

    /// The larger of each figure, from two reports on the same agent run.
    pub(crate) fn at_least(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.max(other.input_tokens),
            output_tokens: self.output_tokens.max(other.output_tokens),
            cost_usd: self.cost_usd.max(other.cost_usd),
        }
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let costs = self.cost_usd.into_iter().chain(other.cost_usd);
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cost_usd: costs.reduce(|a, b| Dollars(a.0.saturating_add(b.0))),
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

/// As in `12,600 tokens, $0.06`.
impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} tokens", indicatif::HumanCount(self.tokens()))?;
        match self.cost_usd {
            Some(cost) => write!(f, ", {cost}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_total_is_exact_and_has_a_cost_only_if_some_host_reported_one() {
        let run = |cost: Option<&str>| Usage {
            input_tokens: 1000,
            output_tokens: 50,
            cost_usd: cost.map(|cost| cost.parse().unwrap()),
        };
        let total: Usage = [run(Some("0.1")), run(None), run(Some("$0.2"))].into_iter().sum();
        assert_eq!(serde_json::json!(total)["costUsd"], 0.3);
        assert_eq!(total.to_string(), "3,150 tokens, $0.30");
        assert_eq!((run(None) + run(None)).to_string(), "2,100 tokens");
    }

    #[test]
    fn an_amount_is_never_negative_or_infinite() {
        for bad in ["-1", "inf", "NaN", "7,50", ""] {
            assert!(bad.parse::<Dollars>().is_err(), "{bad}");
        }
    }
}
