//! The least that the running pods could cost: fractions of nodes for their summed requests.
//!
//! It is the dual of that linear programme. Each resource gets a price at which no offering's room is worth more than
//! the offering costs. So no set of nodes costs less than its pods are worth, and whatever a node costs beyond its own
//! pods' worth can be put down to that node.

use indexmap::IndexMap;
use itertools::Itertools;
use microlp::{ComparisonOp, OptimizationDirection, Problem};
use plimsoll_model::{CapacityType, Resources};
use plimsoll_simulator::{ClassId, NodeId, PodId};
use rustc_hash::FxBuildHasher;

use crate::ids::OfferingId;
use crate::state::{PlanState, PlannedOffering};

/// CPU, memory, pods and GPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size(pub [f64; 4]);

impl Size {
    pub fn of_pod(requests: &Resources) -> Self {
        Self([requests.cpu, requests.memory, 1, requests.gpus()].map(|amount| amount as f64))
    }

    pub fn of_offering(PlannedOffering { room, offering, .. }: &PlannedOffering) -> Self {
        let gpus = offering.template.as_ref().map_or(0, |template| template.gpus());
        Self([room[0], room[1], room[2], gpus].map(|amount| amount as f64))
    }

    pub fn pods(self) -> f64 {
        self.0[2]
    }

    pub fn gpus(self) -> f64 {
        self.0[3]
    }

    pub fn add(&mut self, other: Self, times: f64) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, amount)| *sum += amount * times);
    }

    pub fn fits(self, room: Self) -> bool {
        self.0.iter().zip(room.0).all(|(amount, room)| *amount <= room)
    }
}

/// Offerings that some pod could choose between, with the pods that run on their nodes.
#[derive(Default)]
pub struct Pool {
    unit_prices: [f64; 4],
    pub demand: Size,
    /// Each size of pod, with how many there are.
    pub pods: Vec<(Size, f64)>,
}

impl Pool {
    /// Returns what so much room is worth by the hour.
    pub fn worth(&self, size: Size) -> f64 {
        self.unit_prices.iter().zip(size.0).map(|(price, amount)| price * amount).sum()
    }
}

/// What the workloads take of a node, and what they leave. Room that a terminating pod holds counts as free.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub used: Size,
    pub free: Size,
}

pub struct Floor {
    pub pools: Vec<Pool>,
    /// The position of each offering's pool.
    pub pool_of: Vec<usize>,
    /// It is empty for a node that is in no group.
    pub loads: Vec<Load>,
    /// The classes of the pods in those loads.
    pub classes: Vec<ClassId>,
}

/// How many pods of a class there are on one offering's nodes, with the size of the first.
type Census = IndexMap<(ClassId, OfferingId), (Size, f64), FxBuildHasher>;

impl Floor {
    pub fn of(state: &mut PlanState) -> Self {
        let mut census = Census::default();
        let loads = state.nodes().map(|node| load_of(state, node, &mut census)).collect();
        let pool_of = pool_offerings(state, &census);
        let classes = census.keys().map(|(class, _)| *class).unique().collect();
        let mut pools: Vec<_> = (0..pool_of.iter().max().map_or(0, |last| last + 1)).map(|_| Pool::default()).collect();
        for ((_, offering), (size, count)) in census {
            let pool = &mut pools[pool_of[offering]];
            pool.demand.add(size, count);
            pool.pods.push((size, count));
        }
        let offerings = state.offerings.iter().zip(&pool_of).filter(|(own, _)| sets_prices(own));
        let shapes = offerings.map(|(own, pool)| (*pool, (Size::of_offering(own), own.offering.price.amount())));
        let shapes = shapes.into_group_map();
        for (at, pool) in pools.iter_mut().enumerate().filter(|(_, pool)| !pool.pods.is_empty()) {
            pool.unit_prices = shapes.get(&at).and_then(|shapes| unit_prices(pool.demand, shapes)).unwrap_or_default();
            pool.pods.sort_by(|a, b| a.0.0.iter().partial_cmp(&b.0.0).unwrap_or(std::cmp::Ordering::Equal));
            let merge = |a: (Size, f64), b: (Size, f64)| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) };
            pool.pods = pool.pods.drain(..).coalesce(merge).collect();
        }
        Self { pools, pool_of, loads, classes }
    }

    pub fn pool(&self, offering: OfferingId) -> &Pool {
        &self.pools[self.pool_of[offering]]
    }
}

