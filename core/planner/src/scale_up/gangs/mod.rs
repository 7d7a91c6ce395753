//! Gives a gang all the room that it needs, or none.
//!
//! Gangs are served one after another, and a miss is rolled back, so two never hold half each.

mod demand;
mod domains;

use std::cmp::Reverse;
use std::sync::Arc;

pub use demand::{GangDemand, Terms, restraint_by_request};
use demand::{ONLY_CHECKS, buys_nothing};
use domains::Place;
use plimsoll_model::{AddReason, GangMiss, Name, Price, WaitReason, keys};
use plimsoll_simulator::{ClassId, PodId};
use rustc_hash::FxHashMap;

use super::serve::{Domain, Reserved, Scope, room_on, serve};
use super::{Demand, ScaleUpPlan, by_tier, refusals, without_doubted_nodes};
use crate::state::PlanState;
use crate::{AssignReason, GangPlan, Room};

pub struct GangPlanner<'r> {
    demand: &'r Demand,
    reserved: &'r Reserved<'r>,
    /// A plan only fills up, so a queue of like gangs misses for the reason that the first did.
    misses: FxHashMap<Likeness, Arc<GangMiss>>,
}

type Likeness = (Vec<ClassId>, usize, Option<Name>, Option<Name>);

impl<'r> GangPlanner<'r> {
    pub fn new(demand: &'r Demand, reserved: &'r Reserved<'r>) -> Self {
        Self { demand, reserved, misses: FxHashMap::default() }
    }

    pub fn serve(&mut self, state: &mut PlanState, gang: &GangDemand, plan: &mut ScaleUpPlan) {
        let start = state.checkpoint();
        let outcome = without_doubted_nodes(state, gang.refused_until, |state| self.find_room(state, gang));
        let (room, domain, waiting) = match outcome {
            Ok(Found { place, waiting }) => {
                let nodes = state.assignments[start.assignments..].iter().map(|(_, node)| *node);
                let domain = match place {
                    Place::In(Domain::Label(_, value)) => Some(value),
                    Place::In(Domain::Node(node)) => state
                        .snapshot
                        .node_spec(node)
                        .labels
                        .get(keys::HOSTNAME)
                        .filter(|_| !state.is_launching(node))
                        .cloned(),
                    _ => None,
                };
                let room = match waiting.first() {
                    Some((_, reason)) if start.assignments == state.assignments.len() => Room::Missing(reason.clone()),
                    _ => room_on(state, nodes),
                };
                (room, domain, waiting)
            }
            Err(Some(reason)) => {
                let left = state.unassigned(&gang.pods, start.assignments);
                (Room::Missing(reason.clone()), None, left.into_iter().map(|pod| (pod, reason.clone())).collect())
            }
            Err(None) => return,
        };
        let pods = gang.pods.len() - if matches!(room, Room::Missing(_)) { 0 } else { waiting.len() };
        let is_pending =
            |(pod, _): &(PodId, _)| state.pod_sets.why_assigned(*pod, state.pod(*pod)) == AssignReason::Pending;
        plan.waiting.extend(waiting.into_iter().filter(is_pending));
        plan.bought_for_gangs.extend(state.nodes_from(start.nodes).map(|node| (node, gang.id.clone())));
        plan.gangs.push(GangPlan {
            id: gang.id.clone(),
            pods: pods as u32,
            is_elastic: gang.needed < pods,
            room,
            domain,
        });
    }

