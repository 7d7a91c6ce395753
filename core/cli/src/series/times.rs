//! A column of times: dates, Unix times, durations or counts of some unit.

use plimsoll_model::{Time, parse_duration};

use super::dates::{DateOrder, clock, compact, dated, is_dated};
use super::{Cell, CellProblem, SeriesError, only_reading, read_all};

/// The words by which a column's title gives the unit of plain numbers, with that unit in milliseconds.
const UNITS: [(&[&str], f64); 5] = [
    (&["ms", "millis", "milliseconds"], 1.0),
    (&["s", "sec", "secs", "second", "seconds"], 1000.0),
    (&["min", "mins", "minute", "minutes"], 60_000.0),
    (&["h", "hour", "hours"], 3_600_000.0),
    (&["day", "days"], 86_400_000.0),
];
/// Unix times from 2001 to 2286.
const UNIX_SECONDS: std::ops::Range<f64> = 1e9..1e10;
/// Seconds, and their thousandths down to nanoseconds, in milliseconds.
const UNIX_UNITS: [f64; 4] = [1e3, 1.0, 1e-3, 1e-6];

pub(super) fn words(title: &str) -> impl Iterator<Item = String> {
    title.split(|c: char| !c.is_alphabetic()).map(str::to_lowercase)
}

fn unit_of(title: &str) -> Option<f64> {
    words(title).find_map(|word| UNITS.iter().find(|(names, _)| names.contains(&word.as_str()))).map(|(_, unit)| *unit)
}

pub(super) fn is_title(title: &str) -> bool {
    let is_rate = title.contains('/') || words(title).any(|word| word == "per");
    let names_time = words(title).any(|word| ["time", "timestamp", "ts", "epoch", "offset"].contains(&word.as_str()));
    names_time || (unit_of(title).is_some() && !is_rate)
}

/// Tells whether the text is a time and no plain number.
pub(super) fn is_time(text: &str) -> bool {
    (text.parse::<f64>().is_err() && offset(text).is_some()) || is_dated(text)
}

pub(super) fn is_unix(text: &str) -> bool {
    text.parse().is_ok_and(|count| UNIX_UNITS.iter().any(|unit| is_unix_in(*unit, count)))
}

fn is_unix_in(unit: f64, count: f64) -> bool {
    UNIX_SECONDS.contains(&(count * unit / 1000.0))
}

/// Returns the times, and whether they are dates. The first cell decides what the rest must be.
pub(super) fn read(
    cells: &[Cell<'_>],
    title: &str,
    order: Option<DateOrder>,
) -> Result<(Vec<Time>, bool), SeriesError> {
    let first = cells.first().map_or("", |cell| cell.text);
    // `2026011509` is also a Unix time, in 2034, but few of those in a row look like dates.
    let says_unix = words(title).any(|word| word == "unix" || word == "epoch");
    if !says_unix && 2 * cells.iter().filter(|cell| compact(cell.text).is_some()).count() >= cells.len() {
        let unreadable = |at: usize| cells[at].error(CellProblem::NotACompactDate);
        return Ok((read_all(cells, compact).map_err(unreadable)?, true));
    }
    if cells.iter().take(2).all(|cell| cell.text.parse::<f64>().is_ok()) {
        return read_counts(cells, title);
    }
    if offset(first).is_some() {
        let times = read_all(cells, offset).map_err(|at| cells[at].error(CellProblem::NotAnOffset))?;
        return Ok((times, false));
    }
    let reading = |own| read_all(cells, |text| dated(text, order.unwrap_or(own)));
    let times = only_reading(
        cells,
        [DateOrder::DayFirst, DateOrder::MonthFirst].map(reading),
        CellProblem::NotADate,
        CellProblem::AmbiguousDate,
    )?;
    Ok((times, true))
}

/// Reads Unix times, or counts of the unit that the title names.
fn read_counts(cells: &[Cell<'_>], title: &str) -> Result<(Vec<Time>, bool), SeriesError> {
    let counts = read_all(cells, |text| text.parse().ok().filter(|count| (0.0..1e19).contains(count)));
    let counts: Vec<f64> = counts.map_err(|at| cells[at].error(CellProblem::NotACount))?;
    let unix_unit = UNIX_UNITS.into_iter().find(|unit| counts.iter().all(|count| is_unix_in(*unit, *count)));
    let unit = unix_unit.or_else(|| unit_of(title)).ok_or_else(|| cells[0].error(CellProblem::NoTimeUnit))?;
    Ok((counts.iter().map(|count| Time((count * unit).round() as i64)).collect(), unix_unit.is_some()))
}

/// Reads a duration, or a time of the first day.
fn offset(text: &str) -> Option<Time> {
    parse_duration(text).ok().map(|duration| Time(0) + duration).or_else(|| clock(text).map(Time))
}