fn load_of(state: &PlanState, node: NodeId, census: &mut Census) -> Load {
    let (snapshot, Some(offering)) = (&state.snapshot, state.planned(node).offering) else { return Load::default() };
    let (free, spec) = (snapshot.free(node), snapshot.node_spec(node));
    let gpus = spec.allocatable.gpus().max(state.input.cluster.devices.gpus_on(&spec.name));
    let mut load = Load { free: Size([free[0], free[1], free[2], gpus].map(|own| own as f64)), ..Load::default() };
    for (id, size) in workloads_on(state, node) {
        load.free.0[3] -= size.gpus();
        if state.pod(id).deleting.is_some() {
            load.free.add(size, 1.0);
        } else {
            load.used.add(size, 1.0);
            census.entry((snapshot.class_of(id), offering)).or_insert((size, 0.0)).1 += 1.0;
        }
    }
    load.free.0 = load.free.0.map(|amount| amount.max(0.0));
    load
}

/// Returns the node's pods that are not node-local, each with its size.
pub fn workloads_on(state: &PlanState, node: NodeId) -> impl Iterator<Item = (PodId, Size)> {
    let pods = state.snapshot.pods_on(node).iter().map(|id| (*id, state.pod(*id)));
    pods.filter(|(_, pod)| !pod.is_node_local()).map(move |(id, pod)| {
        let mut size = Size::of_pod(&pod.spec.requests);
        if !pod.spec.claims.is_empty() {
            size.0[3] += state.snapshot.allocated_gpus(node, Some(id));
        }
        (id, size)
    })
}

/// What there is only so much of would make all room look free, so it sets no price.
pub fn sets_prices(own: &PlannedOffering) -> bool {
    own.has_template() && own.prepaid_by.is_none() && own.offering.capacity_type != CapacityType::Reserved
}

/// Returns, for each class, whether a new node of the offering would take such a pod.
pub fn admitted(
    state: &mut PlanState,
    offering: OfferingId,
    classes: impl Iterator<Item = ClassId>,
) -> Option<Vec<bool>> {
    let room = Size::of_offering(&state.offerings[offering]);
    state.probe(offering, |snapshot, node| {
        let admits = |class| {
            Size::of_pod(&snapshot.spec_of(class).requests).fits(room)
                && snapshot.check_labels(class, node).is_ok()
                && snapshot.check_claims(class, node).is_ok()
        };
        classes.map(admits).collect()
    })
}

/// Puts two offerings into one pool if a pod on a node of the one could run on the other.
fn pool_offerings(state: &mut PlanState, census: &Census) -> Vec<usize> {
    let mut pool_of: Vec<_> = (0..state.offerings.len()).collect();
    for offering in state.offering_ids() {
        let apart: Vec<_> = census.keys().filter(|(_, home)| pool_of[*home] != pool_of[offering]).collect();
        let verdicts = admitted(state, offering, apart.iter().map(|(class, _)| *class)).unwrap_or_default();
        for ((_, home), _) in apart.into_iter().zip(verdicts).filter(|(_, is_admitted)| *is_admitted) {
            let (from, to) = (pool_of[offering], pool_of[*home]);
            if from != to {
                pool_of.iter_mut().filter(|pool| **pool == from).for_each(|pool| *pool = to);
            }
        }
    }
    pool_of
}

fn unit_prices(demand: Size, shapes: &[(Size, f64)]) -> Option<[f64; 4]> {
    // Each resource is measured in its largest room, which keeps the solver's numbers near one.
    let units: [f64; 4] = std::array::from_fn(|at| shapes.iter().map(|(room, _)| room.0[at]).fold(1.0, f64::max));
    let dearest = shapes.iter().map(|(_, price)| *price).fold(0.0, f64::max);
    let mut problem = Problem::new(OptimizationDirection::Maximize);
    let prices: [_; 4] = std::array::from_fn(|at| problem.add_var(demand.0[at] / units[at], (0.0, dearest)));
    for (room, price) in shapes.iter().unique_by(|(room, price)| (room.0.map(f64::to_bits), price.to_bits())) {
        let worth: [_; 4] = std::array::from_fn(|at| (prices[at], room.0[at] / units[at]));
        problem.add_constraint(worth, ComparisonOp::Le, *price);
    }
    let solution = problem.solve().ok()?.into_solution().ok()?;
    Some(std::array::from_fn(|at| solution[prices[at]].max(0.0) / units[at]))
}
