//! Learns how long each owner's pods live.
//!
//! The chance of ending depends on a pod's age, since most jobs are short and the rest run very long. So the pods that
//! ended, and the time that pods ran, are counted apart for each span of age.

use std::time::Duration;

use indexmap::IndexMap;
use itertools::Itertools;
use plimsoll_model::clock::{Moment, Now};
use plimsoll_model::{Change, Cluster, Kind, Name, Object, Pod, Price, Time};
use plimsoll_planner::{LONGEST_SAVING, Lifetimes, Stay, TopOwner, top_owner};
use rustc_hash::{FxBuildHasher, FxHashMap};

/// The running pods are counted this often.
const INTERVAL: Duration = Duration::from_mins(5);
/// The ages, in hours, at which the spans end.
const AGES: [f64; 6] = [0.1, 0.4, 1.6, 6.4, 25.6, f64::MAX];
/// What was seen this many hours ago counts half.
const HALF_LIFE: f64 = 24.0;
/// Until about this many of its pods would have ended, an owner is taken to be like all others together.
const PRIOR_ENDS: f64 = 2.0;
/// A job is short if it ends within this many hours.
const SHORT: f64 = 1.0;
/// An owner's new pods count as short jobs if at least this share of them is.
const SHORT_SHARE: f64 = 0.8;
const MOST_OWNERS: usize = 5000;

#[derive(Clone, Copy, Default)]
struct Span {
    ends: f64,
    pod_hours: f64,
}

type Spans = [Span; AGES.len()];
/// The share of some pods that ends in an hour, in each span of age.
type Rates = [f64; AGES.len()];

#[derive(Default)]
struct Owner {
    spans: Spans,
    runs_jobs: bool,
    seen: Time,
}

#[derive(Default)]
pub struct LifetimeEstimator {
    owners: IndexMap<TopOwner, Owner, FxBuildHasher>,
    all: Spans,
    next: Moment,
}

impl LifetimeEstimator {
    /// `cluster` must not show the change yet.
    pub fn note_change(&mut self, change: &Change, cluster: &Cluster, now: Time) {
        let ended = match change {
            Change::Put(Object::Pod(pod)) if !pod.is_active() => cluster.pods.get(&pod.key),
            Change::Delete(Kind::Pod, key) => cluster.pods.get(key),
            _ => None,
        };
        // A pod on a node that is being drained has not ended by itself.
        let is_in_use = |node: &Name| cluster.nodes.get(node).is_some_and(|own| !own.marks.stage.has_hard_taint());
        if let Some(pod) = ended.filter(|pod| is_running(pod) && pod.node().is_some_and(is_in_use)) {
            self.count(pod, cluster, now, |span| span.ends += 1.0);
        }
    }

    /// Returns new estimates, if it was time to count the running pods. Unless pods keep being created, a service
    /// that has scaled in is not expected to do so again.
    pub fn advance(&mut self, has_turnover: bool, cluster: &Cluster, now: Now) -> Option<Lifetimes> {
        if now.at < self.next {
            return None;
        }
        self.next = now.at + INTERVAL;
        let hours = INTERVAL.as_secs_f64() / 3600.0;
        let kept = 0.5f64.powf(hours / HALF_LIFE);
        for span in self.owners.values_mut().map(|own| &mut own.spans).chain([&mut self.all]).flatten() {
            *span = Span { ends: span.ends * kept, pod_hours: span.pod_hours * kept };
        }
        if let Some(too_old) = self.owners.values().map(|own| own.seen).sorted().nth_back(MOST_OWNERS) {
            self.owners.retain(|_, own| own.seen > too_old);
        }
        let mut running = Vec::new();
        for pod in cluster.pods.values().filter(|pod| is_running(pod)) {
            running.push((pod, self.count(pod, cluster, now.wall, |span| span.pod_hours += hours)));
        }
        self.all.iter().any(|span| span.ends > 0.0).then(|| self.estimates(&running, has_turnover, cluster, now.wall))
    }

