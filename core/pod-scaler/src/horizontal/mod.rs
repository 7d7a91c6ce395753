//! Replica counts, for HorizontalPodAutoscalers and PodScalers.

mod ahead;
mod deletion_cost;
mod floors;
mod holds;
mod pace;
mod per_pod;
mod proposal;
mod sync;
#[cfg(test)]
mod upstream_cases;

use std::time::Duration;

use ahead::Ahead;
pub use deletion_cost::CostChange;
use floors::Floor;
use pace::History;
use plimsoll_model::autoscaling::{ABLE_TO_SCALE, FORECASTING, Horizontal, SCALING_ACTIVE, SCALING_DISABLED};
use plimsoll_model::{Pause, Time, format_duration};
pub(crate) use proposal::{CountContext, reads_status};
use sync::Demand;
pub use sync::Verdict;

use crate::forecast::{Forecast, Forecaster};
use crate::report::Trace;
use crate::view::count_live;

const LONGEST_LOOKAHEAD: Duration = Duration::from_mins(20);
/// How long pods are expected while none of them comes, beyond the window that may delay them.
pub(crate) const PATIENCE: Duration = Duration::from_mins(10);
/// A ReplicaSet makes its pods at once, so one that has made none for this long is being refused.
const CREATION_TIME: Duration = Duration::from_mins(1);

/// What one autoscaler remembers between syncs.
#[derive(Debug, Default)]
pub(crate) struct Memory {
    history: History,
    /// The count at the last sync, or as we last set it.
    last_count: Option<u32>,
    /// Whether we took the target to zero, once that is known better than from the status.
    has_slept: Option<bool>,
    /// The wait for the pods that the metrics call for.
    awaited: Wait,
    /// The wait for the pods that the count already calls for.
    owed: Wait,
    ahead: Ahead,
    pub forecaster: Option<Box<Forecaster>>,
}

/// Since when pods have been expected in vain, and how many there were at the last sync.
#[derive(Debug, Default)]
struct Wait(Option<(Time, u32)>);

impl Wait {
    /// Returns for how long no pod has come.
    fn lasts(&mut self, expected: u32, live: u32, now: Time) -> Duration {
        let since = self.0.filter(|(_, before)| live <= *before).map_or(now, |(since, _)| since);
        self.0 = (expected > live).then_some((since, live));
        self.0.map_or(Duration::ZERO, |_| now.since(since))
    }
}

impl Memory {
    /// A one-off sync, as in `plimsoll plan`, has no stabilisation history and no forecast.
    pub fn sync(
        &mut self,
        spec: &Horizontal,
        at: &CountContext,
        is_one_off: bool,
        verdict: &mut Verdict,
        costs: &mut Vec<CostChange>,
        trace: &mut Trace,
    ) {
        let now = at.view.now;
        let unsurged = verdict.current - u32::from(at.is_surged);
        match self.last_count.replace(unsurged) {
            // What was proposed before a restart is unknown, so nothing shrinks for one window.
            None if !is_one_off => self.history.proposals.push((now - Duration::from_millis(1), unsurged)),
            Some(last) if last != unsurged && !at.drives => self.history.rescaled(last, unsurged, now),
            _ => {}
        }
        verdict.conditions.set(ABLE_TO_SCALE, true, "SucceededGetScale", "the target's scale was read");
        if at.drives && at.current > 0 {
            self.has_slept = Some(false);
        }
        let has_slept =
            if at.current == 0 { self.has_slept.unwrap_or(spec.scaled_to_zero) } else { spec.scaled_to_zero };
        verdict.desired = at.current;
        let floor = Floor::of(spec, self.history.failing_since, now);
        floor.iter().for_each(|floor| trace.step(|| floor.cause.clone()));
        let raised = floor.as_ref().map(|floor| Horizontal { min: floor.replicas, ..spec.clone() });
        let forecast = self.ahead.due(now).filter(|_| spec.forecasts_replicas);
        let demand =
            sync::decide(raised.as_ref().unwrap_or(spec), at, &mut self.history, has_slept, forecast, verdict, trace);
        floor.into_iter().for_each(|floor| floor.explain(verdict));
        if at.drives {
            holds::apply(at, verdict, trace);
        }
        let sets_costs = match at.settings.deletion_cost {
            true => demand.map_or(verdict.desired, |demand| demand.replicas) < at.current,
            false => at.is_pod_scaler() && verdict.desired < at.current,
        };
        if sets_costs && at.view.pause == Pause::Running && !at.is_surged {
            costs.extend(deletion_cost::changes(at));
        }
        verdict.expected = self.expect(demand, spec, at, is_one_off, verdict);
        if verdict.expected > verdict.desired {
            trace.step(|| match floors::upcoming(spec, at.view.lead_time(at.pods), now) {
                Some(own) if own.min == verdict.expected => {
                    format!(
                        "the schedule {} is about to ask for {}, so nodes are planned for that many",
                        own.window, own.min
                    )
                }
                _ => format!("further steps take the count to {} while a node boots", verdict.expected),
            });
        }
    }

