//! Dates and times of day. jiff parses each against the formats that are listed here.

use std::sync::LazyLock;

use jiff::civil::{self, Date, DateTime};
use jiff::fmt::strtime;
use jiff::tz::Offset;
use plimsoll_model::Time;
use regex::Regex;
use serde::Deserialize;

use super::pattern;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// Punctuation is turned into dashes before a date is tried against these.
const UNAMBIGUOUS_DATES: [&str; 6] = ["%Y-%m-%d", "%Y-%b-%d", "%d-%b-%Y", "%b-%d-%Y", "%d-%b-%y", "%b-%d-%y"];
const DAY_FIRST_DATES: [&str; 2] = ["%d-%m-%Y", "%d-%m-%y"];
const MONTH_FIRST_DATES: [&str; 2] = ["%m-%d-%Y", "%m-%d-%y"];
const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p"];
const ZONES: [&str; 4] = ["", "%:z", "%z", "%:::z"];

/// This splits a cell into an optional weekday, a date and an optional time of day.
static PARTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+)?(?<date>[^:]*?\d)\.?(?:(?:[\s,@T-]|at)+(?<clock>\d\d?:.*))?$",
    )
});
/// This matches the end of a date's field: the rest of a month's name or an ordinal's ending, and punctuation.
static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?<field>\d|[[:alpha:]]{3})[[:alpha:]]*[-/.,\s]+"));

/// Tells whether the text has a date and is no plain number.
pub(super) fn is_dated(text: &str) -> bool {
    let orders = [DateOrder::DayFirst, DateOrder::MonthFirst];
    text.parse::<f64>().is_err() && orders.iter().any(|order| dated(text, *order).is_some())
}

/// Tells whether the text has a date, which may be written as `20260105`.
pub(super) fn is_day(text: &str) -> bool {
    is_dated(text) || (text.len() == 8 && compact(text).is_some())
}

pub(super) fn is_clock(text: &str) -> bool {
    clock(text).is_some()
}

/// Reads a date with an optional time of day.
pub(super) fn dated(text: &str, order: DateOrder) -> Option<Time> {
    let parts = PARTS.captures(text)?;
    let time_of_day = parts.name("clock").map_or(Some(0), |text| clock(text.as_str()))?;
    let date = SEPARATOR.replace_all(&parts["date"], "$field-");
    let numeric = if order == DateOrder::DayFirst { DAY_FIRST_DATES } else { MONTH_FIRST_DATES };
    // `%Y` also takes a year of two digits, which is left to `%y`.
    let read = |format: &&str| Date::strptime(format, &*date).ok().filter(|date| date.year() >= 1000);
    let midnight = match UNAMBIGUOUS_DATES.iter().chain(&numeric).find_map(read) {
        Some(date) => in_utc(date.into())?,
        None => compact(&date).filter(|_| date.len() == 8)?,
    };
    Some(Time(midnight.0 + time_of_day))
}

/// Reads a date with no separators, as far as the day, hour, minute or second.
pub(super) fn compact(text: &str) -> Option<Time> {
    let digits = text.trim_end_matches('Z').replacen('T', "", 1);
    let is_recent = digits.starts_with("20") && digits.bytes().all(|byte| byte.is_ascii_digit());
    (is_recent && matches!(digits.len(), 8 | 10 | 12 | 14)).then_some(())?;
    in_utc(DateTime::strptime("%Y%m%d%H%M%S", format!("{digits:0<14}")).ok()?)
}

/// Reads a time of day as milliseconds after midnight UTC. A time with no zone is taken as UTC.
pub(super) fn clock(text: &str) -> Option<i64> {
    let text = text.replace(char::is_whitespace, "").to_uppercase();
    let text = text.replace("UTC", "").replace("GMT", "").replace('Z', "");
    let mut formats = ZONES.iter().flat_map(|zone| CLOCKS.iter().map(move |clock| format!("{clock}{zone}")));
    let parsed = formats.find_map(|format| strtime::parse(format, &text).ok())?;
    let since_midnight = parsed.to_time().ok()?.duration_since(civil::Time::midnight());
    Some(since_midnight.as_millis() as i64 - i64::from(parsed.offset().map_or(0, Offset::seconds)) * 1000)
}

fn in_utc(time: DateTime) -> Option<Time> {
    Offset::UTC.to_timestamp(time).ok().map(Time::from)
}
