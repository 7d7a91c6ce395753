//! Which columns hold the times and the load. Where two could, the user is asked.

use super::table::{OPENING, Table};
use super::{Cell, Hints, SeriesError, dates, has_digit, numbers, times};

pub(super) struct Columns {
    pub time: usize,
    /// The times of day, where `time` has only dates.
    pub clock: Option<usize>,
    pub value: usize,
}

impl Columns {
    pub fn choose(table: &Table, hints: Hints<'_>) -> Result<Self, SeriesError> {
        let [time, value] = [hints.time_column, hints.column].map(|title| title.map(|title| table.titled(title)));
        let (time, value) = (time.transpose()?, value.transpose()?);
        let others: Vec<_> = table.columns().filter(|column| Some(*column) != value).collect();
        let (time, clock) = match time {
            Some(time) => with_clock(table, &others, time)?,
            None => with_clock(table, &others, time_column(table, &others, hints)?)?,
        };
        // A column with units is a candidate too, or a plainer one beside it would be taken for the load.
        let holds_amounts = |column: &usize| table.column(*column).any(|cell| numbers::is_amount(cell.text));
        let amounts =
            others.into_iter().filter(|column| *column != time && Some(*column) != clock).filter(holds_amounts);
        match value.map_or_else(|| amounts.collect(), |value| vec![value])[..] {
            [value] => Ok(Self { time, clock, value }),
            [] => Err(SeriesError::NoValueColumn),
            _ => Err(SeriesError::SeveralValueColumns(table.choices())),
        }
    }

    /// Finds the times among `candidates`, where the other columns are known.
    pub fn around(table: &Table, candidates: &[usize], value: usize, hints: Hints<'_>) -> Result<Self, SeriesError> {
        let (time, clock) = with_clock(table, candidates, time_column(table, candidates, hints)?)?;
        Ok(Self { time, clock, value })
    }

    /// Each row's time, in one text.
    pub fn moments(&self, table: &Table) -> Vec<String> {
        let times = table.column(self.time).map(|cell| cell.text);
        let Some(clocks) = self.clock else { return times.map(String::from).collect() };
        let join = |(date, clock): (&str, Cell<'_>)| match clock.text {
            "" => String::new(),
            hour if is_hour(hour) => format!("{date} {hour}:00"),
            clock => format!("{date} {clock}"),
        };
        times.zip(table.column(clocks)).map(join).collect()
    }
}

/// The first cells of a column that may hold something.
fn first_cells(table: &Table, column: usize) -> impl Iterator<Item = Cell<'_>> {
    table.column(column).take(OPENING).filter(|cell| has_digit(cell.text))
}

fn holds(table: &Table, column: usize, wanted: fn(&str) -> bool) -> bool {
    first_cells(table, column).any(|cell| wanted(cell.text))
}

fn is_hour(text: &str) -> bool {
    text.parse::<u8>().is_ok_and(|hour| hour < 24)
}

fn time_column(table: &Table, columns: &[usize], hints: Hints<'_>) -> Result<usize, SeriesError> {
    let with = |wanted: fn(&str) -> bool| columns.iter().copied().filter(move |column| holds(table, *column, wanted));
    let is_titled = |column: &usize| times::is_title(table.title(*column));
    // Some exports repeat the query's range in every row.
    let varies = |column: &usize| {
        let first = first_cells(table, *column).next();
        table.column(*column).any(|cell| has_digit(cell.text) && first.is_some_and(|first| first.text != cell.text))
    };
    let dated: Vec<_> = with(dates::is_dated).filter(varies).collect();
    // The start and the end of each interval give the same series.
    let steps = |column: usize| {
        let (times, _) = times::read(&first_cells(table, column).collect::<Vec<_>>(), "", hints.date_order).ok()?;
        Some(times.array_windows().map(|[a, b]| b.0 - a.0).collect::<Vec<_>>())
    };
    if dated.array_windows().any(|[a, b]| steps(*a) != steps(*b)) {
        return Err(SeriesError::SeveralTimeColumns(table.choices()));
    }
    let by_content = dated.into_iter().chain(with(times::is_unix).filter(is_titled)).chain(with(dates::is_dated));
    let mut likely =
        by_content.chain(with(times::is_time)).chain(with(has_digit).filter(is_titled)).chain(with(has_digit));
    Ok(likely.next().unwrap_or(0))
}

/// Pairs a column of dates with one of times of day, whichever of the two `time` is.
fn with_clock(table: &Table, columns: &[usize], time: usize) -> Result<(usize, Option<usize>), SeriesError> {
    let is_dates =
        |column: &usize| holds(table, *column, dates::is_day) && !holds(table, *column, |text| text.contains(':'));
    let is_clocks = |column: &usize| {
        let is_hours = table.title(*column).eq_ignore_ascii_case("hour")
            && first_cells(table, *column).all(|cell| is_hour(cell.text));
        is_hours || holds(table, *column, dates::is_clock)
    };
    let others = columns.iter().copied().filter(|column| *column != time);
    if is_clocks(&time) {
        return Ok(others.into_iter().find(is_dates).map_or((time, None), |dates| (dates, Some(time))));
    }
    match others.filter(|column| is_dates(&time) && is_clocks(column)).collect::<Vec<_>>()[..] {
        [] => Ok((time, None)),
        [clock] => Ok((time, Some(clock))),
        _ => Err(SeriesError::SeveralTimeColumns(table.choices())),
    }
}
