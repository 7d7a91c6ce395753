//! Gives every machine and every unit of a target one claim.
//!
//! A group that the cloud keeps does not say which request an instance is for, so new instances get the open requests
//! in order. What is left over on either side is adopted.

use plimsoll_model::{
    Instance, InstanceId, InstanceState, LARGEST_GROUP, Listing, Name, NodeClaim, NodeClaimId, NodeState, Price,
};

use super::machines::Machine;
use super::requests::Request;
use super::{ClaimIds, Claims, Evidence, adopted_id};
use crate::Group;
use crate::cloud::CloudNews;
use crate::nodes::SeenNode;

impl Claims {
    pub fn match_up(&mut self, news: CloudNews, listing: Option<&Listing>, ids: &mut ClaimIds, evidence: Evidence) {
        let Evidence { inputs, catalog, seen, orphans } = evidence;
        self.take_up_stored(listing, evidence);
        if !(news.requested.is_empty() && news.refused.is_empty()) {
            self.encoded = None;
            for claim in news.requested {
                let requests = self.requests.entry(claim.group.clone()).or_default();
                requests.queue.push_back(Request { claim, asked: inputs.now.at });
            }
            self.requests.values_mut().for_each(|own| own.queue.retain(|it| !news.refused.contains(&it.claim.id)));
        }

        let mut owed = vec![0; catalog.len()];
        for ((description, group), owed) in catalog.iter().zip(&seen.groups).zip(&mut owed) {
            let Some(listed) = group.listed.filter(|_| !group.is_ignored()) else { continue };
            // A parked machine is not one of the group's nodes until the cloud starts it for a request.
            let is_new = |own: &&Instance| own.state != InstanceState::Parked && !self.machines.contains_key(&own.id);
            let mut new: Vec<_> = listed.instances.iter().filter(is_new).collect();
            new.sort_by_key(|instance| (instance.created, &instance.id));
            new.into_iter().for_each(|own| self.add_machine(&own.id, &description.group, own.state.is_counted()));
            let made = listed.instances.iter().filter(|instance| instance.state.is_counted()).count();
            *owed = (listed.target.min(LARGEST_GROUP) as usize).saturating_sub(made);
        }
        let is_unlisted = |own: &&SeenNode| own.instance.is_none() && own.state != NodeState::Gone;
        for (own, id) in
            seen.nodes.iter().filter(is_unlisted).filter_map(|own| Some((own, own.node.instance.as_ref()?)))
        {
            match (own.group, orphans.get(&own.node.name)) {
                // Its Node is newer than the listing, and says in a label where it belongs.
                (Some(group), _) => {
                    self.add_machine(id, &catalog[group].group, true);
                    owed[group.0] = owed[group.0].saturating_sub(1);
                }
                (None, Some((group, price))) => {
                    let machine = || Machine::new(adopted(adopted_id(id), group, group, *price), id);
                    self.machines.entry(id.clone()).or_insert_with(machine);
                }
                (None, None) => {}
            }
        }

        for (description, owed) in catalog.iter().zip(&owed).filter(|(_, owed)| **owed > 0) {
            let group = &description.group;
            let asked = self.inherited.requests.get(&group.name).copied().unwrap_or(inputs.now.at);
            let queue = &mut self.requests.entry(group.name.clone()).or_default().queue;
            while queue.len() < *owed {
                let Some(claim) = adopted_by(group, ids.next(inputs.now.wall)) else { break };
                queue.push_back(Request { claim, asked });
                self.encoded = None;
            }
        }
        // A lower target takes the oldest requests, among which are those that were given up.
        self.requests.retain(|group, requests| {
            let surplus = requests.queue.len().saturating_sub(catalog.index_of(group).map_or(0, |index| owed[index.0]));
            requests.queue.drain(..surplus);
            self.encoded.take_if(|_| surplus > 0);
            !requests.queue.is_empty()
        });
    }

    fn add_machine(&mut self, instance: &InstanceId, group: &Group, fills_a_request: bool) {
        if self.machines.contains_key(instance) {
            return;
        }
        let requests = self.requests.get_mut(&group.name).filter(|_| fills_a_request);
        let requested = requests.and_then(|requests| requests.queue.pop_front()).map(|request| request.claim);
        let Some(claim) = requested.or_else(|| adopted_by(group, adopted_id(instance))) else { return };
        self.machines.insert(instance.clone(), Machine::new(claim, instance));
        // An adoption counts too, since what is stored may still hold a claim of this machine's that has ended.
        self.encoded = None;
    }
}

/// Such a node is taken to be of the group's cheapest offering.
pub(super) fn adopted_by(group: &Group, id: NodeClaimId) -> Option<NodeClaim> {
    group.cheapest_offering().map(|offering| adopted(id, &group.name, &offering.name, offering.price))
}

/// Returns the claim for a node that nobody here asked for, so that what it was launched from is unknown.
pub(super) fn adopted(id: NodeClaimId, group: &Name, offering: &Name, price: Price) -> NodeClaim {
    let (group, offering, state) = (group.clone(), offering.clone(), NodeState::Requested);
    NodeClaim { id, group, offering, template: None, price, instance: None, node: None, state }
}
