//! The usage of many containers in one CSV file, with a row for each container and time.

use std::collections::BTreeMap;
use std::path::Path;

use plimsoll_model::autoscaling::PastUsage;
use plimsoll_model::{LARGEST_AMOUNT, Name, ObjectKey, Quantity, Time, keys};

use super::columns::Columns;
use super::error::Titles;
use super::table::Table;
use super::times::words;
use super::{Cell, CellProblem, Hints, SeriesError, has_digit, numbers, read_file, times};

/// A row stands for no longer than this, so that a few rows far apart do not pass for a long history.
const MOST_MINUTES_A_ROW: u32 = 60;
const MIB: f64 = (1 << 20) as f64;

/// The words by which a title gives the unit of plain numbers, with that unit in millicores or bytes.
const CPU_UNITS: [(&[&str], f64); 2] = [
    (&["m", "milli", "millis", "millicores", "millicpu", "mcpu", "mcores"], 1.0),
    (&["cores", "core", "vcpu"], 1000.0),
];
const MEMORY_UNITS: [(&[&str], f64); 7] = [
    (&["bytes", "b"], 1.0),
    (&["kb"], 1e3),
    (&["ki", "kib"], 1024.0),
    (&["mb"], 1e6),
    (&["mi", "mib"], MIB),
    (&["gb"], 1e9),
    (&["gi", "gib"], 1024.0 * MIB),
];

