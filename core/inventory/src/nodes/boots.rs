//! Nodes between registering and being ready. This alone decides whether a node is booting.
//!
//! A start that is seen to begin is timed on uptime, so that a wrong clock neither gives a node up early nor waits for
//! ever. Any other is timed by the Node's own timestamps.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_model::clock::Moment;
use plimsoll_model::{Cluster, HealthSettings, Name, Node, NodeState};
use rustc_hash::FxHashMap;

use super::features::MissingFeature;
use super::state::is_dead;
use super::{Features, SeenNode};
use crate::backoffs::{Backoffs, FailedLaunch, LaunchError};
use crate::{Effects, Group, Inputs, Inventory, NodeStatus, SavedInventory, bounded};

/// How long a node counts as new once it is ready.
const NEWNESS: Duration = Duration::from_mins(30);
/// A driver labels its node within seconds of starting. Devices can take as long as a whole boot.
const LABEL_PATIENCE: Duration = Duration::from_mins(3);

#[derive(Default)]
pub(crate) struct Boots {
    timers: FxHashMap<Name, BootTimer>,
    /// Each node whose start has ended lately has one.
    pub results: BTreeMap<Name, BootResult>,
    /// For each group, when the launch that is being measured was asked for.
    timed_launches: BTreeMap<Name, Moment>,
    /// For each group, how long a node took from the request to being ready.
    pub times: BTreeMap<Name, Duration>,
    has_looked: bool,
}

/// How a new node's start ended.
pub struct BootResult {
    pub group: Name,
    pub at: Moment,
    pub has_failed: bool,
}

#[derive(Clone, Copy)]
struct BootTimer {
    registered: Moment,
    /// Since when the node has lacked only a device or a label.
    up: Option<Moment>,
    is_given_up: bool,
}

/// How far a timed start has come.
pub(crate) struct Startup {
    timer: BootTimer,
    is_up: bool,
    missing: Option<MissingFeature>,
    left: Duration,
}

impl Boots {
    /// Makes a ready or unready node `Booting` if it is still waited for. It records nothing: [`Self::advance`] does.
    pub fn assess(
        &self,
        seen: &mut SeenNode,
        group: Option<&Group>,
        features: &Features,
        inputs: Inputs,
        last: &Inventory,
    ) {
        let (node, now, health) = (seen.node, inputs.now, &inputs.settings.health);
        let timer_at = |registered| BootTimer { registered, up: None, is_given_up: false };
        let is_new = || self.has_looked && !last.nodes.contains_key(&node.name);
        let mut timer = self.timers.get(&node.name).copied().or_else(|| is_new().then(|| timer_at(now.at)));
        let young = node.created.filter(|created| now.wall.since(*created) < health.max_startup_time);
        if timer.is_none() && young.is_none() {
            return;
        }
        let is_up = seen.state == NodeState::Ready;
        let missing = is_up.then(|| features.missing(node, group)).flatten();
        let time_left = |age, up_for| time_left(node, is_up, missing.as_ref(), age, up_for, health);
        if let (None, Some(created)) = (timer, young) {
            let up_for = now.wall.since(node.condition_since.unwrap_or(created));
            if time_left(now.wall.since(created), up_for).is_zero() {
                return;
            }
            seen.state = NodeState::Booting;
            // After the first look, this is a young node that was ready before, and its start has been accounted for.
            timer = (!self.has_looked).then(|| timer_at(now.past_moment_of(created)));
        }
        let Some(mut timer) = timer else { return };
        timer.up = timer.up.or(missing.is_some().then_some(now.at));
        let left = time_left(now.since(timer.registered), now.since(timer.up.unwrap_or(now.at)));
        if !left.is_zero() {
            seen.state = NodeState::Booting;
        }
        seen.startup = Some(Box::new(Startup { timer, is_up, missing, left }));
    }

