//! Gauges, read off the engine's last status at each scrape, so that no stale series lingers.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use plimsoll_engine::{DryRunStatus, GroupStatus, Restraint, Status};
use plimsoll_model::{Bounds, KeepReason, Overspend, Pause};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use super::Reports;
use crate::Options;

pub struct Gauges(pub Arc<Reports>);

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Gauges")
    }
}

impl Collector for Gauges {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let (reports, mut out) = (&self.0, Writer(encoder));
        let (leading, watching) = (*reports.leading.borrow(), reports.activity.borrow().watching);
        out.plain("plimsoll_leader", "Whether this process acts.", leading)?;
        out.plain("plimsoll_watches_current", "Whether every watch is listed and connected.", watching)?;
        let others = reports.others.borrow().len() as f64;
        out.plain(
            "plimsoll_rival_groups",
            "Groups that are left alone because another autoscaler controls them.",
            others,
        )?;
        if let Some(findings) = *reports.dry_run.borrow() {
            dry_run(&mut out, &findings)?;
        }
        let view = reports.view.borrow().clone();
        if view.status.evaluated.is_some() {
            own(&mut out, &view.status)?;
            restraints(&mut out, &view.restraints)?;
            compatible(&mut out, &view.status, &reports.options)?;
            if reports.options.per_group_metrics {
                compatible_by_group(&mut out, &view.status)?;
            }
        }
        Ok(())
    }
}

fn dry_run(out: &mut Writer, findings: &DryRunStatus) -> fmt::Result {
    let nodes = [("add", findings.would_add), ("remove", findings.would_remove)];
    out.by("action", "plimsoll_dry_run_nodes", "Nodes that the next step would add or remove.", nodes)?;
    out.plain("plimsoll_cost_per_hour", "What the nodes of all groups cost.", findings.cost.amount())?;
    out.plain(
        "plimsoll_dry_run_cost_difference_per_hour",
        "What the next step would cost or save, beyond what the live autoscaler is doing.",
        findings.difference.amount(),
    )?;
    out.plain(
        "plimsoll_dry_run_purchase_difference_per_hour",
        "Over all scale-ups seen, the price of Plimsoll's choice less that of what was bought.",
        findings.purchase_difference.amount(),
    )
}

fn own(out: &mut Writer, status: &Status) -> fmt::Result {
    out.plain("plimsoll_cost_per_hour", "What the nodes of all groups cost.", status.cost.amount())?;
    if let Some((_, costs)) = &status.costs {
        out.plain("plimsoll_cost_floor_per_hour", "The least that could hold the pods' requests.", costs.floor)?;
        let (name, help) = ("plimsoll_cost_above_floor_per_hour", "What the nodes cost beyond that, by cause.");
        let mut metric = out.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
        // A series that came and went would distort an average over time.
        let absent = Overspend::GENERAL.into_iter().filter(|cause| costs.above.iter().all(|own| own.cause != *cause));
        let shares = costs.above.iter().map(|share| (share.cause.clone(), share.amount));
        for (cause, amount) in shares.chain(absent.map(|cause| (cause, 0.0))) {
            let labels = [("cause", cause.code()), ("reason", cause.reason().unwrap_or_default())];
            metric.encode_family(&labels)?.encode_gauge(&amount)?;
        }
    }
    out.plain(
        "plimsoll_unsure",
        "Whether removals are stopped because the state is in doubt.",
        status.unsure.is_some(),
    )?;
    out.plain("plimsoll_warnings", "Objects and settings that need fixing.", status.warnings.len() as f64)?;
    let pauses = [("scale-down", status.paused != Pause::Running), ("all", status.paused == Pause::All)];
    out.by("scope", "plimsoll_paused", "Whether the pause switch holds.", pauses)?;
    let waiting = count_by_reason(status.waiting.values().map(|reason| reason.code()));
    out.by("reason", "plimsoll_waiting_pods", "Pending pods that get no node.", waiting)?;
    let kept = count_by_reason(status.kept.values().map(KeepReason::code));
    out.by("reason", "plimsoll_kept_nodes", "Nodes of groups that stay.", kept)?;

    let figures: [(_, _, Figure); 6] = [
        ("cost_per_hour", "The group's target times its price.", |group| Some((group.price * group.target).amount())),
        ("target_nodes", "The group's target size.", |group| Some(group.target.into())),
        ("ready_nodes", "The group's ready nodes.", |group| Some(group.nodes.ready.into())),
        ("max_nodes", "The group's maximum size.", |group| Some(group.max.into())),
        ("backed_off", "Whether the group is backed off.", |group| Some(group.backoff.is_some().into())),
        ("boot_seconds", "Measured time from request to ready.", |group| Some(group.boot_time?.as_secs_f64())),
    ];
    figures.into_iter().try_for_each(|(name, help, figure)| {
        let series = status.groups.iter().filter_map(|(name, group)| Some((name.as_str(), figure(group)?)));
        out.by("node_group", &format!("plimsoll_node_group_{name}"), help, series)
    })
}

fn restraints(out: &mut Writer, restraints: &[Restraint]) -> fmt::Result {
    let (name, help) = ("plimsoll_node_group_restrained", "Why the group may not grow, or may lose no node.");
    let mut metric = out.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
    restraints.iter().try_for_each(|restraint| {
        let labels = [("node_group", restraint.group.as_str()), ("reason", restraint.code)];
        metric.encode_family(&labels)?.encode_gauge(&1.0)
    })
}

