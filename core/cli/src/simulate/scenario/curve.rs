//! A number over time, from steps or a series, with its ramps and repeats.

use std::path::Path;
use std::time::Duration;

use plimsoll_model::{Time, format_duration};

use super::error::FieldError;
use super::spec::{self, Text};
use crate::series::{Hints, Series};

/// A ramp moves as often as the HPA controller syncs.
const RAMP_STEP: Duration = Duration::from_secs(15);
const SHORTEST_PERIOD: Duration = Duration::from_mins(1);
const MOST_POINTS: usize = 2_000_000;

/// The points of a load as they were read, before the scenario's start and length are known.
pub struct Curve {
    pub series: Series,
    ramps: bool,
    period: Option<Duration>,
    /// Its changes are few and deliberate, so the timeline shows them.
    pub is_stepped: bool,
}

impl Curve {
    /// A series is looked for from `directory`.
    pub fn read(spec: &spec::Load, directory: &Path) -> Result<Self, FieldError> {
        let series = match (&spec.steps, &spec.csv) {
            (Some(steps), None) if !steps.is_empty() => {
                let is_count = spec.resource.is_none() && spec.metric.is_none();
                let point = |(index, step): (usize, &spec::Step)| {
                    let value =
                        value_of(step, is_count).map_err(|error| error.under(format_args!("steps[{index}]")))?;
                    Ok((Time(0) + step.at.get(), value))
                };
                let mut points = steps.iter().enumerate().map(point).collect::<Result<Vec<_>, FieldError>>()?;
                points.sort_by_key(|(time, _)| *time);
                Series { points, is_dated: false, warnings: Vec::new() }
            }
            (None, Some(file)) => {
                let hints = Hints {
                    column: spec.column.as_ref().map(|Text(title)| title.as_str()),
                    time_column: spec.time_column.as_ref().map(|Text(title)| title.as_str()),
                    date_order: spec.date_order,
                    decimal_mark: spec.decimal_mark,
                };
                let path = directory.join(file);
                let read = Series::read(&path, hints);
                read.map_err(|problem| FieldError::new("csv", format_args!("{}: {problem}", path.display())))?
            }
            _ => return Err(FieldError::new("steps", "give either `steps` or `csv`")),
        };
        let ramps = spec.ramp.is_some_and(|Text(ramps)| ramps);
        Ok(Self { series, ramps, period: spec.repeat.map(Text::get), is_stepped: spec.steps.is_some() && !ramps })
    }

    pub fn first_date(&self) -> Option<Time> {
        self.series.points.first().filter(|_| self.series.is_dated).map(|(time, _)| *time)
    }

    /// The times are in milliseconds since `start`, and negative before it.
    fn points(&self, start: Time) -> Vec<(i64, f64)> {
        let origin = if self.series.is_dated { start.0 } else { 0 };
        self.series.points.iter().map(|(time, value)| (time.0.saturating_sub(origin), *value)).collect()
    }

    /// Returns the time of the last point, or the end of the first period if that is later.
    pub fn end(&self, start: Time) -> Duration {
        let last = self.points(start).last().map_or(Duration::ZERO, |(millis, _)| Time(*millis).since(Time(0)));
        last.max(self.period.unwrap_or_default())
    }

    /// Returns each time within the scenario at which what `convert` makes of the number changes.
    pub fn changes<T: PartialEq>(
        &self,
        start: Time,
        duration: Duration,
        convert: impl Fn(f64) -> T,
    ) -> Result<Vec<(Duration, T)>, FieldError> {
        let (mut points, end) = (self.points(start), duration.as_millis() as i64);
        if points.iter().all(|(at, _)| *at > end) || (self.series.is_dated && points.iter().all(|(at, _)| *at < 0)) {
            let problem = "none of its load falls within the scenario; check `start` and `duration`";
            return Err(FieldError::new("workload", problem));
        }
        if let Some(period) = self.period {
            points = repeated(&points, period, end)?;
        }
        let mut changes: Vec<(Duration, T)> = Vec::new();
        for (index, &(from, load)) in points.iter().enumerate().take_while(|(_, (from, _))| *from <= end) {
            let (to, next_load) = points.get(index + 1).copied().unwrap_or((i64::MAX, load));
            let slope = if self.ramps && to > from { (next_load - load) / (to as f64 - from as f64) } else { 0.0 };
            let stride = if slope == 0.0 { usize::MAX } else { RAMP_STEP.as_millis() as usize };
            for at in (from.max(0)..to.min(end + 1)).step_by(stride) {
                let value = convert(load + slope * (at as f64 - from as f64));
                if changes.last().is_none_or(|(_, last)| *last != value) {
                    changes.push((Time(at).since(Time(0)), value));
                }
            }
        }
        Ok(changes)
    }
}

fn value_of(step: &spec::Step, is_count: bool) -> Result<f64, FieldError> {
    match (step.replicas, step.value, is_count) {
        (Some(Text(replicas)), None, true) => Ok(replicas.into()),
        (None, Some(Text(amount)), false) => Ok(amount.0),
        (_, Some(_), true) => Err(FieldError::new("value", "say what it is a value of, with `resource` or `metric`")),
        (Some(_), _, false) => Err(FieldError::new("replicas", "a load of a resource or a metric has `value` instead")),
        (None, None, _) => Err(FieldError::new(if is_count { "replicas" } else { "value" }, "is required")),
    }
}

/// It makes one period more than reaches `end`, so that the last ramp has somewhere to go.
fn repeated(points: &[(i64, f64)], period: Duration, end: i64) -> Result<Vec<(i64, f64)>, FieldError> {
    let (first, last) = (points.first().map_or(0, |point| point.0), points.last().map_or(0, |point| point.0));
    let (length, shortest) = (period.as_millis() as i64, Time(last).since(Time(first)).max(SHORTEST_PERIOD));
    if period < shortest {
        let problem = format!("{} is shorter than {}", format_duration(period), format_duration(shortest));
        return Err(FieldError::new("repeat", problem));
    }
    let periods = end.saturating_sub(first) / length + 2;
    if points.len().saturating_mul(periods as usize) > MOST_POINTS {
        return Err(FieldError::new("repeat", format_args!("it makes more points than the limit of {MOST_POINTS}")));
    }
    let shifted = |period: i64| points.iter().map(move |(at, load)| (at + period * length, *load));
    Ok((0..periods).flat_map(shifted).collect())
}