    /// The count that nodes are planned for.
    fn expect(
        &mut self,
        demand: Option<Demand>,
        spec: &Horizontal,
        at: &CountContext,
        is_one_off: bool,
        verdict: &mut Verdict,
    ) -> u32 {
        let (now, live) = (at.view.now, count_live(at.pods));
        let forecasts = spec.forecast.unwrap_or(at.settings.forecast) && !is_one_off;
        if !forecasts {
            self.forecaster = None;
        }
        let (mut proposed, mut forecast) = (verdict.desired, 0);
        if let Some(demand) = demand.filter(|demand| forecasts || demand.replicas > verdict.desired) {
            let boot_time = at.view.boot_time(at.pods);
            let lookahead = (boot_time + at.settings.sync_period).min(LONGEST_LOOKAHEAD);
            let reach = |history: &History, wanted| {
                history.reach(wanted, at.current, spec, at.settings.sync_period, now, now + lookahead)
            };
            proposed = proposed.max(reach(&self.history, demand.replicas));
            // The usage of a drain's extra pod is not load to learn from.
            if forecasts && !at.is_surged {
                let start_time = if spec.forecasts_replicas { self.ahead.measure(at.pods) } else { Duration::ZERO };
                let load = self.forecast(demand, lookahead, start_time, at, verdict);
                self.ahead.note(load.filter(|_| spec.forecasts_replicas), now + boot_time.min(LONGEST_LOOKAHEAD));
                let wanted = load.map(|load| at.count_for_forecast(load, verdict.desired));
                forecast =
                    wanted.filter(|wanted| *wanted > verdict.desired).map_or(0, |wanted| reach(&self.history, wanted));
            }
        }
        let is_disabled = verdict.conditions.get(SCALING_ACTIVE).is_some_and(|own| own.reason == SCALING_DISABLED);
        if !spec.schedules.is_empty() && !is_disabled {
            forecast = forecast.max(floors::upcoming(spec, at.view.lead_time(at.pods), now).map_or(0, |own| own.min));
        }
        // Overdue pods are given up: their controller may disagree, or be refused.
        let window = spec.behavior.as_ref().and_then(|rules| rules.up.window).unwrap_or_default();
        let is_overdue = self.awaited.lasts(proposed, live, now) > PATIENCE + window;
        let is_refused = self.owed.lasts(at.current, live, now) > CREATION_TIME
            && matches!(at.autoscaler.target.kind.as_str(), "Deployment" | "ReplicaSet");
        let expected = forecast.max(if is_overdue { proposed.min(live) } else { proposed });
        let is_only_surge = at.is_surged && expected <= verdict.current;
        if is_refused || is_only_surge || (at.drives && at.view.pause == Pause::All) {
            return expected.min(live).min(verdict.desired);
        }
        expected
    }

    /// A write of zero failed, and may have happened all the same. The status says whether it was meant.
    pub fn may_have_slept(&mut self) {
        self.has_slept = None;
    }

    pub fn rescaled(&mut self, from: u32, to: u32, now: Time) {
        self.history.rescaled(from, to, now);
        (self.last_count, self.has_slept) = (Some(to), Some(to == 0));
    }

    /// The highest load to expect until a node has booted and a pod has started on it.
    fn forecast(
        &mut self,
        demand: Demand,
        boot_time: Duration,
        start_time: Duration,
        at: &CountContext,
        verdict: &mut Verdict,
    ) -> Option<f64> {
        let lookahead = boot_time + start_time;
        let forecast = self.forecaster.get_or_insert_default().observe(
            demand.load,
            at.view.now,
            lookahead,
            at.settings.forecast_margin,
        );
        let (holds, reason, message) = match forecast {
            Forecast::Learning => (false, "Learning", "too little load has been seen".into()),
            Forecast::Withdrawn => (false, "HighError", "recent forecasts were far too high".into()),
            Forecast::Peak(_) => {
                let pods = (!start_time.is_zero()).then(|| format!(", and pods {}", format_duration(start_time)));
                (
                    true,
                    "Forecasting",
                    format!("nodes are planned {} ahead{}", format_duration(lookahead), pods.unwrap_or_default()),
                )
            }
        };
        verdict.conditions.set(FORECASTING, holds, reason, message);
        let Forecast::Peak(load) = forecast else { return None };
        Some(load)
    }
}