    /// Keeps the timers of the starts that go on, and accounts for those that have ended.
    pub fn advance(
        &mut self,
        nodes: &[SeenNode],
        inventory: &Inventory,
        backoffs: &mut Backoffs,
        inputs: Inputs,
        out: &mut dyn Effects,
    ) {
        let now = inputs.now;
        self.results.retain(|node, result| now.since(result.at) < NEWNESS && inventory.nodes.contains_key(node));
        self.timers.clear();
        for (name, startup) in nodes.iter().filter_map(|seen| Some((&seen.node.name, seen.startup.as_ref()?))) {
            let Startup { timer, is_up, left, .. } = **startup;
            // A node can be ready before a listing says which group it is in, and its start must count for that group.
            let awaits_group = is_up && now.since(timer.registered) < NEWNESS && inventory.group_of(name).is_none();
            if !out.has_come_or_refresh(now.at + left, now.at) || awaits_group {
                self.timers.insert(name.clone(), timer);
                continue;
            }
            if let Some(status) = inventory.nodes.get(name).filter(|_| is_up || !timer.is_given_up) {
                self.conclude(name, status, startup, backoffs, inputs);
            }
            if !is_up {
                self.timers.insert(name.clone(), BootTimer { is_given_up: true, ..timer });
            }
        }
        self.has_looked = true;
    }

    fn conclude(
        &mut self,
        node: &Name,
        status: &NodeStatus,
        startup: &Startup,
        backoffs: &mut Backoffs,
        inputs: Inputs,
    ) {
        let (Some(group), Some(offering)) = (&status.group, &status.offering) else { return };
        // A node without its device works for other pods, and has failed only those that wait for the device.
        let error = match &startup.missing {
            Some(MissingFeature::Resource(device)) if is_waited_for(device, inputs.cluster) => {
                Some(LaunchError::NoDevices)
            }
            Some(MissingFeature::Devices) if has_pod_without_devices(inputs.cluster) => Some(LaunchError::NoDevices),
            _ => (!startup.is_up).then_some(LaunchError::NotReady),
        };
        let result = BootResult { group: group.clone(), at: inputs.now.at, has_failed: error.is_some() };
        self.results.insert(node.clone(), result);
        if let Some(error) = error {
            let asked = startup.timer.registered - inputs.settings.health.max_startup_time;
            backoffs.report(FailedLaunch { group: group.clone(), offering: offering.clone(), error, asked });
        } else if let Some(asked) = self.timed_launches.remove(group).filter(|_| startup.missing.is_none()) {
            self.times.insert(group.clone(), inputs.now.since(asked));
        }
    }

    /// Measures a launch in each group that had nothing on its way, and stops measuring where nothing is any more.
    pub fn time_launches(&mut self, growing: &BTreeSet<Name>, bought: &[Name], now: Moment) {
        self.timed_launches.retain(|group, _| growing.contains(group));
        let firsts = bought.iter().filter(|group| !growing.contains(*group));
        self.timed_launches.extend(firsts.map(|group| (group.clone(), now)));
    }

    pub fn is_new(&self, node: &Name) -> bool {
        self.timers.contains_key(node) || self.results.contains_key(node)
    }

    pub fn save(&self, saved: &mut SavedInventory) {
        saved.boot_seconds = bounded(self.times.iter().map(|(group, time)| (group.clone(), time.as_secs() as u32)));
    }

    pub fn restore(&mut self, saved: &SavedInventory) {
        let seconds = saved.boot_seconds.iter();
        self.times = seconds.map(|(group, seconds)| (group.clone(), Duration::from_secs((*seconds).into()))).collect();
    }
}

/// Returns how much longer a node is waited for that registered `age` ago, and has been ready for `up_for` if it is.
fn time_left(
    node: &Node,
    is_up: bool,
    missing: Option<&MissingFeature>,
    age: Duration,
    up_for: Duration,
    health: &HealthSettings,
) -> Duration {
    let left = health.max_startup_time.saturating_sub(age);
    match missing {
        Some(MissingFeature::Resource(_) | MissingFeature::Devices) => left,
        Some(MissingFeature::Label) => left.min(LABEL_PATIENCE.saturating_sub(up_for)),
        None if is_up || is_dead(node) => Duration::ZERO,
        None => left,
    }
}

fn is_waited_for(resource: &str, cluster: &Cluster) -> bool {
    cluster.pods.unbound().any(|pod| pod.is_unschedulable() && pod.spec.requests.get(resource) > 0)
}

fn has_pod_without_devices(cluster: &Cluster) -> bool {
    cluster.pods.unbound().any(|pod| pod.is_unschedulable() && cluster.wants_devices(&pod.spec))
}
