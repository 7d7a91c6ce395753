//! The three ways to put a price on a workload: a plan, the in-memory world, and the real scheduler.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use plimsoll_inventory::Inventory;
use plimsoll_model::{Cluster, Settings, Time};
use plimsoll_planner::{Plan, PlanInput};
use plimsoll_world::World;

use crate::workload::{Workload, output_of, reference_tool};

const NOW: Time = Time::from_seconds(1_800_000_000);
const BOOT_SECONDS: u64 = 30;
const QUIET_SECONDS: u64 = 40;
const LIMIT: Duration = Duration::from_mins(20);

/// Short waits, so that a real run takes minutes. [`settings`] has the same.
const CONSOLIDATION_FLAGS: [&str; 7] = [
    "--consolidation",
    "--scan-interval=2s",
    "--scale-down-unneeded-time=5s",
    "--scale-down-delay-after-add=5s",
    "--unremovable-node-recheck-timeout=5s",
    "--node-delete-delay-after-taint=1s",
    "--max-drain-parallelism=10",
];

fn settings(consolidates: bool) -> Settings {
    let (mut settings, seconds) = (Settings::default(), Duration::from_secs);
    if consolidates {
        settings.groups.consolidation = true;
        settings.general.scan_interval = seconds(2);
        settings.groups.unneeded_time = seconds(5);
        settings.scale_down.delay_after_add = Some(seconds(5));
        settings.scale_down.recheck_timeout = seconds(5);
        settings.drain.delay_after_taint = seconds(1);
        settings.drain.max_drains = 10;
    }
    settings
}

fn decide(cluster: &Cluster, settings: &Settings, planner: fn(&PlanInput) -> Plan) -> Plan {
    let inventory = Inventory::build_once(cluster, None, settings, NOW);
    planner(&PlanInput::one_off(cluster, &inventory, settings, NOW))
}

pub fn settled_plan(cluster: &Cluster, consolidates: bool) -> Plan {
    decide(
        cluster,
        &settings(consolidates),
        if consolidates { plimsoll_planner::settle } else { plimsoll_planner::plan },
    )
}

pub struct Planned {
    pub plan: Plan,
    pub millis: f64,
}

/// Returns the plan, and the best of three times.
pub fn fastest_plan(cluster: &Cluster) -> Planned {
    let mut plans = Vec::new();
    let times =
        [(); 3].map(|()| millis_of(|| plans.push(decide(cluster, &Settings::default(), plimsoll_planner::plan))));
    Planned { plan: plans.swap_remove(0), millis: times.into_iter().fold(f64::MAX, f64::min) }
}

/// Returns how many nodes are unneeded, and the median time that the world and the engine in it take for a scan
/// interval in which one pod changes. The engine has run for two minutes by then, so no pod is pending.
pub fn running_round(cluster: &Cluster) -> (u32, f64) {
    let settings = Settings::default();
    let (mut world, scan_interval) = (World::new(settings.clone()), settings.general.scan_interval);
    world.load(cluster, Duration::ZERO);
    world.run(Duration::from_mins(2));
    let running: Vec<_> = cluster.pods.values().filter(|pod| pod.node().is_some()).collect();
    let mut rounds: [f64; 21] = std::array::from_fn(|turn| {
        running
            .get(turn * running.len() / 21)
            .into_iter()
            .for_each(|pod| world.edit_pod(&pod.key, |pod| pod.ready ^= true));
        millis_of(|| world.run(scan_interval))
    });
    rounds.sort_by(f64::total_cmp);
    (world.engine().map_or(0, |engine| engine.status().nodes.unneeded), rounds[10])
}

fn millis_of(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64() * 1000.0
}

pub struct Bill {
    /// Per hour: when every pod is placed, or with consolidation when nothing changes any more.
    pub cost: f64,
    pub pending: u64,
    pub evictions: u64,
    /// Until 95% of the pods are placed, and until all are.
    pub seconds: [f64; 2],
}

pub fn in_the_world(cluster: &Cluster, consolidates: bool) -> Bill {
    let mut world = World::new(settings(consolidates));
    world.load(cluster, Duration::from_secs(if consolidates { 0 } else { BOOT_SECONDS }));
    let waiting = world.pending();
    let seconds = [waiting / 20, 0].map(|most| {
        world.run_until(LIMIT, |world| world.pending() <= most);
        world.elapsed().as_secs_f64()
    });
    while consolidates && world.elapsed() < LIMIT {
        let before = (world.cost_per_hour(), world.totals().evictions);
        world.run(Duration::from_secs(QUIET_SECONDS));
        if before == (world.cost_per_hour(), world.totals().evictions) {
            break;
        }
    }
    Bill {
        cost: world.cost_per_hour().amount(),
        pending: world.pending() as u64,
        evictions: world.totals().evictions,
        seconds,
    }
}

pub fn under_kube_scheduler(workload: &Workload, binary: &Path, consolidates: bool) -> Result<Bill> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, &workload.text)?;
    let mut settle = Command::new(reference_tool("settle").context("--real needs PLIMSOLL_REFERENCE_DATA")?);
    settle.arg(file.path());
    match consolidates {
        true => settle.args(["--quiet", &QUIET_SECONDS.to_string(), "--"]).arg(binary).args(CONSOLIDATION_FLAGS),
        false => settle.args(["--boot", &BOOT_SECONDS.to_string(), "--"]).arg(binary),
    };
    let answer: serde_json::Value = serde_json::from_slice(&output_of(&mut settle)?)?;
    let number = |key: &str| answer[key].as_f64().unwrap_or(f64::NAN);
    Ok(Bill {
        cost: number(if consolidates { "costAtEnd" } else { "costWhenPlaced" }),
        pending: number("pending") as u64,
        evictions: number("evicted") as u64,
        seconds: ["secondsToPlace95", "secondsToPlaceAll"].map(number),
    })
}
