//! Why a series cannot be read. Each message names the place and the fix.

use std::fmt;

use super::LARGEST_FILE_MIB;
use super::table::MOST_ROWS;

#[derive(Debug, thiserror::Error)]
pub enum SeriesError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is larger than the limit of {LARGEST_FILE_MIB} MiB")]
    TooLarge,
    #[error("it has more rows than the limit of {MOST_ROWS}")]
    TooManyRows,
    #[error("no row holds a time and a number, such as \"2026-01-05 09:00,120\"{}", if *is_binary { "; save it as CSV in UTF-8" } else { "" })]
    NoData { is_binary: bool },
    #[error("no row has both a time and a value")]
    NoCompleteRow,
    #[error("line {line}: it has more than {width} columns; quote a cell that holds a comma")]
    RowTooWide { line: usize, width: usize },
    #[error("no column is titled {0:?}. {1}")]
    UnknownColumn(String, Titles),
    #[error("no column beside the times holds numbers")]
    NoValueColumn,
    #[error("several columns hold numbers; choose one with `column`. {0}")]
    SeveralValueColumns(Titles),
    #[error("several columns hold times; choose one with `timeColumn`. {0}")]
    SeveralTimeColumns(Titles),
    #[error("line {line}: {text:?} {problem}")]
    Cell { line: usize, text: String, problem: CellProblem },
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum CellProblem {
    #[error("is not a date and time such as 2026-01-05 09:00")]
    NotADate,
    #[error("is not a date such as 20260105 or 2026010509, as others here are")]
    NotACompactDate,
    #[error("may have the day or the month first; set `dateOrder` to DayFirst or MonthFirst")]
    AmbiguousDate,
    #[error("is not a time such as 90m or 09:30")]
    NotAnOffset,
    #[error("is not a count of time like those above it")]
    NotACount,
    #[error("is a time with no unit; title its column seconds, minutes, hours or days, or write dates")]
    NoTimeUnit,
    #[error("has another value on line {0}; give one row for each time")]
    RepeatedTime(usize),
    #[error(
        "has another value on line {0}; if the clocks went back that night, export the times in UTC or with their offsets"
    )]
    RepeatedLocalTime(usize),
    #[error("is not a number of zero or more, written like those above it")]
    NotANumber,
    #[error("may have a decimal mark or a separator of thousands; set `decimalMark` to Point or Comma")]
    AmbiguousNumber,
    #[error("has a unit; export plain numbers, which in Grafana is with Formatted data off")]
    HasUnit,
}

/// The column titles that the user can choose from.
#[derive(Debug)]
pub struct Titles(pub Vec<String>);

impl fmt::Display for Titles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("The file has no header: add one");
        }
        write!(f, "Its columns are {}", self.0.join(", "))
    }
}
