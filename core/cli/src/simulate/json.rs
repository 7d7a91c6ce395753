//! The result for scripts.

use std::io::Write;

use anyhow::Result;
use plimsoll_model::{ObjectKey, Resources};
use serde_json::{Map, Value, json};

use super::run::{Run, Sample, WorkloadSample};
use super::scenario::Scenario;
use crate::output::{costs, rounded};

pub fn write(out: &mut impl Write, scenario: &Scenario, runs: &[Run<'_>]) -> Result<()> {
    let result = json!({
        "scenario": scenario.name,
        "start": scenario.start.to_string(),
        "seconds": scenario.duration.as_secs_f64(),
        "warnings": scenario.warnings,
        "runs": runs.iter().map(|run| run_json(scenario, run)).collect::<Value>(),
    });
    serde_json::to_writer(&mut *out, &result)?;
    Ok(writeln!(out)?)
}

fn run_json(scenario: &Scenario, run: &Run<'_>) -> Value {
    let events = run.events.iter();
    let events = events.map(|event| json!({"at": event.at.as_secs_f64(), "topic": event.topic, "text": event.text()}));
    json!({
        "name": run.variant.name,
        "flags": run.variant.flags,
        "cost": rounded(run.totals.cost),
        "costSplit": costs::json(&run.costs),
        "costPerHourAtEnd": run.cost_at_end,
        "nodeHours": rounded(run.totals.node_hours),
        "gpuHours": rounded(run.totals.gpu_hours),
        "usedGpuHours": rounded(run.totals.used_gpu_hours),
        "cpuRequested": rounded(run.share_requested(|amounts| amounts.cpu)),
        "memoryRequested": rounded(run.share_requested(|amounts| amounts.memory)),
        "pendingPodSeconds": rounded(run.totals.pending_seconds),
        "longestWaitSeconds": run.totals.longest_wait.as_secs_f64(),
        "pendingAtEnd": run.pending_at_end,
        "nodesAdded": run.totals.launched,
        "nodesRemoved": run.totals.removed,
        "evictions": run.totals.evictions,
        "overloadedSeconds": run.time_overloaded().as_secs_f64(),
        "replicaChanges": run.scaling.rescales,
        "podsResized": run.scaling.resizes,
        "oomKills": run.scaling.oom_kills,
        "timeline": events.collect::<Value>(),
        "samples": run.samples.iter().map(|sample| sample_json(scenario, sample)).collect::<Value>(),
    })
}

fn sample_json(scenario: &Scenario, sample: &Sample) -> Value {
    let amounts =
        |all: &Resources| json!({"cores": all.cpu as f64 / 1000.0, "memoryBytes": all.memory, "gpus": all.gpus()});
    let workloads = scenario.loads.measured_workloads().into_iter().zip(&sample.workloads);
    let workloads = workloads.map(|(key, own)| (key.to_string(), workload_json(scenario, key, own)));
    let groups = scenario.cluster.node_groups.keys().map(ToString::to_string);
    json!({
        "at": sample.at.as_secs_f64(),
        "demand": amounts(&sample.demand),
        "capacity": amounts(&sample.capacity),
        "nodes": groups.zip(sample.nodes.iter().map(|count| json!(count))).collect::<Map<_, _>>(),
        "costPerHour": rounded(sample.cost_per_hour),
        "pendingPodSeconds": rounded(sample.pending_seconds),
        "workloads": workloads.collect::<Map<_, _>>(),
    })
}

fn workload_json(scenario: &Scenario, workload: &ObjectKey, sample: &WorkloadSample) -> Value {
    let loads = scenario.loads.usage_of(workload).zip(&sample.loads).map(|(usage, own)| {
        (usage.load.kind.to_string(), json!({"amount": rounded(own.amount), "capacity": own.capacity.map(rounded)}))
    });
    json!({
        "replicas": sample.replicas,
        "ready": sample.ready,
        "overloadedSecondsSoFar": sample.time_overloaded.as_secs_f64(),
        "load": loads.collect::<Map<_, _>>(),
    })
}
