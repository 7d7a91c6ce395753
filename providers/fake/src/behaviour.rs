//! How a group behaves, and fails, by its NodeGroup's `fake.plimsoll.dev/` annotations.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_model::{
    BadValue, CapacityType, Effect, Headroom, OfferingKey, Resources, Taint, nearest_spelling, parse_duration,
};

pub const PREFIX: &str = "fake.plimsoll.dev/";
/// Every call of a provider must end.
const LONGEST_CALL_DELAY: Duration = Duration::from_mins(2);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Behaviour {
    pub boot_time: Duration,
    /// Amounts that real nodes have in place of the template's.
    pub allocatable: Resources,
    pub startup_taint: Option<Taint>,
    /// This counts from when the node is ready, as does `gpu_delay`.
    pub startup_taint_time: Duration,
    pub gpu_delay: Duration,
    pub stock: Stock,
    pub quota: Option<u32>,
    pub sold_out: Offerings,
    pub no_quota: Offerings,
    pub never_registers: bool,
    pub call_delay: Duration,
    pub call_failure: Option<CallFailure>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stock {
    #[default]
    Plenty,
    SoldOut,
    /// Requests are accepted, and nothing comes of them.
    SilentlySoldOut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallFailure {
    Error,
    Throttled,
    Denied,
    /// Writes take effect and are answered with an error.
    LostReply,
    /// The group cannot be read.
    Listing,
}

/// Patterns of `TYPE/ZONE/CAPACITY-TYPE`. A part that is `*`, or is left off the end, matches any.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Offerings(Vec<Vec<String>>);

impl Offerings {
    fn parse(text: &str) -> Result<Self, BadValue> {
        let pattern = |pattern: &str| {
            let parts: Vec<_> = pattern.split('/').map(String::from).collect();
            match &parts[..] {
                [_] | [_, _] => Ok(parts),
                [_, _, terms] if terms == "*" || terms.parse::<CapacityType>().is_ok() => Ok(parts),
                _ => Err(BadValue::new(pattern, "a type or an offering, such as m6i.large or */us-east-1a/spot")),
            }
        };
        text.split(',').map(str::trim).filter(|it| !it.is_empty()).map(pattern).collect::<Result<_, _>>().map(Self)
    }

    pub fn include(&self, key: &OfferingKey) -> bool {
        let parts = [key.instance_type.as_str(), key.zone.as_str(), key.capacity_type.as_str()];
        self.0.iter().any(|pattern| pattern.iter().zip(parts).all(|(wanted, part)| wanted == "*" || wanted == part))
    }
}

type Setter = fn(&mut Behaviour, &str) -> Result<(), BadValue>;

const SETTINGS: [(&str, Setter); 12] = [
    ("boot-time", |it, text| parse_duration(text).map(|value| it.boot_time = value)),
    ("allocatable", |it, text| parse_amounts(text).map(|value| it.allocatable = value)),
    ("startup-taint", |it, text| parse_taint(text).map(|value| it.startup_taint = Some(value))),
    ("startup-taint-time", |it, text| parse_duration(text).map(|value| it.startup_taint_time = value)),
    ("gpu-delay", |it, text| parse_duration(text).map(|value| it.gpu_delay = value)),
    ("stock-out", |it, text| {
        let choices = [("true", Stock::SoldOut), ("false", Stock::Plenty), ("silent", Stock::SilentlySoldOut)];
        choose(text, &choices).map(|value| it.stock = value)
    }),
    ("quota", |it, text| {
        text.parse().map(|value| it.quota = Some(value)).map_err(|_| BadValue::new(text, "a number of nodes"))
    }),
    ("sold-out", |it, text| Offerings::parse(text).map(|value| it.sold_out = value)),
    ("no-quota", |it, text| Offerings::parse(text).map(|value| it.no_quota = value)),
    ("never-register", |it, text| {
        choose(text, &[("true", true), ("false", false)]).map(|value| it.never_registers = value)
    }),
    ("call-delay", |it, text| {
        let delay = parse_duration(text).ok().filter(|delay| *delay <= LONGEST_CALL_DELAY);
        delay.map(|value| it.call_delay = value).ok_or_else(|| BadValue::new(text, "a duration of at most 2m"))
    }),
    ("fail-calls", |it, text| {
        let choices = [
            ("error", CallFailure::Error),
            ("throttled", CallFailure::Throttled),
            ("denied", CallFailure::Denied),
            ("lost-reply", CallFailure::LostReply),
            ("listing", CallFailure::Listing),
        ];
        choose(text, &choices).map(|value| it.call_failure = Some(value))
    }),
];

impl Behaviour {
    /// Returns the behaviour, and a warning for each annotation that cannot be used.
    pub fn read(annotations: &BTreeMap<String, String>) -> (Self, Vec<String>) {
        let mut behaviour = Self::default();
        let own = annotations.iter().filter_map(|(key, value)| Some((key.strip_prefix(PREFIX)?, value.trim())));
        let warnings = own.filter_map(|(key, value)| match SETTINGS.iter().find(|(known, _)| *known == key) {
            Some((_, set)) => set(&mut behaviour, value).err().map(|bad| format!("{PREFIX}{key}: {bad}")),
            None => Some(match nearest_spelling(key, SETTINGS.map(|(known, _)| known)) {
                Some(nearest) => format!("{PREFIX}{key} is not a setting; did you mean {PREFIX}{nearest}?"),
                None => format!("{PREFIX}{key} is not a setting"),
            }),
        });
        let warnings = warnings.collect();
        (behaviour, warnings)
    }
}

fn choose<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, BadValue> {
    choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, value)| *value).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        BadValue::new(text, format!("one of {}", words.join(", ")))
    })
}