    /// Returns the position of the pod's owner in `owners`, if it has one.
    fn count(&mut self, pod: &Pod, cluster: &Cluster, now: Time, add: impl Fn(&mut Span)) -> Option<usize> {
        let at = AGES.partition_point(|end| *end <= age_of(pod, now));
        add(&mut self.all[at]);
        let entry = self.owners.entry(top_owner(pod, cluster)?);
        let position = entry.index();
        let owner = entry.or_default();
        add(&mut owner.spans[at]);
        (owner.runs_jobs, owner.seen) = (is_a_job(pod), now);
        Some(position)
    }

    /// Each of the `running` pods comes with its owner's position.
    fn estimates(
        &self,
        running: &[(&Pod, Option<usize>)],
        has_turnover: bool,
        cluster: &Cluster,
        now: Time,
    ) -> Lifetimes {
        let of_owners: Vec<Rates> = self.owners.values().map(|owner| self.rates(&owner.spans)).collect();
        let without_owner = self.rates(&Spans::default());
        let short_job = |((key, owner), rates): ((&TopOwner, &Owner), &Rates)| {
            let (chance, hours) = survival(rates, 0.0, SHORT);
            let has_evidence = owner.spans.iter().map(|span| span.ends).sum::<f64>() > PRIOR_ENDS;
            (owner.runs_jobs && has_evidence && 1.0 - chance >= SHORT_SHARE).then(|| (key.clone(), hours))
        };
        let mut by_node = FxHashMap::<&Name, (f64, f64, f64)>::default();
        for &(pod, owner) in running {
            let Some(node) = pod.node() else { continue };
            let (all, lasting, hours) = by_node.entry(node).or_default();
            let rates = owner.map_or(&without_owner, |position| &of_owners[position]);
            let (worth, age) = (Price::estimate(&pod.spec.requests).amount(), age_of(pod, now));
            *all += worth;
            *lasting += if is_a_job(pod) { worth * survival(rates, age, SHORT).0 } else { worth };
            let may_end = has_turnover || is_a_job(pod);
            *hours = f64::max(*hours, if may_end { survival(rates, age, LONGEST_SAVING).1 } else { LONGEST_SAVING });
        }
        let stay = |(node, (all, lasting, hours)): (&Name, (f64, f64, f64))| {
            (all > 0.0 && cluster.nodes.contains_key(node))
                .then(|| (node.clone(), Stay { lasting: lasting / all, hours }))
        };
        Lifetimes {
            short_jobs: self.owners.iter().zip(&of_owners).filter_map(short_job).collect(),
            nodes: by_node.into_iter().filter_map(stay).collect(),
        }
    }

    fn rates(&self, own: &Spans) -> Rates {
        std::array::from_fn(|at| match self.all[at] {
            Span { ends, pod_hours } if ends > 0.0 && pod_hours > 0.0 => {
                // A few jobs among many services must not take for ever to stand out from them.
                let prior_hours = (PRIOR_ENDS * pod_hours / ends).min(PRIOR_ENDS * AGES[at]);
                (own[at].ends + prior_hours * ends / pod_hours) / (own[at].pod_hours + prior_hours)
            }
            _ => 0.0,
        })
    }
}

/// Returns the chance that a pod of this age lasts so many hours more, and for how many of them it is expected to.
fn survival(rates: &Rates, age: f64, hours: f64) -> (f64, f64) {
    let (mut chance, mut expected, mut from) = (1.0, 0.0, age);
    for (rate, end) in rates.iter().zip(AGES) {
        let length = (end.min(age + hours) - from).max(0.0);
        let ends = -(-rate * length).exp_m1();
        expected += chance * if *rate > 0.0 { ends / rate } else { length };
        (chance, from) = (chance * (1.0 - ends), from + length);
    }
    (chance, expected)
}

fn is_running(pod: &Pod) -> bool {
    pod.is_active() && !pod.is_node_local() && pod.node().is_some()
}

/// Which of a service's replicas ends depends on its node's rank, so the rank must not depend on that.
fn is_a_job(pod: &Pod) -> bool {
    !pod.is_owned_by("ReplicaSet") && !pod.is_owned_by("StatefulSet")
}

fn age_of(pod: &Pod, now: Time) -> f64 {
    now.since(pod.created).as_secs_f64() / 3600.0
}