    /// Fails with no reason if the scheduler has yet to give a verdict.
    fn find_room(&mut self, state: &mut PlanState, gang: &GangDemand) -> Result<Found, Option<WaitReason>> {
        let buys = match &gang.terms {
            Terms::Barred(reason) => return Err(Some(reason.clone())),
            terms => matches!(terms, Terms::Buys | Terms::Booked { buys: true }),
        };
        let only_ready_nodes = gang.terms == Terms::Checks;
        let scope = Scope {
            reserved: self.reserved,
            purchase: buys.then_some(AddReason::Gang),
            domain: None,
            only_ready_nodes,
            rechecked_from: None,
        };
        let likeness = self.likeness(state, gang);
        if let Some(miss) = likeness.as_ref().and_then(|likeness| self.misses.get(likeness)) {
            return Err(Some(WaitReason::GangDoesNotFit(Arc::new(GangMiss {
                gang: gang.id.clone(),
                ..GangMiss::clone(miss)
            }))));
        }

        let (start, standby) = (state.checkpoint(), state.standby.len());
        let place = self.best_place(state, gang, &scope);
        let left = place.as_ref().map_or_else(|| gang.pods.clone(), |place| self.fill(state, gang, place, &scope));
        let (fitting, key) = (gang.pods.len() - left.len(), gang.topology_key.as_ref());
        if fitting >= gang.needed {
            // A gang that has its minimum needs nothing more, and a node that takes none of the rest is of no use.
            if fitting == 0 {
                state.roll_back(start);
            }
            let waiting = refusals::reasons_within(state, self.demand, &left, key);
            return Ok(Found { place: place.unwrap_or(Place::Anywhere), waiting });
        }
        let reason = match left.iter().find_map(|pod| self.demand.restrained.get(pod)) {
            _ if !buys => {
                Some(buys_nothing(&gang.id, if only_ready_nodes { ONLY_CHECKS } else { "its pods have not come" }))
            }
            Some(restraint) => restraint.clone(),
            None => refusals::reasons_within(state, self.demand, &left[..1], key).pop().map(|(_, cause)| {
                let (needed, fitting, topology_key) = (gang.needed as u32, fitting as u32, key.cloned());
                let miss = Arc::new(GangMiss { gang: gang.id.clone(), needed, fitting, topology_key, cause });
                self.misses.extend(likeness.map(|likeness| (likeness, miss.clone())));
                WaitReason::GangDoesNotFit(miss)
            }),
        };
        state.roll_back(start);
        state.standby.truncate(standby);
        if let (Terms::Booked { .. }, Some(place @ (Place::Anywhere | Place::In(_)))) = (&gang.terms, place) {
            self.fill(state, gang, &place, &Scope { purchase: None, ..scope });
        }
        Err(reason)
    }

    /// Returns `None` for a gang that has more to go by than the shapes of its pods.
    fn likeness(&self, state: &PlanState, gang: &GangDemand) -> Option<Likeness> {
        let is_plain = |pod: &PodId| self.demand.may_buy(*pod) && !self.reserved.contains_key(&state.pod(*pod).key);
        (gang.terms == Terms::Buys && gang.refused_until.is_none() && gang.pods.iter().all(is_plain)).then(|| {
            let classes = gang.pods.iter().map(|pod| state.snapshot.class_of(*pod)).collect();
            (classes, gang.needed, gang.topology_key.clone(), gang.topology_value.clone())
        })
    }

    /// Returns the place that takes most pods, then the one in the highest tier, and then the cheapest.
    fn best_place(&self, state: &mut PlanState, gang: &GangDemand, scope: &Scope) -> Option<Place> {
        let mut places = domains::places(state, gang, self.reserved);
        if places.len() <= 1 {
            return places.pop();
        }
        let (start, standby, tiers, mut tried) = (state.checkpoint(), state.standby.len(), by_tier(state), Vec::new());
        for place in places {
            let fitting = gang.pods.len() - self.fill(state, gang, &place, scope).len();
            let bought = || state.nodes_from(start.nodes).filter_map(|node| state.planned(node).offering);
            let (tier, cost) =
                (bought().map(|own| tiers[own]).max(), bought().map(|own| state.cost.of_launch(own)).sum::<Price>());
            state.roll_back(start);
            state.standby.truncate(standby);
            if fitting == gang.pods.len() && tier.is_none() {
                return Some(place);
            }
            tried.push(((Reverse(fitting), tier, cost), place));
        }
        tried.into_iter().min_by_key(|(score, _)| *score).map(|(_, place)| place)
    }

    /// Returns the pods that get no room there.
    fn fill(&self, state: &mut PlanState, gang: &GangDemand, place: &Place, scope: &Scope) -> Vec<PodId> {
        let may_buy = scope.purchase.is_some() && gang.pods.iter().all(|pod| self.demand.may_buy(*pod));
        let domain = match place {
            Place::Anywhere => None,
            Place::In(domain) => Some(domain.clone()),
            Place::OneNewNode(offering) => match may_buy.then(|| state.launch(*offering, AddReason::Gang)).flatten() {
                Some(node) => Some(Domain::Node(node)),
                None => return gang.pods.clone(),
            },
        };
        serve(state, self.demand, &gang.pods, &Scope { domain: domain.as_ref(), ..*scope })
    }
}

struct Found {
    place: Place,
    /// The pods beyond the gang's minimum that get no room.
    waiting: Vec<(PodId, WaitReason)>,
}
