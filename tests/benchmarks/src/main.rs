//! Prints the tables of docs/benchmarks.md. `tests/bench` builds and runs it.

mod bound;
mod days;
mod devices;
mod generated;
#[cfg(test)]
mod goldens;
mod hour;
mod measure;
mod stress;
mod workload;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Parser, ValueEnum};
use days::Days;
use hour::Hour;
use measure::{Bill, Planned};
use plimsoll_model::{Cluster, Scoring};
use workload::Workload;

#[derive(Parser)]
struct Arguments {
    /// The tables to print [default: all]
    tables: Vec<Table>,
    /// A workload's name or a cluster file, in place of each table's own
    #[arg(short, long)]
    workload: Vec<String>,
    /// Varies the generated workloads
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Also run this plimsoll binary under the real kube-scheduler
    #[arg(long, value_name = "BINARY")]
    real: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Table {
    Days,
    Hour,
    Cost,
    Consolidation,
    Speed,
    Running,
}

impl Table {
    fn workloads(self) -> Vec<&'static str> {
        match self {
            Self::Days => vec!["shop", "training", "platform", "small", "batch", "web"],
            Self::Hour => vec!["small"],
            Self::Cost => vec!["launch", "cpu-trace", "gpu-trace", "services"],
            Self::Consolidation => vec!["sparse", "misfit"],
            Self::Speed => [
                ["steady-500", "steady-1000", "steady-5000", "services", "burst"].as_slice(),
                &stress::NAMES,
                &devices::NAMES,
            ]
            .concat(),
            Self::Running => vec!["steady-1000", "steady-5000", "full-5000", "constrained-4000"],
        }
    }

    fn columns(self) -> &'static [&'static str] {
        match self {
            Self::Days => &[
                "$, evictions, pod-hours pending",
                "floor",
                "tighter floor",
                "defaults",
                "defaults, MostAllocated",
                "consolidation",
                "consolidation, MostAllocated",
            ],
            Self::Hour => &["$ per hour, sped up", "in-memory world", "kube-scheduler"],
            Self::Cost => &["$ per hour", "lower bound", "plan", "in-memory world", "kube-scheduler"],
            Self::Consolidation => {
                &["$ per hour", "start", "lower bound", "plan --settle", "in-memory world", "kube-scheduler"]
            }
            Self::Speed => &["workload", "nodes", "pods", "plan, ms", "added", "removed", "$ per hour after"],
            Self::Running => &["workload", "nodes", "pods", "unneeded nodes", "a round after one pod changes, ms"],
        }
    }

    /// `real` is the binary to run under kube-scheduler.
    fn row(self, workload: &Workload, real: Option<&Path>) -> Result<Vec<String>> {
        match self {
            Self::Days => days_row(workload),
            Self::Hour => hour_row(workload, real),
            Self::Cost => cost_row(workload, real, false),
            Self::Consolidation => cost_row(workload, real, true),
            Self::Speed => Ok(speed_row(&workload.cluster)),
            Self::Running => Ok(running_row(&workload.cluster)),
        }
    }
}

fn days_row(workload: &Workload) -> Result<Vec<String>> {
    let days = Days::of(workload)?;
    let [floor, tighter] = days.floors()?;
    let bill = |consolidates, scoring| {
        let totals = days.play(consolidates, scoring);
        let (cost, pending) = (totals.cost, totals.pending_seconds / 3600.0);
        format!("{cost:.0} ({:.3}×), {}, {pending:.1}", cost / floor, totals.evictions)
    };
    let bills = [false, true].map(|on| [Scoring::LeastAllocated, Scoring::MostAllocated].map(|own| bill(on, own)));
    let floors = [format!("{floor:.0}"), format!("{tighter:.0} ({:.3}×)", tighter / floor)];
    Ok([floors.as_slice(), bills.as_flattened()].concat())
}

fn hour_row(workload: &Workload, real: Option<&Path>) -> Result<Vec<String>> {
    let Some(binary) = real else { return Ok(vec!["left out: it needs --real".into()]) };
    let hour = Hour::of(workload)?;
    let (world, real) = (hour.in_the_world(binary)?, hour.under_kube_scheduler(binary)?);
    Ok(vec![format!("{world:.3}"), format!("{real:.3} ({:+.1}%)", (real / world - 1.0) * 100.0)])
}

fn cost_row(workload: &Workload, real: Option<&Path>, consolidates: bool) -> Result<Vec<String>> {
    let cluster = &workload.cluster;
    let (bound, plan) = (bound::lower_bound(cluster)?, measure::settled_plan(cluster, consolidates));
    let priced = |cost: f64| format!("{cost:.1} ({:.3}×)", cost / bound);
    let billed = |bill: Bill| match bill {
        Bill { pending: 1.., .. } => format!("{}, {} pods pending", priced(bill.cost), bill.pending),
        _ if consolidates => format!("{}, {} evictions", priced(bill.cost), bill.evictions),
        _ => format!("{}, 95% in {:.0} s, all in {:.0} s", priced(bill.cost), bill.seconds[0], bill.seconds[1]),
    };
    let real = real.map(|binary| measure::under_kube_scheduler(workload, binary, consolidates)).transpose()?;
    let start = consolidates.then(|| format!("{:.1}", plan.cost_before.amount()));
    let world = billed(measure::in_the_world(cluster, consolidates));
    let real = real.map_or("not run".into(), billed);
    Ok(start.into_iter().chain([format!("{bound:.1}"), priced(plan.cost_after.amount()), world, real]).collect())
}

fn speed_row(cluster: &Cluster) -> Vec<String> {
    let Planned { plan, millis } = measure::fastest_plan(cluster);
    let (added, removed) = (plan.launches().count(), plan.removals().count());
    let counts = [cluster.nodes.len(), cluster.pods.len(), millis.round() as usize, added, removed];
    counts.iter().map(usize::to_string).chain([format!("{:.1}", plan.cost_after.amount())]).collect()
}

fn running_row(cluster: &Cluster) -> Vec<String> {
    let (unneeded, millis) = measure::running_round(cluster);
    let counts = [cluster.nodes.len(), cluster.pods.len(), unneeded as usize];
    counts.iter().map(usize::to_string).chain([format!("{millis:.1}")]).collect()
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    for table in
        Table::value_variants().iter().filter(|table| arguments.tables.is_empty() || arguments.tables.contains(table))
    {
        println!("\n| {} |\n|{}", table.columns().join(" | "), "---|".repeat(table.columns().len()));
        let chosen: Vec<_> = arguments.workload.iter().map(String::as_str).collect();
        for name in if chosen.is_empty() { table.workloads() } else { chosen } {
            match Workload::open(name, arguments.seed)? {
                Some(workload) => {
                    println!("| {name} | {} |", table.row(&workload, arguments.real.as_deref())?.join(" | "))
                }
                None => println!("| {name} | left out: PLIMSOLL_REFERENCE_DATA is not set |"),
            }
        }
    }
    Ok(())
}
