//! A claim for every node of every group, from the request until the instance is gone.

mod clean_up;
mod ids;
mod machines;
mod matching;
mod orphans;
mod publish;
mod requests;
mod stored;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use clean_up::may_have_unmatched_node;
pub(crate) use ids::{ClaimIds, adopted_id};
use indexmap::IndexMap;
use machines::{Machine, possible_node};
pub(crate) use orphans::Orphans;
use plimsoll_model::clock::{Moment, Now};
use plimsoll_model::{Instance, InstanceId, InstanceState, Kind, Name, NodeState, Settings, Warning};
use requests::Requests;
use rustc_hash::FxBuildHasher;
pub(crate) use stored::SavedClaims;
use stored::SavedGroup;

use crate::backoffs::Backoffs;
use crate::groups::Catalog;
use crate::nodes::Membership;
use crate::{Cloud, Effects, Inputs, Restart, SavedInventory, bounded};

/// The warning about a group whose machines may be another cluster's, and the reason why it does not grow.
pub const FOREIGN_GROUP_WARNING: &str = "it has machines that Plimsoll did not ask for, and none has ever joined this \
    cluster, so it may be another cluster's and is left alone; take it out of discovery, or empty it if it is this \
    cluster's";

/// How long claims are kept for a group that the listing does not show. A tag that was edited by mistake hides a group
/// just as its deletion does.
const LONGEST_ABSENCE: Duration = Duration::from_hours(1);

#[derive(Default)]
pub(crate) struct Claims {
    /// The key is an offering's name. Only those that have requests are here.
    requests: BTreeMap<Name, Requests>,
    machines: IndexMap<InstanceId, Machine, FxBuildHasher>,
    /// The instances of our own groups that have no Node.
    waiting: Vec<InstanceId>,
    /// Some node of our own groups has no Node yet, and has not been given up.
    pub is_waiting: bool,
    /// The stored claims of groups that this process has yet to read from the cloud.
    unread: BTreeMap<Name, SavedGroup>,
    restored_at: Moment,
    /// The claims as they are stored. It is `None` after a change.
    encoded: Option<Arc<SavedClaims>>,
    inherited: InheritedWaits,
    has_looked: bool,
}

/// The waits of an earlier process. The first refresh uses them up.
#[derive(Default)]
struct InheritedWaits {
    /// The key is an offering's name.
    requests: BTreeMap<Name, Moment>,
    instances: BTreeMap<InstanceId, Moment>,
    /// That process may have asked for instances that its record does not name.
    was_launching: bool,
}

/// What the claims are held against in one refresh.
#[derive(Clone, Copy)]
pub(crate) struct Evidence<'a> {
    pub inputs: Inputs<'a>,
    pub catalog: &'a Catalog,
    pub seen: &'a Membership<'a>,
    pub orphans: &'a Orphans,
}

impl Claims {
    /// Moves every claim to its present state, reports the launches that have failed, and ends the claims whose
    /// machines are gone.
    pub fn advance(
        &mut self,
        evidence: Evidence,
        backoffs: &mut Backoffs,
        warnings: &mut Vec<Warning>,
        out: &mut dyn Effects,
    ) {
        let Evidence { inputs, catalog, seen, .. } = evidence;
        (self.is_waiting, self.waiting) = (false, Vec::new());
        for (offering, requests) in &mut self.requests {
            let Some(index) = catalog.index_of(&requests.group) else { continue };
            let (group, Some(listed)) = (&catalog[index].group, seen.groups[index.0].listed) else { continue };
            for claim in requests.queue.iter_mut().map(|request| &mut request.claim) {
                claim.price = group.offering(&claim.offering).map_or(claim.price, |offering| offering.price);
            }
            let failure = requests::failure_of(offering, group, listed);
            if seen.groups[index.0].is_managed() {
                requests.give_up_late(group, failure, backoffs, inputs.now.at, out);
                self.is_waiting |= requests.waiting_since().is_some();
                warnings.extend(requests.warning(group));
            } else {
                requests.follow_listing(failure.is_some(), inputs.now.at);
            }
        }
        let has_node = self.follow_nodes(evidence);
        self.follow_instances(has_node, evidence, backoffs, warnings, out);
        (self.inherited, self.has_looked) = (InheritedWaits::default(), true);
    }

    /// Returns for each machine whether it has a Node that keeps its claim alive.
    fn follow_nodes(&mut self, Evidence { catalog, seen, orphans, .. }: Evidence) -> Vec<bool> {
        let mut has_node = vec![false; self.machines.len()];
        for own in &seen.nodes {
            let Some((at, _, machine)) = own.node.instance.as_ref().and_then(|id| self.machines.get_full_mut(id))
            else {
                continue;
            };
            match (own.group, orphans.get(&own.node.name)) {
                _ if own.instance.is_some_and(|instance| instance.state == InstanceState::Parked) => continue,
                (Some(group), _) => machine.follow_group(&catalog[group], &seen.groups[group.0], Some(own.node)),
                (None, Some((_, price))) => machine.claim.price = *price,
                (None, None) if own.has_vanished || own.instance.is_some() => {}
                (None, None) => continue,
            }
            machine.follow_node(own);
            has_node[at] = true;
        }
        has_node
    }

