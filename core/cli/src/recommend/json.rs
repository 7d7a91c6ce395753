//! The findings for scripts. Keys may be added, and none may change.

use std::io::Write;

use anyhow::Result;
use plimsoll_model::Container;
use plimsoll_objects::sized_quantities;
use plimsoll_pod_scaler::advice::{Advice, ContainerAdvice, Evidence};
use serde_json::{Value, json};

use super::bill::{Bill, Nodes};
use super::{Findings, words};

pub fn write(out: &mut impl Write, findings: &Findings) -> Result<()> {
    let usage = &findings.usage;
    let result = json!({
        "bill": findings.bill.as_ref().map(bill),
        "usage": {
            "sources": usage.sources,
            "from": usage.period.map(|(first, _)| first.to_string()),
            "to": usage.period.map(|(_, last)| last.to_string()),
            "prometheusQueries": usage.prometheus_queries,
        },
        "workloads": findings.advice.iter().map(workload).collect::<Value>(),
        "warnings": findings.warnings,
    });
    serde_json::to_writer(&mut *out, &result)?;
    Ok(writeln!(out)?)
}

fn bill(bill: &Bill) -> Value {
    let nodes = |own: Nodes| json!({"nodes": own.count, "costPerHour": own.cost, "podsWithoutNode": own.unplaced});
    json!({
        "present": nodes(bill.present),
        "repacked": nodes(bill.repacked),
        "recommended": nodes(bill.advised),
        "savingPerHour": bill.saving(),
        "pricesAreEstimates": bill.prices_are_estimates,
    })
}

fn workload(advice: &Advice) -> Value {
    json!({
        "kind": advice.target.kind,
        "namespace": advice.target.key.namespace,
        "name": advice.target.key.name,
        "pods": advice.pods.len(),
        "state": words::state(advice.state),
        "changes": advice.changes(),
        "risk": words::risk(advice.risk()),
        "historySeconds": advice.history().as_secs(),
        "pod": advice.pod.as_ref().map(container),
        "containers": advice.containers.iter().map(container).collect::<Value>(),
        "remarks": words::remarks(advice),
    })
}

fn container(own: &ContainerAdvice) -> Value {
    let resources =
        |own: &Container| json!({"requests": sized_quantities(&own.requests), "limits": sized_quantities(&own.limits)});
    let share = |share: f64| (share * 1e4).round() / 1e4;
    let evidence = |own: Evidence, unit: f64| {
        json!({
            "historySeconds": own.history.as_secs(),
            "peak": own.peak as f64 / unit,
            "timeOverPresent": share(own.over_before),
            "timeOverRecommended": share(own.over_after),
        })
    };
    json!({
        "name": own.before.name,
        "present": resources(&own.before),
        "recommended": resources(&own.after),
        "cpu": own.cpu.map(|own| evidence(own, 1000.0)),
        "memory": own.memory.map(|own| evidence(own, 1.0)),
        "oomKills": own.oom_kills,
    })
}