#[derive(Debug, thiserror::Error)]
pub enum UsageError {
    #[error(transparent)]
    Series(SeriesError),
    #[error("line {0}: {1:?} may have the day or the month first; pass --date-order")]
    AmbiguousDate(usize, String),
    #[error("line {0}: {1:?} may have a decimal mark or a separator of thousands; pass --decimal-mark")]
    AmbiguousNumber(usize, String),
    #[error("no column is titled {0}. {1}")]
    MissingColumn(&'static str, Titles),
    #[error("several columns could be the {0}; keep one. {1}")]
    SeveralColumns(&'static str, Titles),
    #[error("the column {0:?} is a percentage, and it is not known of what; export cores and bytes")]
    Percentage(String),
    #[error("the numbers under {0:?} have no unit, and seem not to be {1}; title the column {2}")]
    NoUnit(String, &'static str, &'static str),
    #[error("line {0}: {1:?} is not an amount of {2} such as {3}")]
    NotAnAmount(usize, String, &'static str, &'static str),
}

/// The messages of a series name a scenario's fields, where a command has flags.
impl From<SeriesError> for UsageError {
    fn from(error: SeriesError) -> Self {
        match error {
            SeriesError::Cell { line, text, problem: CellProblem::AmbiguousDate } => Self::AmbiguousDate(line, text),
            SeriesError::Cell { line, text, problem: CellProblem::AmbiguousNumber } => {
                Self::AmbiguousNumber(line, text)
            }
            SeriesError::SeveralTimeColumns(titles) => Self::SeveralColumns("time", titles),
            other => Self::Series(other),
        }
    }
}

pub struct UsageFile {
    /// The namespace and the container are empty where the file has no such column.
    pub series: Vec<PastUsage>,
    pub warnings: Vec<String>,
}

impl UsageFile {
    pub fn read(path: &Path, hints: Hints<'_>) -> Result<Self, UsageError> {
        Self::parse(&read_file(path)?, hints)
    }

    fn parse(bytes: &[u8], hints: Hints<'_>) -> Result<Self, UsageError> {
        let mut table = Table::parse(&encoding_rs::UTF_8.decode(bytes).0)?;
        table.join_units(|title| words(title).any(|word| ["pod", "workload", "deployment"].contains(&word.as_str())));
        let missing = |title| UsageError::MissingColumn(title, table.choices());
        let [pods, workloads] = [titled(&table, &["pod"])?, titled(&table, &["workload", "deployment"])?];
        let [namespaces, containers] = [titled(&table, &["namespace", "ns"])?, titled(&table, &["container"])?];
        let [cpu, memory] = [titled(&table, &[keys::CPU])?, titled(&table, &[keys::MEMORY, "mem"])?];
        let owners = pods.or(workloads).ok_or_else(|| missing("pod or workload"))?;
        let known = [pods, workloads, namespaces, containers, cpu, memory];
        let others: Vec<_> = table.columns().filter(|column| !known.contains(&Some(*column))).collect();
        let value = cpu.or(memory).ok_or_else(|| missing("cpu or memory"))?;
        let columns = Columns::around(
            &table,
            Some(&others).filter(|all| !all.is_empty()).ok_or_else(|| missing("time"))?,
            value,
            hints,
        )?;

        // A row with no time is a total or a note.
        let (texts, names) = (columns.moments(&table), Vec::from_iter(table.column(owners)));
        let rows: Vec<_> =
            (0..texts.len()).filter(|row| has_digit(&texts[*row]) && !names[*row].text.is_empty()).collect();
        let moments: Vec<_> = rows.iter().map(|row| Cell { text: &texts[*row], ..names[*row] }).collect();
        if moments.is_empty() {
            return Err(SeriesError::NoCompleteRow.into());
        }
        let (times, _) = times::read(&moments, table.title(columns.time), hints.date_order)?;
        let cpu = cpu.map(|column| amounts(&table, column, &rows, keys::CPU, hints)).transpose()?;
        let memory = memory.map(|column| amounts(&table, column, &rows, keys::MEMORY, hints)).transpose()?;

        let [namespaces, containers] =
            [namespaces, containers].map(|own| own.map(|own| Vec::from_iter(table.column(own))));
        let mut points = BTreeMap::<_, [BTreeMap<Time, i64>; 2]>::new();
        for (at, &row) in rows.iter().enumerate() {
            let [namespace, container] = [&namespaces, &containers].map(|own| own.as_ref().map(|all| all[row].text));
            // cAdvisor's rows with no container are the sums of whole pods.
            if container == Some("") {
                continue;
            }
            let own = points.entry((namespace.unwrap_or_default(), names[row].text, container)).or_default();
            for (own, amount) in
                own.iter_mut().zip([&cpu, &memory]).filter_map(|(own, all)| Some((own, all.as_ref()?[at]?)))
            {
                // Rows of one workload and time are its replicas, and a request must suit the busiest.
                own.entry(times[at]).and_modify(|known| *known = amount.max(*known)).or_insert(amount);
            }
        }
        let series = points.into_iter().map(|((namespace, name, container), points)| {
            let [cpu, memory] = points.map(Vec::from_iter);
            let (pod, container) = (ObjectKey::new(namespace, name), container.map(Name::from).unwrap_or_default());
            PastUsage {
                pod,
                container,
                minutes: usual_minutes(if cpu.is_empty() { &memory } else { &cpu }),
                cpu,
                memory,
            }
        });
        let skipped = (0..texts.len()).find(|row| rows.get(*row) != Some(row)).map(|row| {
            let (count, line) = (texts.len() - rows.len(), names[row].line);
            format!("rows with no time or no name were skipped: {count} in all, the first on line {line}")
        });
        Ok(Self { series: series.collect(), warnings: Vec::from_iter(skipped) })
    }
}

/// The column whose title has one of these words. `container_cpu` is the CPU, and `cpu_request` is nothing.
fn titled(table: &Table, names: &[&'static str]) -> Result<Option<usize>, UsageError> {
    let has = |column: usize, wanted: &[&str]| words(table.title(column)).any(|word| wanted.contains(&word.as_str()));
    let amounts = [keys::CPU, keys::MEMORY, "mem"];
    let is_meant = |column: &usize| {
        let is_stated = has(*column, &["request", "requests", "limit", "limits"]);
        has(*column, names) && !is_stated && has(*column, &amounts) == amounts.contains(&names[0])
    };
    match table.columns().filter(is_meant).collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        _ => Err(UsageError::SeveralColumns(names[0], table.choices())),
    }
}

/// The millicores or bytes in each of these rows. A cell is a quantity, or a number in the unit of its title.
fn amounts(
    table: &Table,
    column: usize,
    rows: &[usize],
    resource: &'static str,
    hints: Hints<'_>,
) -> Result<Vec<Option<i64>>, UsageError> {
    let (title, is_cpu, all) = (table.title(column), resource == keys::CPU, Vec::from_iter(table.column(column)));
    if title.contains('%') || words(title).any(|word| ["pct", "percent", "percentage"].contains(&word.as_str())) {
        return Err(UsageError::Percentage(title.into()));
    }
    let is_plain = |cell: &Cell<'_>| numbers::is_number(cell.text);
    let plain: Vec<_> = rows.iter().map(|row| all[*row]).filter(is_plain).collect();
    let numbers = numbers::read(&plain, hints.decimal_mark, table.delimiter)?;
    let units = if is_cpu { &CPU_UNITS[..] } else { &MEMORY_UNITS };
    let stated = words(title).find_map(|word| units.iter().find(|(names, _)| names.contains(&word.as_str())));
    let largest = numbers.iter().copied().fold(0.0, f64::max);
    let unit = match stated {
        Some((_, unit)) => *unit,
        None if is_cpu && largest > 16.0 => {
            return Err(UsageError::NoUnit(title.into(), "cores", "`cpu (millicores)` or `cpu (cores)`"));
        }
        None if is_cpu => 1000.0,
        None if largest > 0.0 && largest < MIB => {
            return Err(UsageError::NoUnit(title.into(), "bytes", "`memory (MiB)`, or whatever its unit is"));
        }
        None => 1.0,
    };
    let mut numbers = numbers.into_iter();
    let amount = |cell: Cell<'_>| {
        if is_plain(&cell) {
            return Ok(numbers.next().map(|number| ((number * unit).round() as i64).min(LARGEST_AMOUNT)));
        } else if !has_digit(cell.text) {
            return Ok(None);
        }
        // `250M` of CPU and `512m` of memory are quantities, but never the ones that were meant.
        let fits = cell.text.ends_with(['m', 'u', 'n']) == is_cpu;
        let quantity = cell.text.parse::<Quantity>().ok().filter(|own| fits && !own.is_negative());
        let example = if is_cpu { "250m or 0.25" } else { "512Mi or 536870912" };
        let unreadable = || UsageError::NotAnAmount(cell.line, cell.text.chars().take(60).collect(), resource, example);
        quantity.map(|own| Some(own.amount_of(resource).min(LARGEST_AMOUNT))).ok_or_else(unreadable)
    };
    rows.iter().map(|row| all[*row]).map(amount).collect()
}

/// The median time between two points.
fn usual_minutes(points: &[(Time, i64)]) -> u32 {
    let mut gaps: Vec<_> = points.array_windows().map(|[a, b]| b.0.since(a.0).as_secs_f64() / 60.0).collect();
    gaps.sort_by(f64::total_cmp);
    (gaps.get(gaps.len() / 2).map_or(1.0, |gap| gap.round()) as u32).clamp(1, MOST_MINUTES_A_ROW)
}
