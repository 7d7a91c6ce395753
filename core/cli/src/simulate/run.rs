//! Plays a scenario under one set of flags, and measures it.

use std::time::Duration;

use plimsoll_model::{Condition, Name, ObjectKey, Pod, Price, Resources, Time, WaitReason, keys};
use plimsoll_planner::CostSplit;
use plimsoll_world::{Load, Totals, World};

use super::costs::Costs;
use super::scaling::{ScalingLog, ScalingTotals, describe_load};
use super::scenario::{Fault, ReplicaLoad, Scenario, UsageLoad, Variant};
use super::timeline::{Event, Timeline, Topic};
use crate::output::counted;

/// A chart has room for about this many.
const SAMPLES: u32 = 720;

pub struct Run<'a> {
    pub variant: &'a Variant,
    pub totals: Totals,
    /// Where the cost went. It adds up to the cost in `totals`.
    pub costs: CostSplit,
    pub scaling: ScalingTotals,
    pub samples: Vec<Sample>,
    pub events: Vec<Event>,
    pub pending_at_end: usize,
    /// The first of those pods for which the engine has a reason.
    pub left_pending: Option<(ObjectKey, WaitReason)>,
    pub cost_at_end: Price,
}

/// The cluster at the end of one slice of time. DaemonSet pods count as neither demand nor capacity.
pub struct Sample {
    pub at: Duration,
    /// The requests of all pods, pending ones too, and the GPUs that claims hold.
    pub demand: Resources,
    /// What the Ready nodes can hold.
    pub capacity: Resources,
    /// The machines that are paid for, in the order of the scenario's groups.
    pub nodes: Vec<u32>,
    /// This is the mean over the slice.
    pub cost_per_hour: f64,
    /// This is summed over pods and over the slice.
    pub pending_seconds: f64,
    /// These are in the order of the scenario's measured workloads.
    pub workloads: Vec<WorkloadSample>,
}

pub struct WorkloadSample {
    pub replicas: u32,
    pub ready: usize,
    /// This is counted from the start of the run.
    pub time_overloaded: Duration,
    /// These are in the order of the workload's loads in the scenario.
    pub loads: Vec<LoadSample>,
}

pub struct LoadSample {
    pub amount: f64,
    /// How much of it the Ready pods have room for, if that is known.
    pub capacity: Option<f64>,
}

enum Step<'a> {
    Sample,
    SetReplicas(&'a ReplicaLoad, u32),
    SetLoad(&'a UsageLoad, f64),
    Inject(&'a Fault),
}

/// `advance` is told how much virtual time has passed since it was last called.
pub fn play<'a>(scenario: &Scenario, variant: &'a Variant, advance: impl Fn(Duration)) -> Run<'a> {
    let mut world = build(scenario, variant);
    let mut timeline =
        if scenario.has_pod_scaling() { Timeline::with_ready_nodes(&world) } else { Timeline::default() };
    let (mut scaling, mut samples, mut sampled) =
        (ScalingLog::default(), Vec::new(), (Duration::ZERO, Totals::default()));
    let mut costs = Costs::default();
    for (at, step) in steps(scenario) {
        let wait = at - world.elapsed();
        if !wait.is_zero() {
            world.run_until(wait, |world| {
                timeline.observe(world);
                costs.observe(world);
                false
            });
            let journal = world.take_journal();
            scaling.read(&journal, &mut timeline);
            timeline.read(journal);
            advance(wait);
        }
        match step {
            Step::Sample => {
                samples.push(sample(scenario, &world, sampled));
                sampled = (at, world.totals());
            }
            Step::SetReplicas(load, replicas) => {
                world.scale(&load.workload.to_string(), replicas);
                if load.is_stepped {
                    let text = format!("set to {}", counted(replicas as usize, "replica"));
                    timeline.add(at, Topic::Load, Some(load.workload.to_string()), text);
                }
            }
            Step::SetLoad(usage, amount) => {
                let load = Load { amount, ..usage.load.clone() };
                if usage.is_stepped {
                    timeline.add(at, Topic::Load, Some(usage.workload.to_string()), describe_load(&load));
                }
                world.set_load(&usage.workload.to_string(), load);
            }
            Step::Inject(fault) => timeline.add(at, Topic::Fault, None, fault.inject(&mut world)),
        }
    }
    let mut totals = world.totals();
    let waited = |pod: &Pod| world.now().since(pod.created.max(scenario.start));
    totals.longest_wait = world.waiting().map(waited).fold(totals.longest_wait, Duration::max);
    let (pending_at_end, cost_at_end) = (world.pending(), world.cost_per_hour());
    let with_reason = |pod: &Pod| Some((pod.key.clone(), world.engine()?.status().waiting.get(&pod.key)?.clone()));
    let left_pending = world.waiting().find_map(with_reason);
    let scaling = scaling.finish(world.elapsed(), &mut timeline);
    Run {
        variant,
        totals,
        costs: costs.finish(totals.cost),
        scaling,
        samples,
        events: timeline.finish(),
        pending_at_end,
        left_pending,
        cost_at_end,
    }
}

