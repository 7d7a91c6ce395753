//! Takes back what failed launches have left behind: requests that were not filled, and instances without a Node.

use std::collections::BTreeSet;
use std::time::Duration;

use plimsoll_model::clock::Now;
use plimsoll_model::{
    AddReason, CloudError, CloudWrite, Cluster, InstanceId, KeepReason, Kind, Name, Node, NodeClaim, NodeState, Phase,
};

use super::Claims;
use super::requests::withdraw;
use crate::{Cloud, Effects, Group, Inventory, LaunchCause};

/// After an interruption, watches get this long to bring a Node before its instance is judged to have none.
const CATCH_UP: Duration = Duration::from_mins(1);
const RETRY: Duration = Duration::from_mins(1);

impl Claims {
    /// See [`crate::Tracker::clean_up`].
    pub fn clean_up(
        &mut self,
        inventory: &Inventory,
        watched: Option<Duration>,
        cluster: &Cluster,
        cloud: &mut Cloud,
        now: Now,
        out: &mut dyn Effects,
    ) {
        let of_waiting = self.waiting.iter().filter_map(|id| self.machines.get(id)).map(|machine| &machine.claim.group);
        let names: BTreeSet<_> = of_waiting.chain(self.requests.values().map(|own| &own.group)).collect();
        let groups: Vec<_> = names.into_iter().filter_map(|name| inventory.groups.get(name)).collect();
        for group in groups {
            if !cloud.is_ours(&group.name) || !cloud.is_for_this_cluster(group) {
                continue;
            }
            let requests = self.requests.values_mut().filter(|own| own.group == group.name);
            withdraw(requests.collect(), group, cloud, now.at, out);
            let may_judge = watched.is_some_and(|watched| watched >= CATCH_UP.min(group.settings.max_provision_time))
                && matches!(group.hold, None | Some(KeepReason::BadSetting))
                && group.claims.iter().any(|claim| claim.state == NodeState::Overdue)
                && !has_pods_on_unknown_nodes(cluster);
            self.delete_lost(group, may_judge, cloud, now, out);
        }
    }

    /// Deletes the group's failed instances and, if `may_judge`, its overdue ones.
    fn delete_lost(&mut self, group: &Group, may_judge: bool, cloud: &mut Cloud, now: Now, out: &mut dyn Effects) {
        let (name, Some(listed)) = (&group.name, cloud.group(&group.name)) else { return };
        let is_lost = |state| state == NodeState::Failed || (may_judge && state == NodeState::Overdue);
        let next_try = |id: &InstanceId| self.machines.get(id)?.wait.as_ref()?.next_deletion;
        let lost = group.claims.iter().filter(|claim| is_lost(claim.state)).filter_map(|claim| claim.instance.clone());
        let mut lost: Vec<_> = lost
            .filter(|id| !listed.protected.contains(id))
            .filter(|id| next_try(id).is_none_or(|retry| out.has_come_or_refresh(retry, now.at)))
            .collect();
        if lost.is_empty() || listed.no_removal.is_some() {
            return;
        }
        // No cloud holds an open group to its minimum.
        let (target, above_min) =
            (listed.target, listed.target.saturating_sub(if group.is_open() { 0 } else { group.min }));
        if above_min == 0 {
            // The group's minimum forbids the deletion until another node has been asked for.
            if let Some(offering) = group.cheapest_offering().filter(|_| target < group.max && group.refusal.is_none())
                && cloud.may_grow(name, now.at, out)
            {
                cloud.launch(group, &[offering], LaunchCause::new(AddReason::MinSize), now, out);
            }
        } else if cloud.may_shrink(name, now.at, out) {
            lost.sort();
            lost.truncate(above_min as usize);
            for id in &lost {
                if let Some(wait) = self.machines.get_mut(id).and_then(|machine| machine.wait.as_mut()) {
                    wait.next_deletion = Some(now.at + RETRY);
                }
            }
            cloud.shrink(name, CloudWrite::Delete(lost), now.at, out);
        } else {
            cloud.await_answer();
        }
    }

    /// Deletes the instances of those `claims` that are younger than `young`. Returns how many.
    pub fn give_back(
        &self,
        group: &Group,
        claims: &[&NodeClaim],
        young: Duration,
        cloud: &mut Cloud,
        now: Now,
        out: &mut dyn Effects,
    ) -> usize {
        let name = &group.name;
        let may_remove = cloud.is_ours(name) && group.hold.is_none() && !group.settings.scale_down_disabled;
        let Some(listed) = cloud.group(name).filter(|listed| may_remove && listed.no_removal.is_none()) else {
            return 0;
        };
        let is_young = |id: &&InstanceId| {
            self.machines.get(*id).and_then(|own| own.wait.as_ref()).is_some_and(|wait| now.since(wait.since) < young)
        };
        let instances = claims.iter().filter_map(|claim| claim.instance.as_ref()).filter(is_young);
        let instances = instances.filter(|id| !listed.protected.contains(id));
        let instances: Vec<_> = instances.take(listed.target.saturating_sub(group.min) as usize).cloned().collect();
        let count = instances.len();
        if count == 0 {
            return 0;
        }
        if !cloud.may_shrink(name, now.at, out) {
            cloud.await_answer();
            return 0;
        }
        cloud.shrink(name, CloudWrite::Delete(instances), now.at, out);
        count
    }

    pub fn is_deleting(&self, instance: &InstanceId) -> bool {
        self.machines.get(instance).and_then(|machine| machine.wait.as_ref()?.next_deletion).is_some()
    }

    pub fn on_withdrawn(&mut self, group: &Name, error: Option<&CloudError>) {
        self.requests.values_mut().filter(|own| own.group == *group).for_each(|own| own.on_withdrawn(error));
    }
}

/// Returns whether one of the group's new machines may have a Node that cannot be matched to it yet.
pub(crate) fn may_have_unmatched_node(group: &Group, cluster: &Cluster, now: Now) -> bool {
    let is_new = |node: &Node| now.wall.since(node.created.unwrap_or_default()) < group.settings.max_provision_time;
    cluster.nodes.values().any(|node| node.instance.is_none() && is_new(node))
        || cluster.malformed.keys().any(|(kind, _)| *kind == Kind::Node)
        || has_pods_on_unknown_nodes(cluster)
}

/// Returns whether the watch on Nodes seems to be behind. A pod that only names a node, and never ran there, is no sign.
fn has_pods_on_unknown_nodes(cluster: &Cluster) -> bool {
    let unknown = cluster.pods.nodes().filter(|node| !cluster.nodes.contains_key(*node));
    unknown.flat_map(|node| cluster.pods.on_node(node)).any(|pod| pod.deleting.is_none() && pod.phase == Phase::Running)
}
