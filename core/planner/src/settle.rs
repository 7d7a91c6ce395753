//! Plans again and again, carrying each plan out on a copy of the cluster, until nothing changes.

use std::collections::BTreeMap;

use plimsoll_inventory::Inventory;
use plimsoll_model::{Cluster, Name, Node, ObjectKey, Phase, Placement, Pod, Shared, keys};
use plimsoll_simulator::{NodeSpec, PodId};

use crate::state::{NewNode, Origin, PlanState, daemon_pods};
use crate::step::unused_names;
use crate::{AssignReason, Assignment, Move, Plan, PlanInput, Planner, Reservation, Room};

/// Every step lowers the cost or places a pod, so this is only reached when budgets allow one node at a time.
const MOST_STEPS: usize = 5000;

/// Returns the net result of all the steps, as one move. Budgets refill between the steps.
pub fn settle(input: &PlanInput) -> Plan {
    let (cluster, inventory) = (input.cluster.clone(), input.inventory.clone());
    let mut run = Projection { cluster, inventory, daemons: daemon_pods(input.cluster) };
    let (mut names, mut net, mut all) = (unused_names(input, "new"), Plan::default(), Move::default());
    let mut assignments: BTreeMap<ObjectKey, Assignment> = BTreeMap::new();
    let (mut planner, mut history) = (Planner::default(), input.history.clone());
    for number in 0..MOST_STEPS {
        let predicted = if number == 0 { input.predicted } else { &[] };
        let mut step = planner.plan(&PlanInput {
            cluster: &run.cluster,
            inventory: &run.inventory,
            predicted,
            history: &history,
            ..*input
        });
        let renamed: BTreeMap<_, _> = step.launches().map(|launch| launch.node.clone()).zip(&mut names).collect();
        for Move { launch, assign, .. } in &mut step.moves {
            let nodes = launch.iter_mut().map(|own| &mut own.node).chain(assign.iter_mut().map(|own| &mut own.node));
            nodes.for_each(|node| *node = renamed.get(node).unwrap_or(node).clone());
        }
        run.carry_out(&step, predicted, input);
        // Placeholders never come to exist, so the next step must be told how they were packed.
        let held = step.assignments().filter(|own| own.why == AssignReason::Placeholder);
        let held: Vec<_> = held
            .map(|own| Reservation {
                node: Some(own.node.clone()),
                pods: vec![own.pod.clone()],
                ..Reservation::default()
            })
            .collect();
        history.reservations = [input.history.reservations.clone(), held].concat();

        let is_last = step.launches().next().is_none() && step.removals().next().is_none();
        all.launch.extend(step.launches().cloned());
        for removal in step.removals() {
            all.launch.retain(|launch| launch.node != removal.node);
            all.remove.extend(input.cluster.nodes.contains_key(&removal.node).then(|| removal.clone()));
        }
        for assignment in step.assignments() {
            let why = assignments.get(&assignment.pod).map_or(assignment.why, |first| first.why);
            assignments.insert(assignment.pod.clone(), Assignment { why, ..assignment.clone() });
        }
        if number == 0 {
            (net.cost_before, net.warnings) = (step.cost_before, step.warnings);
            (net.gangs, net.buffers) = (step.gangs, step.buffers);
        } else {
            // A removal may have made room under a limit.
            update_missing(&mut net.gangs, step.gangs, |own| (&own.id, &own.room));
            update_missing(&mut net.buffers, step.buffers, |own| (&own.key, &own.room));
        }
        (net.cost_after, net.unplaced, net.kept) = (step.cost_after, step.unplaced, step.kept);
        if is_last {
            break;
        }
    }
    net.kept.retain(|kept| input.cluster.nodes.contains_key(&kept.node));
    assignments.retain(|_, own| run.cluster.nodes.contains_key(&own.node));
    for own in assignments.values_mut().filter(|own| !input.cluster.nodes.contains_key(&own.node)) {
        own.launching = run.inventory.nodes.get(&own.node).and_then(|status| status.group.clone());
    }
    all.assign = run.in_scheduling_order(assignments, input, planner);
    all.awaits_nodes = all.is_replacement();
    net.moves.extend((all != Move::default()).then_some(all));
    net
}

/// Replaces each earlier plan whose room is missing by the later one of the same name.
fn update_missing<T, K: PartialEq>(earlier: &mut [T], later: Vec<T>, parts: impl Fn(&T) -> (&K, &Room)) {
    for plan in later {
        let is_stale = |own: &T| matches!(parts(own), (name, Room::Missing(_)) if name == parts(&plan).0);
        if let Some(at) = earlier.iter().position(is_stale) {
            earlier[at] = plan;
        }
    }
}