fn parse_amounts(text: &str) -> Result<Resources, BadValue> {
    match text.parse() {
        Ok(Headroom::Amount(amounts)) => Ok(amounts),
        _ => Err(BadValue::new(text, "amounts such as cpu=3500m,memory=7Gi")),
    }
}

fn parse_taint(text: &str) -> Result<Taint, BadValue> {
    let (pair, effect) = text
        .split_once(':')
        .map_or(Ok((text, Effect::NoSchedule)), |(pair, effect)| effect.parse().map(|effect| (pair, effect)))?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    let taint = (!key.is_empty()).then(|| Taint::new(key, value, effect));
    taint.ok_or_else(|| BadValue::new(text, "a taint such as example.com/starting=true:NoSchedule"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offerings_are_chosen_by_any_of_their_parts() {
        let key =
            OfferingKey { instance_type: "m6i.large".into(), zone: "a".into(), capacity_type: CapacityType::Spot };
        let includes = |text| Offerings::parse(text).ok().map(|offerings| offerings.include(&key));
        assert_eq!(["m6i.large", "c5.large, */a", "*/*/spot"].map(includes), [Some(true); 3]);
        assert_eq!(["", "m6i", "*/b/spot", "m6i.large/a/on-demand"].map(includes), [Some(false); 4]);
        assert_eq!(["*/*/cheap", "a/b/spot/c"].map(includes), [None; 2]);
    }

    #[test]
    fn a_bad_annotation_is_named_and_the_rest_hold() {
        let annotations =
            [("boot_time", "5s"), ("quota", "many"), ("stock-out", " True"), ("startup-taint", "a/b=c:NoExecute")];
        let (behaviour, warnings) =
            Behaviour::read(&annotations.map(|(key, value)| (format!("{PREFIX}{key}"), value.to_owned())).into());
        let startup_taint = Some(Taint::new("a/b", "c", Effect::NoExecute));
        assert_eq!(behaviour, Behaviour { stock: Stock::SoldOut, startup_taint, ..Behaviour::default() });
        assert_eq!(
            warnings,
            [
                "fake.plimsoll.dev/boot_time is not a setting; did you mean fake.plimsoll.dev/boot-time?",
                "fake.plimsoll.dev/quota: \"many\" is not a number of nodes",
            ]
        );
    }
}
