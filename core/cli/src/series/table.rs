//! Finding the header and the rows that hold a series.

use csv::{ReaderBuilder, StringRecord, Trim};

use super::error::{SeriesError, Titles};
use super::{Cell, has_digit, numbers, times};

pub(super) const MOST_ROWS: usize = 1_000_000;
/// The data must begin within this many rows.
pub(super) const OPENING: usize = 100;

pub(super) struct Table {
    pub delimiter: u8,
    /// This is empty if there is no header.
    titles: StringRecord,
    /// The row before the titles. It is empty if there is none.
    above: StringRecord,
    rows: Vec<Row>,
}

struct Row {
    line: usize,
    cells: StringRecord,
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let mut reader = ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    // Reading from a string with flexible rows cannot fail.
    let records = reader.from_reader(text.as_bytes()).into_records().flatten();
    let filled = records.filter(|cells| cells.iter().any(|cell| !cell.is_empty()) && !cells[0].starts_with('#'));
    filled.map(|cells| Row { line: cells.position().map_or(0, |position| position.line() as usize), cells })
}

impl Row {
    fn readable_cells(&self) -> usize {
        self.cells.iter().filter(|cell| numbers::is_number(cell) || times::is_time(cell)).count()
    }

    fn is_data(&self) -> bool {
        self.readable_cells() >= 2
    }

    /// A row's time or value may be written in a way that is not read, which a message must then name.
    fn may_be_data(&self) -> bool {
        self.readable_cells() >= 1 && self.cells.iter().filter(|cell| has_digit(cell)).count() >= 2
    }
}

impl Table {
    pub fn parse(text: &str) -> Result<Self, SeriesError> {
        // With one kind of line end, the reader's line numbers are an editor's.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let data_rows = |delimiter: &u8| {
            [Row::is_data, Row::may_be_data].map(|test| rows(&text, *delimiter).take(OPENING).filter(test).count())
        };
        // The delimiter is the one that gives rows of times and numbers. A sniffer that goes by the table's shape alone
        // splits `09:00;1200,5` at the comma. Of equals the last wins, since a comma may also be part of a number.
        let delimiter = [b',', b'|', b'\t', b';'].into_iter().max_by_key(data_rows).unwrap_or(b',');
        let mut rows: Vec<_> = rows(&text, delimiter).take(MOST_ROWS + 1).collect();
        if rows.len() > MOST_ROWS {
            return Err(SeriesError::TooManyRows);
        }
        let first_with = |test: fn(&Row) -> bool| rows.iter().take(OPENING).position(test);
        let Some(first) = first_with(Row::is_data).or_else(|| first_with(Row::may_be_data)) else {
            return Err(SeriesError::NoData { is_binary: text.contains('\0') });
        };

        // Above the first whole row may be some whose value is missing.
        let first = first - rows[..first].iter().rev().take_while(|row| row.may_be_data()).count();
        let header = rows[..first].iter().rposition(|row| row.cells.len() > 1 && row.readable_cells() == 0);
        let data = rows.split_off(header.map_or(first, |header| header + 1));
        let [titles, above] =
            [(); 2].map(|()| rows.pop().filter(|_| header.is_some()).map(|row| row.cells).unwrap_or_default());
        let table = Self { delimiter, titles, above, rows: data };
        table.check_width()?;
        Ok(table)
    }

    /// If only the row before has a title that `is_needed` accepts, what was taken for the titles is a row of units.
    pub fn join_units(&mut self, is_needed: impl Fn(&str) -> bool) {
        if self.above.iter().any(&is_needed) && !self.titles.iter().any(&is_needed) {
            let join = |(column, title): (usize, &str)| format!("{title} {}", self.title(column)).trim().to_owned();
            self.titles = self.above.iter().enumerate().map(join).collect();
        }
    }

    /// A row that is too wide is most often a number with an unquoted comma in it.
    fn check_width(&self) -> Result<(), SeriesError> {
        let width = if self.titles.is_empty() { self.width() } else { self.titles.len() };
        match self.rows.iter().find(|row| row.cells.iter().skip(width).any(has_digit)) {
            Some(row) => Err(SeriesError::RowTooWide { line: row.line, width }),
            None => Ok(()),
        }
    }

    fn width(&self) -> usize {
        self.rows.first().map_or(0, |row| row.cells.len()).max(self.titles.len())
    }

    pub fn title(&self, column: usize) -> &str {
        self.titles.get(column).unwrap_or_default()
    }

    pub fn column(&self, column: usize) -> impl Iterator<Item = Cell<'_>> {
        self.rows.iter().map(move |row| Cell { line: row.line, text: row.cells.get(column).unwrap_or_default() })
    }

    /// Returns every column but a row index, which pandas and R write as a first column with no title.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        let counts_rows = || self.column(0).take(OPENING).all(|cell| cell.text.parse::<u32>().is_ok());
        usize::from(self.titles.len() > 2 && self.title(0).is_empty() && counts_rows())..self.width()
    }

    pub fn titled(&self, title: &str) -> Result<usize, SeriesError> {
        let found = self.titles.iter().position(|own| own.to_lowercase() == title.trim().to_lowercase());
        found.ok_or_else(|| SeriesError::UnknownColumn(title.into(), self.choices()))
    }

    pub fn choices(&self) -> Titles {
        Titles(self.titles.iter().take(20).map(String::from).collect())
    }
}
