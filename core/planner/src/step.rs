//! One plan: it scales up, then down, and then writes down the moves.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use plimsoll_model::{GangId, Kind, Name, Warning};
use plimsoll_simulator::{NodeId, PodId};
use rustc_hash::FxHashMap;

use crate::cache::ClusterCache;
use crate::placeholders::Placeholders;
use crate::scale_down::{RemovalMove, ScaleDownPlan};
use crate::scale_up::{Demand, ScaleUpPlan};
use crate::state::{Origin, PlanState};
use crate::{Assignment, Kept, Launch, Move, Plan, PlanInput, Reservation, Unplaced, scale_down, scale_up};

/// Returns what to do next.
pub fn plan(input: &PlanInput) -> Plan {
    Planner::default().plan(input)
}

/// Gives the plans that [`plan`] gives. It remembers the nodes of its last input, and reads only those that differ.
#[derive(Default)]
pub struct Planner {
    pub(crate) cache: ClusterCache,
}

impl Planner {
    pub fn plan(&mut self, input: &PlanInput) -> Plan {
        let Placeholders { mut pods, warnings, barred, buffer_sizes } = Placeholders::of(input);
        if !pods.is_empty() {
            pods.extend_from_slice(input.predicted);
        }
        let predicted = if pods.is_empty() { input.predicted } else { &pods };
        let mut plan = plan_from(PlanState::new(PlanInput { predicted, ..*input }, &mut self.cache));
        plan.warnings.extend(warnings);
        plan.gangs.extend(barred);
        Plan { buffer_sizes, ..plan }
    }
}

fn plan_from(mut state: PlanState) -> Plan {
    let input = state.input;

    let demand = Demand::new(&state);
    let ScaleUpPlan { mut waiting, gangs, bought_for_gangs, buffers } = scale_up::run(&mut state, &demand);
    let ScaleDownPlan { moves: removals, mut kept, unsearched, warnings } = scale_down::run(&mut state);
    let reservations = reservations(&state);
    waiting.extend(scale_up::assign_expendables(&mut state, &demand));
    waiting.sort_by_key(|(pod, _)| &state.pod(*pod).key);

    let names = names(&state);
    let moves = moves(&state, &names, &bought_for_gangs, removals);
    let kept = |node: NodeId| {
        let reason = kept[node].take()?;
        let group = state.offerings[state.planned(node).offering?].group.name.clone();

        Some(Kept { reason, node: names[node].clone(), group })
    };
    let unplaced = waiting.into_iter().map(|(pod, reason)| Unplaced { pod: state.pod(pod).key.clone(), reason });
    let cost_before = input.inventory.cost_per_hour();
    Plan {
        unplaced: unplaced.collect(),
        kept: state.nodes().filter_map(kept).collect(),
        unsearched: unsearched.into_iter().map(|node| names[node].clone()).collect(),
        warnings: input.inventory.warnings.iter().cloned().chain(warnings).chain(omitted_daemons(&state)).collect(),
        cost_before,
        cost_after: cost_before + moves.iter().map(Move::cost_per_hour).sum(),
        moves,
        reservations,
        gangs,
        buffers,
        buffer_sizes: BTreeMap::new(),
        unwanted: unwanted(&state),
    }
}

fn unwanted(state: &PlanState) -> Vec<Name> {
    let is_empty = |node: &NodeId| state.snapshot.pods_on(*node).iter().all(|pod| state.pod(*pod).is_node_local());
    let upcoming = state.nodes().filter(|node| matches!(state.planned(*node).origin, Origin::Upcoming));
    let unwanted = upcoming.filter(|node| is_empty(node) && !state.holds_headroom(*node));
    unwanted.filter_map(|node| Some(state.offerings[state.planned(node).offering?].offering.name.clone())).collect()
}