fn compatible(out: &mut Writer, status: &Status, options: &Options) -> fmt::Result {
    let name = |name| format!("cluster_autoscaler_{name}");
    let (nodes, limits) = (status.nodes, &options.settings.limits);
    for (suffix, help, value) in [
        ("cluster_safe_to_autoscale", "Whether the cluster's state is trusted.", f64::from(status.unsure.is_none())),
        ("max_nodes_count", "The limit on nodes, or 0.", limits.max_nodes.unwrap_or_default().into()),
        ("cluster_cpu_current_cores", "Cores in the cluster.", status.cores as f64),
        ("cluster_memory_current_bytes", "Memory in the cluster.", status.memory_bytes as f64),
        ("unneeded_nodes_count", "Nodes whose idle timer runs.", nodes.unneeded.into()),
        ("scale_down_in_cooldown", "Whether a delay holds scale-down back.", status.in_cooldown.into()),
    ] {
        out.plain(&name(suffix), help, value)?;
    }
    let states = [
        ("ready", nodes.ready),
        ("unready", nodes.unready),
        ("notStarted", nodes.booting),
        ("unregistered", nodes.unregistered),
        ("longUnregistered", nodes.long_unregistered),
    ];
    out.by("state", &name("nodes_count"), "Nodes in the cluster.", states)?;
    let groups = [("autoscaled", status.groups.len() as f64), ("autoprovisioned", 0.0)];
    out.by("node_group_type", &name("node_groups_count"), "Node groups.", groups)?;
    let pods = [("unschedulable", status.unschedulable_pods)];
    out.by("type", &name("unschedulable_pods_count"), "Pods that the scheduler cannot place.", pods)?;
    let range =
        |bounds: Bounds, unit: f64| [("minimum", bounds.min as f64 * unit), ("maximum", bounds.max as f64 * unit)];
    out.by("direction", &name("cpu_limits_cores"), "The limits on cores.", range(limits.cores, 1.0))?;
    out.by("direction", &name("memory_limits_bytes"), "The limits on memory.", range(limits.memory, (1 << 30).into()))?;
    let evaluated = status.evaluated.unwrap_or_default().seconds() as f64;
    let activities = ["main", "autoscaling", "scaleUp", "scaleDown"].map(|activity| (activity, evaluated));
    out.by("activity", &name("last_activity"), "When the loop last ran, in Unix seconds.", activities)?;
    let unremovable = count_by_reason(status.kept.values().map(unremovable_number));
    out.by("reason", &name("unremovable_nodes_count"), "Nodes that stay.", unremovable)
}

fn compatible_by_group(out: &mut Writer, status: &Status) -> fmt::Result {
    let figures: [(_, _, Figure); 4] = [
        ("min_count", "The group's minimum size.", |group| Some(group.min.into())),
        ("max_count", "The group's maximum size.", |group| Some(group.max.into())),
        ("target_count", "The group's target size.", |group| Some(group.target.into())),
        ("healthiness", "Whether the group is healthy.", |group| Some(group.problem.is_none().into())),
    ];
    for (name, help, figure) in figures {
        let series = status.groups.values().filter_map(|group| Some((group.id.as_str(), figure(group)?)));
        out.by("node_group", &format!("cluster_autoscaler_node_group_{name}"), help, series)?;
    }
    let (name, help) = ("cluster_autoscaler_node_group_backoff_status", "Whether the group is backed off.");
    let mut metric = out.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
    status.groups.values().try_for_each(|group| {
        let reason = group.backoff.as_ref().map_or("", |(_, error)| error.kind.code());
        let labels = [("node_group", group.id.as_str()), ("reason", reason)];
        metric.encode_family(&labels)?.encode_gauge(&f64::from(group.backoff.is_some()))
    })
}

/// The nearest value of Cluster Autoscaler's `UnremovableReason`, as its recent releases number them.
fn unremovable_number(reason: &KeepReason) -> &'static str {
    match reason {
        KeepReason::Protected(_) => "1",
        KeepReason::Waiting(_) => "4",
        KeepReason::MinSize(_) => "6",
        KeepReason::Queued(_) => "7",
        KeepReason::ClusterMinimum(_) => "9",
        KeepReason::Leaving => "10",
        KeepReason::Utilized { .. } => "11",
        KeepReason::RecentFailure => "13",
        KeepReason::NoRoom { .. } | KeepReason::TightFit => "14",
        KeepReason::Pod { .. } => "15",
        _ => "12",
    }
}

type Figure = fn(&GroupStatus) -> Option<f64>;

fn count_by_reason(reasons: impl Iterator<Item = &'static str>) -> BTreeMap<&'static str, u32> {
    reasons.fold(BTreeMap::new(), |mut counts, reason| {
        *counts.entry(reason).or_default() += 1;
        counts
    })
}

struct Writer<'a>(DescriptorEncoder<'a>);

impl Writer<'_> {
    fn plain(&mut self, name: &str, help: &str, value: impl Into<f64>) -> fmt::Result {
        self.0.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value.into())
    }

    fn by<'a>(
        &mut self,
        label: &str,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (&'a str, impl Into<f64>)>,
    ) -> fmt::Result {
        let mut metric = self.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
        series
            .into_iter()
            .try_for_each(|(key, value)| metric.encode_family(&[(label, key)])?.encode_gauge(&value.into()))
    }
}
