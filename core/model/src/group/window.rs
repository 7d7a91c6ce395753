use std::fmt;
use std::str::FromStr;

use jiff::ToSpan;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use serde::{Deserialize, Serialize};

use crate::{BadValue, Time};

/// When nodes may be drained: spans such as `Mon-Fri 22:00-06:00 Europe/Berlin`, joined by `;`.
///
/// The days may be left out, for every day, or the hours, for all day. A span that passes midnight
/// belongs to the day on which it begins. The time zone is required, so that nobody has to guess it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Window {
    text: String,
    spans: Vec<Span>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Span {
    /// The days begin with Monday.
    days: [bool; 7],
    /// The start and the end are in minutes after midnight.
    start: i32,
    end: i32,
    zone: TimeZone,
}

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const MINUTES_IN_A_DAY: i32 = 24 * 60;
const EXAMPLES: &str = "\"Mon-Fri 22:00-06:00 Europe/Berlin\" or \"Sat,Sun UTC\"";

impl Window {
    pub fn is_open(&self, now: Time) -> bool {
        self.spans.iter().any(|span| span.contains(now))
    }

    /// When a window that is shut at `now` opens.
    pub fn next_opening(&self, now: Time) -> Option<Time> {
        self.spans.iter().flat_map(|span| span.possible_starts(now)).filter(|at| *at > now && self.is_open(*at)).min()
    }
}

impl Span {
    /// Lists the times at which the span may begin. It looks two weeks ahead, because a change of the clocks can skip
    /// a short span. Such a change can also begin one.
    fn possible_starts(&self, now: Time) -> impl Iterator<Item = Time> {
        let days = self.zone.to_datetime(now.timestamp()).start_of_day().series(1.day()).take(15);
        let local = days.filter_map(|midnight| midnight.checked_add(self.start.minutes()).ok());
        let starts = local.map(|start| self.zone.to_ambiguous_timestamp(start));
        let change = self.zone.following(now.timestamp()).take(1).map(|change| change.timestamp());
        starts.flat_map(|start| [start.earlier(), start.later()]).flatten().chain(change).map(Time::from)
    }

    fn contains(&self, now: Time) -> bool {
        let local = self.zone.to_datetime(now.timestamp());
        let day = usize::from(local.weekday().to_monday_zero_offset().unsigned_abs());
        let minute = i32::from(local.hour()) * 60 + i32::from(local.minute());
        if self.start < self.end {
            return self.days[day] && (self.start..self.end).contains(&minute);
        }
        (self.days[day] && minute >= self.start) || (self.days[(day + 6) % 7] && minute < self.end)
    }

    fn parse(text: &str) -> Result<Self, BadValue> {
        let incomplete = || BadValue::new(text.trim(), format!("days, hours and a time zone, such as {EXAMPLES}"));
        let mut words: Vec<_> = text.split_whitespace().collect();
        let last = words.pop().ok_or_else(incomplete)?;
        let zone =
            TimeZoneDatabase::bundled().get(last).map_err(|_| match is_like_hours(last) || days(last).is_ok() {
                true => BadValue::new(text.trim(), "followed by a time zone, such as Europe/Berlin or UTC"),
                false => BadValue::new(last, "a time zone such as Europe/Berlin or UTC"),
            })?;
        let (start, end) = match words.pop_if(|word| is_like_hours(word)) {
            Some(range) => hours(range)?,
            None if words.is_empty() => return Err(incomplete()),
            None => (0, MINUTES_IN_A_DAY),
        };
        let days = if words.is_empty() { [true; 7] } else { days(&words.concat())? };
        Ok(Self { days, start, end, zone })
    }
}

fn is_like_hours(word: &str) -> bool {
    word.contains(':') || word.starts_with(|first: char| first.is_ascii_digit())
}

fn hours(range: &str) -> Result<(i32, i32), BadValue> {
    match range.split_once('-').and_then(|(start, end)| minutes(start).zip(minutes(end))) {
        None => Err(BadValue::new(range, "a range of hours within 00:00-24:00, such as 08:00-18:00")),
        Some((start, end)) if start == end => {
            Err(BadValue::new(range, "a range of hours, since it ends as it begins; all day is 00:00-24:00"))
        }
        Some(both) => Ok(both),
    }
}