/// Makes a move of each purchase, each gang's purchases and each set of removals, and one of all the pods that go to other nodes.
fn moves(
    state: &PlanState,
    names: &[Name],
    gangs: &FxHashMap<NodeId, GangId>,
    removals: Vec<RemovalMove>,
) -> Vec<Move> {
    let launch = |node: NodeId| {
        let planned = state.planned(node);
        let (Origin::New(reason), own) = (planned.origin, &state.offerings[planned.offering?]) else { return None };
        let (group, offering) = (own.group.name.clone(), own.offering.name.clone());
        Some(Launch { node: names[node].clone(), group, offering, price: planned.price, reason })
    };
    let mut urgency = vec![i32::MIN; names.len()];
    for (pod, node) in state.assignments.iter().filter(|(_, node)| state.is_launching(*node)) {
        urgency[*node] = urgency[*node].max(state.pod(*pod).spec.priority);
    }
    let by_urgency = |nodes: &mut Vec<NodeId>| nodes.sort_by_key(|node| Reverse(urgency[*node]));
    let for_replacements: BTreeSet<_> = removals.iter().flat_map(|own| &own.bought).collect();
    let is_purchase =
        |node: &NodeId| matches!(state.planned(*node).origin, Origin::New(_)) && !for_replacements.contains(node);
    let mut purchases: Vec<_> = state.nodes().filter(is_purchase).collect();
    by_urgency(&mut purchases);

    // The first move takes the pods that belong to no other.
    let (mut moves, mut of_node, mut of_pod) = (vec![Move::default()], vec![0; names.len()], FxHashMap::default());
    let mut of_gang = FxHashMap::default();
    for node in purchases {
        let gang = gangs.get(&node);
        of_node[node] = gang.map_or(moves.len(), |gang| *of_gang.entry(gang).or_insert(moves.len()));
        if of_node[node] == moves.len() {
            moves.push(Move { gang: gang.cloned(), ..Move::default() });
        }
        moves[of_node[node]].launch.extend(launch(node));
    }
    for RemovalMove { removals, displaced, mut bought, awaits_nodes, is_repacked } in removals {
        by_urgency(&mut bought);
        bought.iter().for_each(|node| of_node[*node] = moves.len());
        of_pod.extend(displaced.iter().map(|pod| (*pod, moves.len())));
        let (launch, assign) = (bought.into_iter().filter_map(launch).collect(), Vec::with_capacity(displaced.len()));
        moves.push(Move { launch, assign, remove: removals, awaits_nodes, is_repacked, gang: None });
    }
    for (&(id, node), order) in state.assignments.iter().zip(0..) {
        let (pod, offering) = (state.pod(id), state.planned(node).offering.filter(|_| state.is_launching(node)));
        moves[of_pod.get(&id).copied().unwrap_or(of_node[node])].assign.push(Assignment {
            pod: pod.key.clone(),
            node: names[node].clone(),
            why: state.pod_sets.why_assigned(id, pod),
            launching: offering.map(|own| state.offerings[own].group.name.clone()),
            order,
        });
    }
    moves.retain(|own| *own != Move::default());
    moves
}

/// Warns of each DaemonSet that the plan's new nodes will lack, or that no group has room for.
fn omitted_daemons(state: &PlanState) -> Vec<Warning> {
    let bought = state.planned_nodes.iter().filter(|planned| matches!(planned.origin, Origin::New(_)));
    let bought: BTreeSet<_> = bought.filter_map(|planned| planned.offering).collect();
    let warning = |daemon: &PodId| {
        let has_no_home = !state.offerings.iter().any(|offering| offering.daemons().contains(daemon));
        let mut offerings =
            state.offering_ids().zip(&state.offerings).filter(|(at, _)| has_no_home || bought.contains(at));
        let (_, offering) = offerings.find(|(_, offering)| offering.omitted.contains(daemon))?;
        let message =
            format!("its pod does not fit on a node of group {}, which will run without it", offering.group.name);
        Some(Warning::new(Kind::DaemonSet, &state.pod(*daemon).key, message))
    };
    state.pod_sets.daemons.iter().filter_map(warning).collect()
}

/// Returns `new-1`, `new-2` and so on, for a prefix of `new`.
pub(crate) fn unused_names<'a>(input: &PlanInput<'a>, prefix: &'a str) -> impl Iterator<Item = Name> + use<'a> {
    let nodes = &input.cluster.nodes;
    (1..).map(move |number| Name::from(format!("{prefix}-{number}"))).filter(|name| !nodes.contains_key(name))
}

/// Returns the name of each node.
fn names(state: &PlanState) -> Vec<Name> {
    let (mut new, mut upcoming) = (unused_names(&state.input, "new"), unused_names(&state.input, "upcoming"));
    let name = |node: NodeId| match state.planned(node).origin {
        Origin::Existing(node, _) => node.name.clone(),
        Origin::Upcoming => upcoming.next().unwrap_or_default(),
        Origin::New(_) => new.next().unwrap_or_default(),
    };
    state.nodes().map(name).collect()
}

fn reservations(state: &PlanState) -> Vec<Reservation> {
    let (mut pods, mut is_fresh) = (BTreeMap::<NodeId, Vec<_>>::new(), vec![None; state.planned_nodes.len()]);
    let earlier = state.input.history.reservations.iter().filter_map(|own| state.cache.id_of(own.node.as_ref()?));
    let being_filled: BTreeSet<_> = earlier.collect();
    for &(pod, node) in &state.assignments {
        let is_awaited = || being_filled.contains(&node) && state.pod(pod).node().is_none();
        if *is_fresh[node].get_or_insert_with(|| state.is_fresh(node)) || is_awaited() {
            pods.entry(node).or_default().push(state.pod(pod).key.clone());
        }
    }
    let reservation = |(id, pods): (NodeId, _)| {
        let node = state.cache.nodes.get(id.index()).map(|own| own.name().clone());
        Some(Reservation { offering: state.offerings[state.planned(id).offering?].offering.name.clone(), node, pods })
    };
    pods.into_iter().filter_map(reservation).collect()
}