fn build(scenario: &Scenario, variant: &Variant) -> World {
    let mut world = World::new(variant.settings.clone())
        .seeded(scenario.seed)
        .scored_by(scenario.scoring)
        .starting_at(scenario.start);
    scenario.loads.start_times.iter().for_each(|(workload, time)| world.set_start_time(workload, *time));
    world.load(&scenario.cluster, scenario.boot_time);
    // A cloud keeps a group at its minimum by itself.
    for (name, group) in &scenario.cluster.node_groups {
        let mut settings = variant.settings.groups.clone();
        let stated = group.annotations.get(&format!("{}min-size", keys::SETTING_PREFIX));
        // The engine warns of a bad value.
        let _ = stated.map(|value| settings.set("min-size", value));
        let names = (1..).map(|number| format!("{name}-{number}"));
        let unused = names.filter(|node| !scenario.cluster.nodes.contains_key(&Name::from(node.as_str())));
        let missing = settings.min_size.unwrap_or(0).saturating_sub(world.target(name));
        unused.take(missing as usize).for_each(|node| world.add_node(name, &node));
    }
    variant.scaling_objects.iter().for_each(|object| world.apply_scaling_object(object.clone()));
    world
}

/// The steps are in order of time. A sample comes before any change of its instant, and the last step is a sample.
fn steps(scenario: &Scenario) -> Vec<(Duration, Step<'_>)> {
    let slice_end = |slice| Time(scenario.duration.as_millis() as i64 * i64::from(slice) / i64::from(SAMPLES));
    let mut steps: Vec<_> = (1..=SAMPLES).map(|slice| (slice_end(slice).since(Time(0)), Step::Sample)).collect();
    let end = slice_end(SAMPLES).since(Time(0));
    for load in &scenario.loads.replicas {
        steps.extend(load.changes.iter().map(|(at, replicas)| (*at, Step::SetReplicas(load, *replicas))));
    }
    for load in &scenario.loads.usage {
        steps.extend(load.changes.iter().map(|(at, amount)| (*at, Step::SetLoad(load, *amount))));
    }
    steps.extend(scenario.faults.iter().map(|fault| (fault.at(), Step::Inject(fault))));
    steps.retain(|(at, step)| *at < end || matches!(step, Step::Sample));
    steps.sort_by_key(|(at, _)| *at);
    steps
}

fn sample_workload(scenario: &Scenario, world: &World, workload: &ObjectKey) -> WorkloadSample {
    let app = workload.to_string();
    let loads = scenario.loads.usage_of(workload).map(|own| world.load_and_capacity(&app, &own.load.kind));
    WorkloadSample {
        replicas: world.app(&app).map_or(0, |app| app.replicas),
        ready: world.ready(&app),
        time_overloaded: world.time_overloaded(&app),
        loads: loads.map(|(amount, capacity)| LoadSample { amount, capacity }).collect(),
    }
}

fn sample(scenario: &Scenario, world: &World, (since, before): (Duration, Totals)) -> Sample {
    let (cluster, totals) = (world.cluster(), world.totals());
    let is_ready = |node: &Name| cluster.nodes.get(node).is_some_and(|node| node.condition == Condition::Ready);
    let (mut demand, mut capacity) = (Resources::default(), Resources::default());
    let gpus = |count: i64| Resources::default().with(keys::NVIDIA_GPU, count.max(0));
    demand.add(&gpus(world.claimed_gpus().ceil() as i64));
    for node in cluster.nodes.values().filter(|node| is_ready(&node.name)) {
        capacity.add(&node.allocatable);
        capacity.add(&gpus(cluster.devices.gpus_on(&node.name) - node.allocatable.gpus()));
    }
    for pod in cluster.pods.values().filter(|pod| pod.is_active()) {
        if !pod.is_node_local() {
            demand.add(&pod.spec.requests);
        } else if pod.node().is_some_and(is_ready) {
            capacity.subtract(&pod.spec.requests);
        }
    }
    Sample {
        at: world.elapsed(),
        demand,
        capacity,
        nodes: scenario.cluster.node_groups.keys().map(|group| world.running(group)).collect(),
        cost_per_hour: (totals.cost - before.cost) * 3600.0 / (world.elapsed() - since).as_secs_f64(),
        pending_seconds: totals.pending_seconds - before.pending_seconds,
        workloads: Vec::from_iter(
            scenario.loads.measured_workloads().into_iter().map(|key| sample_workload(scenario, world, key)),
        ),
    }
}

impl Sample {
    /// Returns the sum over the workloads, from the start of the run.
    pub fn time_overloaded(&self) -> Duration {
        self.workloads.iter().map(|workload| workload.time_overloaded).sum()
    }
}

impl Run<'_> {
    pub fn time_overloaded(&self) -> Duration {
        self.samples.last().map(Sample::time_overloaded).unwrap_or_default()
    }

    /// Returns the share of the capacity that was requested, over the whole run.
    pub fn share_requested(&self, amount: fn(&Resources) -> i64) -> f64 {
        let sum = |of: &dyn Fn(&Sample) -> i64| self.samples.iter().map(|sample| of(sample) as f64).sum::<f64>();
        let capacity = sum(&|sample| amount(&sample.capacity));
        sum(&|sample| amount(&sample.demand).min(amount(&sample.capacity))) / capacity.max(1.0)
    }
}
