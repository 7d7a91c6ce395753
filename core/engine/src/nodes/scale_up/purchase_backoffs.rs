//! Stops buying for pods that new nodes keep failing to take.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_inventory::{BootResult, bounded};
use plimsoll_model::clock::{Moment, Now, doubled};
use plimsoll_model::{Name, ObjectKey, Pod, Time, demand_key};
use plimsoll_planner::{PlanInput, could_hold};

use super::config_hash::ConfigHash;
use crate::memory::{Record, SavedStrikes};
use crate::nodes::StepContext;
use crate::outbox::Outbox;

/// The first useless node may teach a better template, so a second is bought.
const STRIKES_ALLOWED: u32 = 1;
/// How long a backed-off workload's newer pods wait before they may try a node of their own.
const FIRST_PAUSE: Duration = Duration::from_mins(30);
const LONGEST_PAUSE: Duration = Duration::from_hours(6);
/// A back-off is forgotten this long after its pause, if none of its pods is pending.
const MEMORY: Duration = Duration::from_hours(3);

/// The key is a [`demand_key`].
#[derive(Default)]
pub struct PurchaseBackoffs(BTreeMap<String, Strikes>);

struct Strikes {
    count: u32,
    last: Moment,
    /// When the youngest of the pods that were let down was created.
    newest_pod: Time,
    /// The group, if its nodes failed to start. A node that does start there shows that it has been fixed.
    failed_in: Option<Name>,
    /// It is `None` until the first round after an upgrade from a release that did not store them.
    config_hash: Option<u64>,
}

impl Strikes {
    /// Returns `None` if the strikes are too few for a back-off.
    fn paused_until(&self) -> Option<Moment> {
        let excess = self.count.saturating_sub(STRIKES_ALLOWED);
        (excess > 0).then(|| self.last + doubled(FIRST_PAUSE, excess, LONGEST_PAUSE))
    }
}

/// A pod that still has no node, with the nodes that have come for it.
pub struct Stranded<'a> {
    pub pod: ObjectKey,
    pub nodes: Vec<(&'a Name, &'a BootResult)>,
}

impl PurchaseBackoffs {
    /// Strikes each workload with a pod for which all the nodes were useless: they failed to start, stand empty, or
    /// could not hold it even alone. A pod that only lost its room to others is not to blame. Returns whether that
    /// backs a workload off.
    pub fn judge(&mut self, stranded: Vec<Stranded>, context: StepContext, config: &ConfigHash) -> bool {
        if stranded.is_empty() {
            return false;
        }
        let StepContext { cluster, inventory, settings, now, .. } = context;
        let mut by_demand: BTreeMap<String, (Time, &Stranded)> = BTreeMap::new();
        for (pod, stranded) in stranded.iter().filter_map(|it| Some((cluster.pods.get(&it.pod)?, it))) {
            let (newest, _) = by_demand.entry(demand_key(pod)).or_insert((pod.created, stranded));
            *newest = pod.created.max(*newest);
        }

        let mut pairs = Vec::new();
        for (_, Stranded { pod, nodes }) in by_demand.values() {
            let working = nodes.iter().filter(|(node, result)| !result.has_failed && context.is_used(node));
            pairs.extend(working.map(|(node, _)| (pod, *node)));
        }
        let input = PlanInput::one_off(cluster, inventory, settings, now.wall);
        let verdicts = if pairs.is_empty() { Vec::new() } else { could_hold(&input, &pairs) };
        let crowded_out: BTreeSet<_> =
            pairs.iter().zip(verdicts).filter(|(_, holds)| *holds).map(|((pod, _), _)| *pod).collect();

        let mut has_backed_off = false;
        for (demand, (newest_pod, Stranded { nodes, .. })) in
            by_demand.into_iter().filter(|(_, (_, it))| !crowded_out.contains(&it.pod))
        {
            let strikes = Strikes {
                count: self.0.get(&demand).map_or(0, |earlier| earlier.count).saturating_add(1),
                last: now.at,
                newest_pod,
                failed_in: nodes.iter().find(|(_, it)| it.has_failed).map(|(_, result)| result.group.clone()),
                config_hash: Some(config.for_demand(&demand)),
            };
            has_backed_off |= strikes.paused_until().is_some();
            self.0.insert(demand, strikes);
        }
        has_backed_off
    }

    /// A new node has taken this pod, so its siblings may fit on one too.
    pub fn lift(&mut self, pod: &Pod) {
        if !self.0.is_empty() {
            self.0.remove(&demand_key(pod));
        }
    }

    /// Returns [`plimsoll_inventory::Inventory::futile`].
    pub fn in_force(&mut self, context: StepContext, config: &ConfigHash, out: &mut Outbox) -> BTreeMap<String, Time> {
        let StepContext { cluster, now, .. } = context;
        if self.0.is_empty() {
            return BTreeMap::new();
        }
        let unbound = cluster.pods.unbound().filter(|pod| !pod.is_finished());
        let pending: BTreeSet<_> = unbound.map(|pod| demand_key(pod)).collect();
        self.0.retain(|demand, strikes| {
            let shows_a_fix = |it: &BootResult| {
                !it.has_failed && it.at > strikes.last && Some(&it.group) == strikes.failed_in.as_ref()
            };
            let is_fixed = context.tracker.boot_results().values().any(shows_a_fix);
            let is_live = pending.contains(demand) || strikes.paused_until().is_some_and(|end| now.since(end) < MEMORY);
            let present = config.for_demand(demand);
            is_live && !is_fixed && *strikes.config_hash.get_or_insert(present) == present
        });
        let mut limit = |strikes: &Strikes| {
            let is_over = out.has_come_or_plan(strikes.paused_until()?, now.at);
            Some(if is_over { strikes.newest_pod } else { Time(i64::MAX) })
        };
        self.0.iter().filter_map(|(demand, strikes)| Some((demand.clone(), limit(strikes)?))).collect()
    }

    pub fn save(&self, record: &mut Record, now: Now) {
        let saved = |strikes: &Strikes| SavedStrikes {
            strikes: strikes.count,
            last: now.time_of(strikes.last),
            newest_pod: Some(strikes.newest_pod),
            failed_in: strikes.failed_in.clone(),
            config_hash: strikes.config_hash,
        };
        record.futile = bounded(self.0.iter().map(|(demand, strikes)| (demand.clone(), saved(strikes))));
    }

    pub fn restore(&mut self, record: &Record, now: Now) {
        let strikes = |saved: &SavedStrikes| Strikes {
            count: saved.strikes,
            last: now.past_moment_of(saved.last),
            newest_pod: saved.newest_pod.unwrap_or(saved.last),
            failed_in: saved.failed_in.clone(),
            config_hash: saved.config_hash,
        };
        self.0 = record.futile.iter().map(|(demand, saved)| (demand.clone(), strikes(saved))).collect();
    }
}