/// The cluster and the inventory as the steps so far leave them.
struct Projection {
    cluster: Cluster,
    inventory: Inventory,
    daemons: Vec<Pod>,
}

impl Projection {
    fn carry_out(&mut self, step: &Plan, predicted: &[Pod], input: &PlanInput) {
        for launch in step.launches() {
            self.register(&launch.node, &launch.group, &launch.offering, false, input);
        }
        let mut predicted: BTreeMap<_, _> = predicted.iter().map(|pod| (&pod.key, pod)).collect();
        for own in step.assignments() {
            if let Some(group) = own.launching.as_ref().filter(|_| !self.cluster.nodes.contains_key(&own.node)) {
                let reserved = step.reservations.iter().find(|it| it.pods.contains(&own.pod)).map(|it| &it.offering);
                let oldest = || Some(&self.inventory.groups.get(group)?.upcoming().next()?.offering);
                self.register(&own.node, group, &reserved.or_else(oldest).unwrap_or(group).clone(), true, input);
            }
            self.cluster.pods.extend(predicted.remove(&own.pod).cloned());
            if let Some(mut pod) = self.cluster.pods.get_mut(&own.pod) {
                (pod.placement, pod.phase, pod.ready) = (Placement::Bound(own.node.clone()), Phase::Running, true);
            }
        }
        for removal in step.removals() {
            self.cluster.nodes.remove(&removal.node);
            self.inventory.remove_node(&removal.node);
            let left: Vec<_> = self.cluster.pods.on_node(&removal.node).map(|pod| pod.key.clone()).collect();
            left.iter().for_each(|pod| _ = self.cluster.pods.remove(pod));
        }
        self.inventory.apply_commitments(&self.cluster);
    }

    /// Makes a ready node from the offering, with its DaemonSets' pods.
    fn register(&mut self, name: &Name, group: &Name, offering: &Name, is_upcoming: bool, input: &PlanInput) {
        self.inventory.add_node(name, group, offering, is_upcoming);
        let Some(offering) = self.inventory.groups.get(group).and_then(|group| group.offering(offering)) else {
            return;
        };
        let Some(template) = &offering.template else { return };
        for at in NewNode::new(&NodeSpec::of_template(template), &offering.extra_load, &self.daemons).daemons {
            let daemon = &self.daemons[at];
            let key = daemon.key.sibling(&format!("{}/{name}", daemon.key.name).into());
            self.cluster.pods.insert(Pod { key, placement: Placement::Bound(name.clone()), ..daemon.clone() });
        }
        let mut allocatable = template.allocatable.clone();
        allocatable.subtract(&offering.extra_load);
        let node = Node {
            name: name.clone(),
            labels: template.labels.with(keys::HOSTNAME, name.clone()),
            taints: Shared::new(template.taints.clone()),
            capacity: Shared::new(template.capacity.clone().unwrap_or_default()),
            allocatable: Shared::new(allocatable),
            created: Some(input.now),
            ..Node::default()
        };
        self.cluster.attach_limits.insert(name.clone(), template.attach_limits.clone());
        self.cluster.nodes.insert(name.clone(), node);
    }

    fn in_scheduling_order(
        mut self,
        mut assignments: BTreeMap<ObjectKey, Assignment>,
        input: &PlanInput,
        mut planner: Planner,
    ) -> Vec<Assignment> {
        for key in assignments.keys() {
            if let Some(mut pod) = self.cluster.pods.get_mut(key) {
                (pod.placement, pod.deleting) = (Placement::Unschedulable, None);
            }
        }
        let last = PlanInput { cluster: &self.cluster, inventory: &self.inventory, predicted: &[], ..*input };
        let mut state = PlanState::new(last, &mut planner.cache);

        let existing = |node| match state.planned(node).origin {
            Origin::Existing(object, _) => Some((&object.name, node)),
            _ => None,
        };
        let nodes: BTreeMap<_, _> = state.nodes().filter_map(existing).collect();
        let choice = |pod: &PodId| Some((*pod, *nodes.get(&assignments.get(&state.pod(*pod).key)?.node)?));
        let choices: Vec<_> = state.pod_sets.pending.iter().filter_map(choice).collect();
        // An assignment that was sound at its step can be out of reach in one go. Such assignments come last.
        let out_of_reach = state.replay(choices);
        let order = state.assignments.iter().map(|(pod, _)| *pod).chain(out_of_reach);
        let ordered = order.filter_map(|pod| assignments.remove(&state.pod(pod).key));
        ordered.zip(0..).map(|(assignment, order)| Assignment { order, ..assignment }).collect()
    }
}
