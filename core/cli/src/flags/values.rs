//! Flag values, in the spellings that Cluster Autoscaler's users write.

use std::time::Duration;

use plimsoll_model::{BadValue, Bounds, Name, parse_duration};

pub type Parsed<T> = Result<T, BadValue>;

pub fn switch(text: &str) -> Parsed<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err(BadValue::new(text, "true or false")),
    }
}

pub fn integer(text: &str) -> Parsed<i64> {
    text.parse().map_err(|_| BadValue::new(text, "a whole number in decimal digits"))
}

/// Cluster Autoscaler takes a negative count, and treats it as zero.
pub fn count(text: &str) -> Parsed<u32> {
    Ok(u32::try_from(integer(text)?.max(0)).unwrap_or(u32::MAX))
}

/// A count where zero means no limit.
pub fn limit(text: &str) -> Parsed<Option<u32>> {
    Ok(Some(count(text)?).filter(|limit| *limit > 0))
}

pub fn priority(text: &str) -> Parsed<i32> {
    Ok(integer(text)?.clamp(i32::MIN.into(), i32::MAX.into()) as i32)
}

pub fn number(text: &str) -> Parsed<f64> {
    text.parse().ok().filter(|number: &f64| !number.is_nan()).ok_or_else(|| BadValue::new(text, "a number such as 0.5"))
}

pub fn fraction(text: &str) -> Parsed<f64> {
    let fraction = number(text).ok().filter(|number| (0.0..=1.0).contains(number));
    fraction.ok_or_else(|| BadValue::new(text, "a fraction from 0 to 1, such as 0.05"))
}

/// A negative wait is over at once.
pub fn duration(text: &str) -> Parsed<Duration> {
    match text.strip_prefix('-').map(parse_duration) {
        Some(Ok(_)) => Ok(Duration::ZERO),
        _ => parse_duration(text),
    }
}

pub fn period(text: &str) -> Parsed<Duration> {
    let period = Some(duration(text)?).filter(|period| !period.is_zero());
    period.ok_or_else(|| BadValue::new(text, "a duration above zero, such as 10s"))
}

pub fn seconds(text: &str) -> Parsed<Duration> {
    Ok(Duration::from_secs(count(text)?.into()))
}

pub fn text(text: &str) -> Parsed<&str> {
    Ok(text)
}

/// Go has no absent string, so an empty one stands for it.
pub fn optional<T: for<'a> From<&'a str>>(text: &str) -> Parsed<Option<T>> {
    Ok((!text.is_empty()).then(|| text.into()))
}

pub fn one<T: for<'a> From<&'a str>>(text: &str) -> Parsed<[T; 1]> {
    Ok([text.into()])
}

pub fn names(text: &str) -> Parsed<Vec<Name>> {
    Ok(text.split(',').filter(|name| !name.is_empty()).map(Name::from).collect())
}

/// The value becomes part of a URL, so it must be a name and nothing more.
pub fn object_name(text: &str) -> Parsed<&str> {
    let inner = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let sound = text.starts_with(inner) && text.ends_with(inner) && text.chars().all(|c| inner(c) || "-.".contains(c));
    sound.then_some(text).ok_or_else(|| BadValue::new(text, "a name of lower-case letters, digits, '-' and '.'"))
}

pub fn bounds(text: &str) -> Parsed<Bounds> {
    let both =
        text.split_once(':').and_then(|(min, max)| Some(Bounds { min: min.parse().ok()?, max: max.parse().ok()? }));
    let ordered = both.filter(|bounds| (0..=bounds.max).contains(&bounds.min));
    ordered.ok_or_else(|| BadValue::new(text, "MIN:MAX with 0 <= MIN <= MAX, such as 0:1000"))
}

pub fn gpu_bounds(text: &str) -> Parsed<[(Name, Bounds); 1]> {
    let parsed = text.split_once(':').and_then(|(kind, range)| Some([(kind.into(), bounds(range).ok()?)]));
    parsed.ok_or_else(|| BadValue::new(text, "TYPE:MIN:MAX, such as nvidia-tesla-t4:0:16"))
}

pub fn priority_tiers(text: &str) -> Parsed<Vec<(i32, Duration)>> {
    let tier = |pair: &str| {
        let (priority, seconds) = pair.split_once(':')?;
        Some((priority.parse().ok()?, Duration::from_secs(seconds.parse::<u32>().ok()?.into())))
    };
    let tiers: Option<Vec<_>> = text.split(',').map(tier).collect();
    let mut tiers = tiers.ok_or_else(|| BadValue::new(text, "a list of PRIORITY:SECONDS, such as 10000:20,0:60"))?;
    tiers.sort_unstable();
    Ok(tiers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_are_decimal() {
        let cases = [("0", 0), ("-10", -10), ("+7", 7), ("010", 10)];
        for (text, value) in cases {
            assert_eq!(integer(text), Ok(value), "{text}");
        }
        for text in ["", "-", "1.5", "1e3", "--1", "0x1F", "1_000", "99999999999999999999"] {
            assert!(integer(text).is_err(), "{text}");
        }
    }

    #[test]
    fn negative_counts_and_waits_are_zero() {
        assert_eq!((count("-1"), limit("-1"), duration("-5s")), (Ok(0), Ok(None), Ok(Duration::ZERO)));
        assert!(duration("-5").is_err() && period("0").is_err());
    }
}
