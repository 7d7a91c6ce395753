//! Notices that a gang's launch has fallen short, so that the nodes that did come are given back soon.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use itertools::Itertools;
use plimsoll_inventory::{Cloud, MOST_ENTRIES, Tracker};
use plimsoll_model::{GangId, Name, NodeClaim, NodeClaimId, NodeState, Time, WaitReason};
use plimsoll_planner::{Launch, Plan, Room};
use serde::{Deserialize, Serialize};

use crate::Notice;
use crate::nodes::StepContext;
use crate::outbox::Outbox;

/// A Node's age comes from the API server's clock.
const CLOCK_SLACK: Duration = Duration::from_mins(1);

/// It is stored as it is, in the memory record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GangLaunches {
    under_way: Vec<GangLaunch>,
    /// The claims that a failed launch may have left over, until they are used or gone.
    left_over: BTreeSet<NodeClaimId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct GangLaunch {
    gang: GangId,
    at: Time,
    offerings: BTreeSet<Name>,
}

impl GangLaunches {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Judges earlier launches by the plan, and takes note of the `bought` ones.
    pub fn follow(&mut self, plan: &Plan, bought: &[&Launch], context: StepContext) {
        let purchases = || plan.moves.iter().filter_map(|own| Some((own.gang.as_ref()?, &own.launch)));
        let rooms: BTreeMap<_, _> = plan.gangs.iter().map(|own| (&own.id, &own.room)).collect();
        self.under_way.retain(|launch| {
            let room = rooms.get(&launch.gang);
            let is_short = matches!(room, Some(Room::Missing(WaitReason::GangDoesNotFit(_))))
                || purchases().any(|(gang, _)| *gang == launch.gang);
            if is_short {
                // Machines are anonymous, so any new one of these offerings may be the one that nobody wants.
                let is_new =
                    |claim: &&NodeClaim| match claim.node.as_ref().and_then(|node| context.cluster.nodes.get(node)) {
                        Some(node) => node.created >= Some(launch.at - CLOCK_SLACK),
                        None => claim.state.is_upcoming(),
                    };
                let claims = context.inventory.claims().filter(|claim| launch.offerings.contains(&claim.offering));
                self.left_over.extend(claims.filter(is_new).map(|claim| claim.id).take(MOST_ENTRIES));
            }
            !is_short && !matches!(room, None | Some(Room::Ready))
        });
        if !self.left_over.is_empty() {
            let unused = context.inventory.claims().filter(|claim| {
                self.left_over.contains(&claim.id)
                    && claim.state != NodeState::Gone
                    && !claim.node.as_ref().is_some_and(|node| context.is_used(node))
            });
            self.left_over = unused.map(|claim| claim.id).take(MOST_ENTRIES).collect();
        }
        for (gang, launches) in purchases().filter(|(_, own)| own.first().is_some_and(|first| bought.contains(&first)))
        {
            let offerings = launches.iter().map(|launch| launch.offering.clone()).collect();
            self.under_way.push(GangLaunch { gang: gang.clone(), at: context.now.wall, offerings });
        }
        self.under_way.truncate(MOST_ENTRIES);
    }

    /// Deletes the machines that are left over and have only just been launched, which spares paying for their boot.
    pub fn give_back(&self, plan: &Plan, context: StepContext, cloud: &mut Cloud, out: &mut Outbox) {
        if self.left_over.is_empty() || !context.settings.scale_down.enabled {
            return;
        }
        let mut unwanted = plan.unwanted.iter().counts();
        for group in context.inventory.groups.values() {
            let is_left_over =
                |claim: &&NodeClaim| claim.state == NodeState::Launched && self.left_over.contains(&claim.id);
            let is_unwanted = |claim: &&NodeClaim| {
                unwanted.get_mut(&claim.offering).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
            };
            let claims: Vec<_> = group.claims.iter().rev().filter(is_left_over).filter(is_unwanted).collect();
            if !claims.is_empty()
                && let count @ 1.. = context.tracker.give_back(group, &claims, context.cluster, cloud, context.now, out)
            {
                out.notify(Notice::GivenBack { group: group.name.clone(), count: count as u32 });
            }
        }
    }

    /// Returns the nodes that need not wait out the grace period once they are unneeded.
    pub fn left_over(&self, context: StepContext) -> BTreeSet<Name> {
        let claims = context.inventory.claims().take_while(|_| !self.left_over.is_empty());
        claims.filter(|claim| self.left_over.contains(&claim.id)).filter_map(|claim| claim.node.clone()).collect()
    }
}

/// Returns, by offering, how many machines the first gang that buys it cannot do without. After a failure an offering
/// has no minimum, since what little there is of it may make a gang whole together with another.
pub fn minimums(plan: &Plan, bought: &[&Launch], tracker: &Tracker) -> BTreeMap<Name, u32> {
    let mut minimums = BTreeMap::new();
    for own in
        plan.moves.iter().filter(|own| own.gang.is_some() && own.launch.first().is_some_and(|it| bought.contains(&it)))
    {
        if plan.gangs.iter().any(|gang| Some(&gang.id) == own.gang.as_ref() && !gang.is_elastic) {
            let launches = own.launch.iter().filter(|it| !tracker.has_failed_lately(&it.group, &it.offering));
            for (offering, count) in launches.map(|it| &it.offering).counts() {
                minimums.entry(offering.clone()).or_insert(count as u32);
            }
        }
    }
    minimums
}