fn days(list: &str) -> Result<[bool; 7], BadValue> {
    let named = |name: &str| day(name).ok_or_else(|| BadValue::new(name, format!("a day, as in {EXAMPLES}")));
    let mut days = [false; 7];
    for range in list.split_terminator(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (named(first)?, named(last)?);
        (0..=(last + 7 - first) % 7).for_each(|offset| days[(first + offset) % 7] = true);
    }
    Ok(days)
}

fn day(name: &str) -> Option<usize> {
    DAYS.iter().position(|day| name.len() >= 3 && day.starts_with(&name.to_lowercase()))
}

fn minutes(clock: &str) -> Option<i32> {
    let (hour, minute) = clock.split_once(':')?;
    let (hour, minute) = (i32::from(hour.parse::<u8>().ok()?), i32::from(minute.parse::<u8>().ok()?));
    Some(hour * 60 + minute).filter(|total| minute < 60 && *total <= MINUTES_IN_A_DAY)
}

impl FromStr for Window {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let spans = text.trim_end_matches(';').split(';').map(Span::parse).collect::<Result<_, _>>()?;
        Ok(Self { text: text.into(), spans })
    }
}

impl TryFrom<String> for Window {
    type Error = BadValue;

    fn try_from(text: String) -> Result<Self, BadValue> {
        text.parse()
    }
}

impl From<Window> for String {
    fn from(window: Window) -> Self {
        window.text
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_night_belongs_to_the_day_it_begins_on_in_local_time() {
        let window: Window = "Mon-Fri 22:00-06:00 Europe/Berlin; Sun UTC".parse().unwrap();
        let cases = [
            ("2026-01-09T21:00:00Z", true),  // Friday 22:00 in winter
            ("2026-01-09T20:59:00Z", false), // a minute before
            ("2026-07-10T20:00:00Z", true),  // Friday 22:00 in summer
            ("2026-01-10T04:59:00Z", true),  // Saturday 05:59
            ("2026-01-10T21:30:00Z", false), // Saturday night
            ("2026-01-11T12:00:00Z", true),  // Sunday
            ("2026-01-12T03:00:00Z", false), // Monday 04:00, which is Sunday's night
        ];
        for (time, open) in cases {
            assert_eq!(window.is_open(time.parse().unwrap()), open, "{time}");
        }
    }

    #[test]
    fn the_next_opening_is_in_local_time_and_skips_an_hour_that_does_not_exist() {
        for (window, now, opening) in [
            ("Mon-Fri 22:00-06:00 Europe/Berlin", "2026-01-10T12:00:30Z", "2026-01-12T21:00:00Z"),
            ("Sun 02:00-03:00 Europe/Berlin", "2026-03-22T12:00:00Z", "2026-04-05T00:00:00Z"),
            ("Sun 02:30-04:00 Europe/Berlin", "2026-03-22T12:00:00Z", "2026-03-29T01:00:00Z"),
        ] {
            let window: Window = window.parse().unwrap();
            assert_eq!(window.next_opening(now.parse().unwrap()), opening.parse().ok());
        }
    }

    #[test]
    fn the_wrong_part_of_a_window_is_named() {
        for (text, named) in [
            ("", "\"\" is not days, hours and a time zone"),
            ("UTC", "\"UTC\" is not days, hours and a time zone"),
            ("22:00-06:00", "\"22:00-06:00\" is not followed by a time zone"),
            ("Mon UTC; Sat,Sun", "\"Sat,Sun\" is not followed by a time zone"),
            ("22:00-06:00 Mars/Olympus", "\"Mars/Olympus\" is not a time zone"),
            ("25:00-26:00 UTC", "\"25:00-26:00\" is not a range of hours within"),
            ("Mon-Fri 8-18 UTC", "\"8-18\" is not a range of hours within"),
            ("08:00-08:00 UTC", "it ends as it begins"),
            ("Mo 1:00-2:00 UTC", "\"Mo\" is not a day"),
        ] {
            let message = text.parse::<Window>().unwrap_err().to_string();
            assert!(message.contains(named), "{text}: {message}");
        }
    }
}
