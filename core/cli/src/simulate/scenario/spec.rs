//! The `Scenario` object as it is written.

use std::path::PathBuf;
use std::time::Duration;

use plimsoll_model::{BadValue, Quantity, Scoring, Time, parse_duration};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::faults::Fault;
use crate::series::{DateOrder, DecimalMark};

#[derive(Deserialize)]
pub struct Object {
    pub spec: Option<Spec>,
}

/// An unknown field is refused, since a misspelt one would silently give another result.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Spec {
    pub description: Option<String>,
    pub start: Option<Text<Time>>,
    pub duration: Option<Text<Span>>,
    pub boot_time: Option<Text<Span>>,
    pub seed: Option<Text<u64>>,
    pub scheduler_scoring: Option<Text<Scoring>>,
    pub flags: Option<Vec<String>>,
    pub load: Option<Vec<Load>>,
    pub faults: Option<Vec<Fault>>,
    pub compare: Option<Vec<Variant>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Load {
    pub workload: String,
    pub resource: Option<Resource>,
    pub metric: Option<Text<String>>,
    pub unit: Option<Text<Amount>>,
    pub per_pod: Option<Text<bool>>,
    pub steps: Option<Vec<Step>>,
    pub csv: Option<PathBuf>,
    pub column: Option<Text<String>>,
    pub time_column: Option<Text<String>>,
    pub date_order: Option<DateOrder>,
    pub decimal_mark: Option<DecimalMark>,
    pub per_replica: Option<Text<f64>>,
    pub min_replicas: Option<Text<u32>>,
    pub max_replicas: Option<Text<u32>>,
    pub ramp: Option<Text<bool>>,
    pub repeat: Option<Text<Span>>,
    pub pod_start_time: Option<Text<Span>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub at: Text<Span>,
    pub replicas: Option<Text<u32>>,
    pub value: Option<Text<Amount>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Resource {
    Cpu,
    Memory,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variant {
    pub name: Option<Text<String>>,
    pub flags: Option<Vec<String>>,
    pub autoscalers: Option<Vec<Override>>,
}

/// The fields of an autoscaler's spec that one run has in place of the manifest's.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Override {
    pub kind: Option<String>,
    pub name: Text<String>,
    pub spec: Map<String, Value>,
}

/// A value that reads the same with quotes and without.
#[derive(Clone, Copy)]
pub struct Text<T>(pub T);

pub trait Field: std::str::FromStr {
    const EXPECTED: &str;
}

macro_rules! fields {
    ($($type:ty: $expected:literal),*) => { $(impl Field for $type { const EXPECTED: &str = $expected; })* };
}

fields! {
    bool: "true or false",
    u32: "a whole number such as 10",
    u64: "a whole number such as 10",
    f64: "a number such as 2.5",
    String: "text",
    Amount: "an amount of zero or more, such as 2.5, 250m or 512Mi",
    Scoring: "LeastAllocated or MostAllocated",
    Span: "a duration such as 90s, 10m, 1h30m or 7d",
    Time: "an RFC 3339 time such as 2026-01-31T09:00:00Z"
}

impl<'de, T: Field> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::String(text) => text,
            other => other.to_string(),
        };
        text.trim().parse().map(Self).map_err(|_| D::Error::custom(BadValue::new(&text, T::EXPECTED)))
    }
}

/// A Kubernetes quantity that is not negative.
#[derive(Clone, Copy)]
pub struct Amount(pub f64);

impl std::str::FromStr for Amount {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let quantity = text.parse::<Quantity>().ok().filter(|quantity| !quantity.is_negative());
        quantity.map(|quantity| Self(quantity.as_f64())).ok_or(())
    }
}

/// A duration as the flags have it, which may begin with whole days: `2d12h`.
#[derive(Clone, Copy)]
pub struct Span(pub Duration);

impl std::str::FromStr for Span {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (days, rest) = text.split_once('d').unwrap_or(("0", text));
        let days = Duration::from_hours(24 * u64::from(days.parse::<u16>().map_err(drop)?));
        let rest =
            if rest.is_empty() && !text.is_empty() { Duration::ZERO } else { parse_duration(rest).map_err(drop)? };
        Ok(Self(days + rest))
    }
}

impl Text<Span> {
    pub fn get(self) -> Duration {
        self.0.0
    }
}
