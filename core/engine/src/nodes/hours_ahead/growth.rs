//! How fast each kind of pod has been growing in number over the last hours.
//!
//! Only net rises count, so pods that replace others, or that end as fast as they come, do not. Nor does a single
//! burst, which says nothing of the next hour.

use std::collections::VecDeque;
use std::time::Duration;

use indexmap::IndexMap;
use itertools::Itertools;
use plimsoll_model::clock::Moment;
use plimsoll_model::{Change, Cluster, Kind, Object, ObjectKey, Pod, PodSpec, Settings};
use plimsoll_planner::is_expendable;
use rustc_hash::FxBuildHasher;

/// A rise is measured over this time, which is about two boots.
const STEP: Duration = Duration::from_mins(3);
const PERIOD: Duration = Duration::from_mins(30);
const PERIODS: usize = 8;
/// No period counts for more than the one that is this far from the top.
const BURSTS_IGNORED: usize = 2;
/// Room is held for this many of a period's steepest rises, because nothing is bought until it is used up.
const RISES_HELD: u32 = 2;
const STEPS_PER_PERIOD: usize = (PERIOD.as_secs() / STEP.as_secs()) as usize;
const STEPS: usize = PERIODS * STEPS_PER_PERIOD;
const MOST_KINDS: usize = 2000;
const MOST_SPARE_PODS: usize = 500;

/// A sum for each of the last periods, the newest first.
#[derive(Clone, Copy, Default)]
struct Recent([u32; PERIODS]);

impl Recent {
    fn per_hour(mut self) -> f64 {
        self.0.sort_unstable();
        let most = self.0[PERIODS - 1 - BURSTS_IGNORED];
        let sum: f64 = self.0.iter().map(|count| f64::from(most.min(*count))).sum();
        sum * 3600.0 / (PERIOD.as_secs_f64() * PERIODS as f64)
    }

    fn begin_period(&mut self) {
        self.0.rotate_right(1);
        self.0[0] = 0;
    }
}

#[derive(Default)]
pub struct Growth {
    /// For each kind of pod, the change in its number in the present step, and its earlier rises.
    kinds: IndexMap<PodSpec, (i32, Recent), FxBuildHasher>,
    created: Recent,
    /// The rises of all kinds together in each of the last steps, the newest first.
    rises: VecDeque<u32>,
    step_began: Moment,
    period_began: Moment,
}

impl Growth {
    /// `cluster` must not show the change yet.
    pub fn note_change(&mut self, change: &Change, cluster: &Cluster, settings: &Settings) {
        let (before, after) = match change {
            Change::Put(Object::Pod(pod)) => (cluster.pods.get(&pod.key), Some(pod)),
            Change::Delete(Kind::Pod, key) => (cluster.pods.get(key), None),
            _ => return,
        };
        let counts = |pod: &&Pod| {
            pod.is_active() && !pod.is_node_local() && pod.policy.buys_nodes && !is_expendable(settings, pod)
        };
        let (pod, change) = match (before.filter(counts), after.filter(counts)) {
            (None, Some(pod)) => (pod, 1),
            (Some(pod), None) => (pod, -1),
            _ => return,
        };
        self.created.0[0] = self.created.0[0].saturating_add((change > 0).into());
        let PodSpec { requests, tolerations, node_selector, node_affinity, .. } = PodSpec::clone(&pod.spec);
        let kind = PodSpec { requests, tolerations, node_selector, node_affinity, ..PodSpec::default() };
        if self.kinds.len() < MOST_KINDS || self.kinds.contains_key(&kind) {
            self.kinds.entry(kind).or_default().0 += change;
        }
    }

    pub fn advance(&mut self, now: Moment) {
        if now.since(self.step_began) < STEP {
            return;
        }
        self.step_began = now;
        let mut total = 0u32;
        for (change, rises) in self.kinds.values_mut() {
            let rise = std::mem::take(change).try_into().unwrap_or(0);
            (rises.0[0], total) = (rises.0[0].saturating_add(rise), total.saturating_add(rise));
        }
        self.rises.push_front(total);
        self.rises.truncate(STEPS);
        if now.since(self.period_began) >= PERIOD {
            self.period_began = now;
            self.created.begin_period();
            self.kinds.values_mut().for_each(|(_, rises)| rises.begin_period());
        }
        self.kinds.retain(|_, (_, rises)| rises.0 != [0; PERIODS]);
    }

    /// Returns whether pods keep being created, whether or not their number grows.
    pub fn has_turnover(&self) -> bool {
        self.created.per_hour() > 0.0
    }

    /// Returns a pod of each kind that keeps arriving, with how many do in an hour.
    pub fn rates(&self) -> Vec<(Pod, f64)> {
        let growing = self.kinds.iter().map(|(kind, (_, rises))| (kind, rises.per_hour())).filter(|own| own.1 > 0.0);
        let pod =
            |kind: &PodSpec| Pod { key: ObjectKey::new("", "expected"), spec: kind.clone().into(), ..Pod::default() };
        growing.map(|(kind, rate)| (pod(kind), rate)).collect()
    }

    /// Returns the pods to hold room for, each with how often in an hour its room should be used. Each further pod of a
    /// kind is needed less often. With Sainte-Laguë's divisors for that, a kind gets its share of their number, and the
    /// choice is steady while the `rates` are.
    pub fn spare_pods(&self, rates: &[(Pod, f64)]) -> Vec<(Pod, f64)> {
        let periods = self.rises.iter().chunks(STEPS_PER_PERIOD);
        let steepest = periods.into_iter().filter_map(Iterator::max).sorted().nth_back(BURSTS_IGNORED);
        let count = steepest.map_or(0, |rise| rise.saturating_mul(RISES_HELD) as usize).min(MOST_SPARE_PODS);
        // However many pods come at once, they use a piece of room only once.
        let steps_with_a_rise = self.rises.iter().filter(|rise| **rise > 0).count() as f64;
        let most_uses = steps_with_a_rise * 3600.0 / (STEP.as_secs_f64() * STEPS as f64);
        let mut given = vec![0.0; rates.len()];
        let next = || {
            let uses = |at: usize| rates[at].1 / (1.0 + 2.0 * given[at]);
            let (at, uses) = (0..rates.len()).map(|at| (at, uses(at))).max_by(|a, b| a.1.total_cmp(&b.1))?;
            given[at] += 1.0;
            Some((rates[at].0.clone(), uses.min(most_uses)))
        };
        std::iter::from_fn(next).take(count).collect()
    }
}
