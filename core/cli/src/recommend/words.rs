//! The findings, worded once for the terminal, the page and the comments of manifests.

use std::time::Duration;

use plimsoll_model::autoscaling::SIZED;
use plimsoll_model::{Price, format_amount, keys};
use plimsoll_pod_scaler::advice::{Advice, ContainerAdvice, LEAST_HISTORY, Risk, State};

use super::Findings;
use super::bill::{Bill, Nodes};
use super::manifests::patchable_version;
use crate::output::{counted, monthly};

pub const COLUMNS: [&str; 8] = ["WORKLOAD", "CONTAINER", "PODS", "STATE", "CPU", "MEMORY", "HISTORY", "RISK"];

pub fn state(state: State) -> &'static str {
    match state {
        State::OomKilled => "OOM-killed",
        State::Starved => "starved",
        State::Tight => "tight",
        State::Oversized => "oversized",
        State::ShortHistory => "too little history",
        State::NoUsage => "no usage",
        State::Autoscaled => "autoscaled",
        State::Fine => "fine",
    }
}

pub fn risk(risk: Risk) -> &'static str {
    match risk {
        Risk::None => "none",
        Risk::Low => "low",
        Risk::Medium => "medium",
        Risk::High => "high",
    }
}

/// It is rounded down, to days if there are two.
pub fn history(length: Duration) -> String {
    match length.as_secs() / 60 {
        0 => "none".into(),
        minutes @ ..120 => format!("{minutes}m"),
        minutes @ ..2880 => format!("{}h", minutes / 60),
        minutes => format!("{}d", minutes / 1440),
    }
}

/// One row for each container, after one for any pod-level resources. Only the first names the workload.
pub fn rows(advice: &Advice) -> impl Iterator<Item = [String; 8]> {
    advice.parts().enumerate().map(|(at, own)| {
        let first = |text: String| if at == 0 { text } else { String::new() };
        [
            first(advice.target.to_string()),
            own.before.name.to_string(),
            first(advice.pods.len().to_string()),
            first(state(advice.state).into()),
            change(own, keys::CPU),
            change(own, keys::MEMORY),
            first(history(advice.history())),
            first(risk(advice.risk()).into()),
        ]
    })
}

fn change(own: &ContainerAdvice, resource: &str) -> String {
    let [before, after] = [&own.before, &own.after]
        .map(|own| own.requests.get(&resource.into()).map_or("none".into(), |amount| format_amount(resource, *amount)));
    if before == after { before } else { format!("{before} → {after}") }
}

/// What there is to know of a workload beyond its row.
pub fn remarks(advice: &Advice) -> Vec<String> {
    let mut remarks = Vec::new();
    let patched = if patchable_version(advice).is_some() { ", which -o patches sets" } else { "" };
    for own in advice.parts() {
        let name = &own.before.name;
        if own.oom_kills > 0 {
            remarks.push(format!("{name} ran out of memory in {}", counted(own.oom_kills, "pod")));
        }
        for (resource, evidence) in SIZED.into_iter().zip([own.cpu, own.memory]) {
            let [before, after] = [&own.before, &own.after].map(|own| own.requests.get(&resource.into()));
            let Some(evidence) = evidence.filter(|own| after < before && own.over_after >= 0.005) else { continue };
            let (percent, peak) = (100.0 * evidence.over_after, format_amount(resource, evidence.peak));
            remarks
                .push(format!("{name} was above the new {resource} request {percent:.0}% of the time, up to {peak}"));
        }
        for (resource, limit) in own.new_limits() {
            remarks.push(format!("{name} needs a {resource} limit of {}{patched}", format_amount(&resource, limit)));
        }
    }
    remarks.extend(advice.notes.iter().map(ToString::to_string));
    let manager = advice.managed_by.iter().filter(|_| advice.changes());
    remarks.extend(manager.map(|owner| format!("set the requests in {} {}, which manages it", owner.kind, owner.name)));
    remarks
}

impl Findings {
    pub fn headline(&self) -> String {
        let changing = self.advice.iter().filter(|own| own.changes()).count();
        let workloads = match self.advice.len() {
            all if all == changing => counted(all, "workload"),
            all => format!("{changing} of {}", counted(all, "workload")),
        };
        let Some(bill) = self.bill.as_ref().filter(|_| changing > 0) else {
            return format!("New requests are recommended for {workloads}.");
        };
        let (amount, share) =
            (monthly(bill.saving()), 100.0 * bill.saving().amount().abs() / bill.repacked.cost.amount());
        let share = if share.is_finite() { format!(" ({share:.0}%)") } else { String::new() };
        match bill.saving() {
            Price(0) => format!("New requests for {workloads} would leave the bill as it is."),
            Price(1..) => format!("New requests for {workloads} would save {amount} a month{share}."),
            _ => format!("New requests for {workloads} would add {amount} a month{share}."),
        }
    }

    /// The sentences that say what the figures rest on.
    pub fn basis(&self) -> Vec<String> {
        let span = self.usage.period.map(|(first, last)| format!(", over {}", history(last.since(first))));
        let mut lines =
            vec![format!("Usage is from {}{}.", self.usage.sources.join(" and "), span.unwrap_or_default())];
        let states = self.advice.chunk_by(|a, b| a.state == b.state);
        let counts: Vec<_> = states.map(|all| format!("{} {}", all.len(), state(all[0].state))).collect();
        lines.extend((!counts.is_empty()).then(|| format!("Workloads: {}.", counts.join(", "))));
        match self.usage.period {
            None => lines.push("No usage matches a workload, so there is no history to go by.".into()),
            Some((first, last)) if last.since(first) < LEAST_HISTORY => {
                lines.push("There is less than a day of history, so nothing smaller is recommended.".into());
            }
            Some(_) => {}
        }
        lines.push(match &self.bill {
            None => {
                "There is no bill, because no node group is known; pass --cloud-provider, or NodeGroups with -f.".into()
            }
            Some(bill) if bill.prices_are_estimates => {
                "Nodes are repacked as with --consolidation. Prices are estimates.".into()
            }
            Some(_) => "Nodes are repacked as with --consolidation.".into(),
        });
        lines
    }
}

impl Bill {
    /// Manifests alone have no present nodes.
    pub fn states(&self) -> impl Iterator<Item = (&'static str, Nodes)> {
        let present = (self.present.count > 0).then_some(("As it is", self.present));
        present.into_iter().chain([("Repacked", self.repacked), ("Repacked, with these requests", self.advised)])
    }
}
