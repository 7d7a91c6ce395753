//! A load over time, from CSV as people and their tools save it.

mod columns;
mod dates;
mod error;
mod numbers;
mod table;
#[cfg(test)]
mod tests;
mod times;
pub mod usage;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use plimsoll_model::Time;

use self::columns::Columns;
pub use self::dates::DateOrder;
use self::error::{CellProblem, SeriesError};
pub use self::numbers::DecimalMark;
use self::table::Table;

const LARGEST_FILE_MIB: u64 = 64;
const HOUR_MILLIS: i64 = 3_600_000;

/// The scenario's answers to what a file may leave ambiguous.
#[derive(Clone, Copy, Default)]
pub struct Hints<'a> {
    pub column: Option<&'a str>,
    pub time_column: Option<&'a str>,
    pub date_order: Option<DateOrder>,
    pub decimal_mark: Option<DecimalMark>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// The points are in order of time, and there is at least one.
    pub points: Vec<(Time, f64)>,
    /// If this is false, the times count from the scenario's start.
    pub is_dated: bool,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy)]
struct Cell<'a> {
    line: usize,
    text: &'a str,
}

impl Cell<'_> {
    fn error(self, problem: CellProblem) -> SeriesError {
        SeriesError::Cell { line: self.line, text: self.text.chars().take(60).collect(), problem }
    }
}

impl Series {
    pub fn read(path: &Path, hints: Hints<'_>) -> Result<Self, SeriesError> {
        Self::parse(&read_file(path)?, hints)
    }

    fn parse(bytes: &[u8], hints: Hints<'_>) -> Result<Self, SeriesError> {
        let table = Table::parse(&encoding_rs::UTF_8.decode(bytes).0)?;
        let columns = Columns::choose(&table, hints)?;
        let (texts, mut moments, mut amounts, mut skipped) =
            (columns.moments(&table), Vec::new(), Vec::new(), Vec::new());
        for (text, amount) in texts.iter().zip(table.column(columns.value)) {
            let moment = Cell { text, ..amount };
            // Such a row is a total, a note below the data, or a sample that was not taken.
            if !has_digit(moment.text) || !has_digit(amount.text) {
                skipped.push(moment.line);
            } else {
                moments.push(moment);
                amounts.push(amount);
            }
        }
        if moments.is_empty() {
            return Err(SeriesError::NoCompleteRow);
        }
        let (times, is_dated) = times::read(&moments, table.title(columns.time), hints.date_order)?;
        let values = numbers::read(&amounts, hints.decimal_mark, table.delimiter)?;

        let mut rows: Vec<_> = times.into_iter().zip(values).zip(moments).collect();
        rows.sort_by_key(|((time, _), _)| *time);
        rows.dedup_by_key(|(point, _)| *point);
        let mut repeats = rows.array_windows().filter(|[(a, _), (b, _)]| a.0 == b.0);
        if let Some([((time, _), first), (_, second)]) = repeats.next() {
            // Clocks go back at night, and by an hour.
            let is_night =
                matches!(time.0.div_euclid(HOUR_MILLIS).rem_euclid(24), 23 | 0..=3) && first.text.contains(':');
            let problem =
                match is_dated && is_night && repeats.all(|[((later, _), _), _]| later.0 - time.0 < HOUR_MILLIS) {
                    true => CellProblem::RepeatedLocalTime(first.line),
                    false => CellProblem::RepeatedTime(first.line),
                };
            return Err(second.error(problem));
        }
        let warning = skipped.first().map(|line| {
            format!("rows with no time or no value were skipped: {} in all, the first on line {line}", skipped.len())
        });
        Ok(Self {
            points: rows.into_iter().map(|(point, _)| point).collect(),
            is_dated,
            warnings: Vec::from_iter(warning),
        })
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>, SeriesError> {
    let (mut bytes, limit) = (Vec::new(), LARGEST_FILE_MIB << 20);
    if File::open(path)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(SeriesError::TooLarge);
    }
    Ok(bytes)
}

fn has_digit(text: &str) -> bool {
    text.contains(char::is_numeric)
}

/// The outcome of reading a column under two conventions, such as day first and month first.
///
/// It is the one reading that works for every cell. If both work and differ, the file is ambiguous.
fn only_reading<T: PartialEq>(
    cells: &[Cell<'_>],
    readings: [Result<Vec<T>, usize>; 2],
    unreadable: CellProblem,
    ambiguous: CellProblem,
) -> Result<Vec<T>, SeriesError> {
    match readings {
        [Ok(one), Ok(other)] => match one.iter().zip(&other).position(|(one, other)| one != other) {
            Some(at) => Err(cells[at].error(ambiguous)),
            None => Ok(one),
        },
        [Ok(only), Err(_)] | [Err(_), Ok(only)] => Ok(only),
        [Err(one), Err(other)] => Err(cells[one.max(other)].error(unreadable)),
    }
}

/// Every cell's value, or the position of the first that has none.
fn read_all<T>(cells: &[Cell<'_>], read: impl Fn(&str) -> Option<T>) -> Result<Vec<T>, usize> {
    cells.iter().enumerate().map(|(at, cell)| read(cell.text).ok_or(at)).collect()
}

#[allow(clippy::expect_used, reason = "every pattern is a constant that the tests compile")]
fn pattern(pattern: &'static str) -> regex::Regex {
    regex::Regex::new(pattern).expect("a valid pattern")
}