    fn follow_instances(
        &mut self,
        has_node: Vec<bool>,
        evidence: Evidence,
        backoffs: &mut Backoffs,
        warnings: &mut Vec<Warning>,
        out: &mut dyn Effects,
    ) {
        let Evidence { inputs: Inputs { cluster, now, .. }, catalog, seen, .. } = evidence;
        let (mut has_node, mut failures) = (has_node.into_iter(), Vec::new());
        self.machines.retain(|id, machine| {
            let absent_since = machine.absent_since.take().unwrap_or(now.at);
            if has_node.next() == Some(true) {
                return true;
            }
            let Some((index, instance)) = seen.instances.get(id).copied() else {
                // Only its group's listing can show that a machine is gone.
                let listed = catalog.index_of(&machine.claim.group).and_then(|index| seen.groups[index.0].listed);
                (machine.absent_since, machine.wait) = (Some(absent_since), None);
                return listed.is_none() && now.at.since(absent_since) < LONGEST_ABSENCE;
            };
            let (group, listed) = (&catalog[index].group, &seen.groups[index.0]);
            let (patience, had_node) = (group.settings.max_provision_time, machine.claim.node.take().is_some());
            let is_old = |instance: &Instance| instance.created.is_some_and(|at| now.wall.since(at) >= patience);
            machine.follow_group(&catalog[index], listed, None);
            if !instance.state.is_counted() || !listed.is_managed() {
                // No timer runs for an instance that is going, or that another autoscaler is waiting for.
                machine.wait = None;
                machine.claim.state = match instance.state {
                    InstanceState::Deleting | InstanceState::Parked => NodeState::Gone,
                    InstanceState::Creating | InstanceState::Running if !is_old(instance) => NodeState::Launched,
                    _ => NodeState::Unregistered,
                };
                return instance.state != InstanceState::Parked && !listed.is_ignored();
            }
            if machine.wait.is_none() {
                let was_old = !self.has_looked && !self.inherited.was_launching && is_old(instance);
                machine.begin_wait(self.inherited.instances.get(id).copied().unwrap_or(now.at), !had_node && !was_old);
            }
            let may_have_a_node = || {
                let node = possible_node(instance, &seen.nodes, cluster);
                warnings.extend(node.map(|node| {
                    let message = format!(
                        "instance {id} matches no Node's providerID, and is left alone because it may be Node {node}"
                    );
                    Warning::new(Kind::NodeGroup, &group.name, message)
                }));
                node.is_some()
            };
            failures.extend(machine.go_on_waiting(instance, patience, may_have_a_node, now.at, out));
            self.is_waiting |= matches!(machine.claim.state, NodeState::Launched | NodeState::Unregistered);
            self.waiting.push(id.clone());
            true
        });
        failures.sort_by(|a, b| a.group.cmp(&b.group));
        failures.into_iter().for_each(|failure| backoffs.report(failure));
    }

    pub fn save(&mut self, saved: &mut SavedInventory, cloud: &Cloud, now: Now) {
        let ours = self.requests.iter().filter(|(_, own)| cloud.is_ours(&own.group));
        saved.launches =
            bounded(ours.filter_map(|(name, own)| Some((name.clone(), now.time_of(own.waiting_since()?)))));
        let since = |id| Some((self.machines.get(id)?.wait.as_ref()?.since, id));
        let mut waits: Vec<(_, &InstanceId)> = self.waiting.iter().filter_map(since).collect();
        waits.sort();
        saved.unregistered = bounded(waits.into_iter().map(|(since, id)| (id.to_string(), now.time_of(since))));
        let encoded = self.encoded.take().filter(|_| cloud.news.requested.is_empty());
        saved.claims = encoded.unwrap_or_else(|| Arc::new(self.encode(cloud)));
        self.encoded = Some(saved.claims.clone());
    }

    pub fn restore(&mut self, saved: &SavedInventory, restart: Restart, settings: &Settings, now: Now) {
        // During a long gap an instance may have registered, worked and lost its Node again.
        let instances = saved.unregistered.iter().filter(|_| restart.is_recent);
        self.inherited = InheritedWaits {
            requests: saved.launches.iter().map(|(group, at)| (group.clone(), restart.resume(*at, now))).collect(),
            instances: instances.map(|(id, since)| (InstanceId::new(id), restart.resume(*since, now))).collect(),
            was_launching: restart
                .launched_at
                .is_some_and(|at| now.wall.since(at) < settings.groups.max_provision_time),
        };
        (self.unread, self.restored_at) = (saved.claims.groups.clone(), now.at);
    }
}
