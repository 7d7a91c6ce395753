//! The runs as one HTML page.

mod chart;
mod workloads;

use std::cmp::Reverse;

use maud::{Markup, html};
use plimsoll_model::Resources;

use self::chart::{COLOURS, Trace, chart};
use super::figures::{Figure, dollars, figures};
use super::run::{Run, Sample};
use super::scenario::Scenario;
use crate::output::page::document;
use crate::output::{Safe, costs, counted};

const MOST_EVENTS: usize = 3000;

pub fn page(scenario: &Scenario, runs: &[Run<'_>]) -> String {
    let has_gpus = runs.iter().flat_map(|run| &run.samples).any(|sample| sample.demand.gpus() > 0);
    let body = html! {
        header {
            p.quiet { "Plimsoll simulation · " (scenario.outline()) " · times in UTC" }
            h1 { (Safe(&scenario.name)) }
            p { @for line in scenario.description.lines() { (Safe(line)) " " } }
            @for warning in &scenario.warnings {
                p.warning { (Safe(&warning.object)) ": " (Safe(&warning.message)) }
            }
        }
        (summary(runs, &figures(runs)))
        section.charts {
            (demand(scenario, runs, "CPU", "cores", |all| all.cpu as f64 / 1000.0))
            (demand(scenario, runs, "Memory", "GiB", |all| all.memory as f64 / f64::from(1 << 30)))
            @if has_gpus { (demand(scenario, runs, "GPU", "devices", |all| all.gpus() as f64)) }
            (chart(scenario, "Cost", "$ per hour", &lines(runs, |sample| sample.cost_per_hour), 0.0))
            (chart(scenario, "Pending time", "pod-minutes so far", &pending(runs), 1.0))
            (nodes(scenario, runs))
        }
        @if scenario.has_pod_scaling() { (workloads::section(scenario, runs)) }
        h2 { "Where the money went" }
        @for (at, run) in runs.iter().enumerate() { (cost_split(run, at == 0)) }
        h2 { "Decisions" }
        @for (at, run) in runs.iter().enumerate() { (timeline(scenario, run, at == 0)) }
    };
    document(&format!("{} · Plimsoll simulation", scenario.name), body)
}

fn summary(runs: &[Run<'_>], figures: &[Figure]) -> Markup {
    html! {
        section.summary { table {
            thead { tr { td {} @for (name, _) in figures { th scope="col" { (name) } } } }
            tbody {
                @for (at, run) in runs.iter().enumerate() {
                    tr {
                        th class={ "line c" (at) } scope="row" title=(Safe(run.variant.flags.join(" "))) {
                            (Safe(&run.variant.name))
                        }
                        @for (_, values) in figures { td { (values[at]) } }
                    }
                }
            }
        } }
    }
}

fn lines(runs: &[Run<'_>], value: impl Fn(&Sample) -> f64) -> Vec<Trace> {
    let line = |(at, run): (usize, &Run<'_>)| Trace {
        label: Safe(&run.variant.name).to_string(),
        colour: Some(at),
        is_area: false,
        values: run.samples.iter().map(&value).collect(),
    };
    runs.iter().enumerate().map(line).collect()
}

fn pending(runs: &[Run<'_>]) -> Vec<Trace> {
    let mut traces = lines(runs, |sample| sample.pending_seconds / 60.0);
    for trace in &mut traces {
        (1..trace.values.len()).for_each(|at| trace.values[at] += trace.values[at - 1]);
    }
    traces
}

fn demand(scenario: &Scenario, runs: &[Run<'_>], resource: &str, unit: &str, amount: fn(&Resources) -> f64) -> Markup {
    let values = runs.iter().take(1).flat_map(|run| &run.samples).map(|sample| amount(&sample.demand)).collect();
    // Autoscalers make the requests differ from run to run.
    let first = runs.first().filter(|_| runs.len() > 1 && scenario.has_pod_scaling());
    let label = first.map_or("requested".into(), |run| format!("requested, {}", Safe(&run.variant.name)));
    let mut traces = vec![Trace { label, colour: None, is_area: true, values }];
    let capacity = lines(runs, |sample| amount(&sample.capacity));
    traces.extend(capacity.into_iter().map(|line| Trace { label: format!("capacity, {}", line.label), ..line }));
    chart(scenario, &format!("{resource} demand and capacity"), unit, &traces, 0.0)
}

/// Draws a chart for each run, all on one scale. The most used groups have a colour each, and the rest share grey.
fn nodes(scenario: &Scenario, runs: &[Run<'_>]) -> Markup {
    let samples = || runs.iter().flat_map(|run| &run.samples);
    let use_of = |group: usize| samples().map(|sample| u64::from(sample.nodes[group])).sum::<u64>();
    let mut groups: Vec<_> =
        scenario.cluster.node_groups.keys().enumerate().filter(|(at, _)| use_of(*at) > 0).collect();
    groups.sort_by_cached_key(|(at, _)| Reverse(use_of(*at)));
    let (named, others) = groups.split_at(groups.len().min(COLOURS));
    let most = samples().map(|sample| sample.nodes.iter().sum::<u32>()).max().unwrap_or(0);
    let traces = |run: &Run<'_>| {
        let area = |label: String, colour, groups: &[(usize, _)]| {
            let count = |sample: &Sample| groups.iter().map(|(at, _)| f64::from(sample.nodes[*at])).sum();
            Trace { label, colour, is_area: true, values: run.samples.iter().map(count).collect() }
        };
        // From the far end of the palette, to tell groups from runs.
        let own = named.iter().zip((0..COLOURS).rev());
        let own = own.map(|(group, colour)| area(Safe(group.1).to_string(), Some(colour), &[*group]));
        let rest = (!others.is_empty()).then(|| area(counted(others.len(), "other group"), None, others));
        own.chain(rest).collect::<Vec<_>>()
    };
    html! {
        @for run in runs {
            (chart(scenario, "Nodes by group", &Safe(&run.variant.name).to_string(), &traces(run), most.into()))
        }
    }
}

fn cost_split(run: &Run<'_>, is_open: bool) -> Markup {
    let advice = run.costs.above.first().map(|dearest| costs::advice(dearest, dollars)).unwrap_or_default();
    html! {
        details open[is_open] {
            summary { b { (Safe(&run.variant.name)) } " " span.quiet { (Safe(advice)) } }
            div.timeline { table { tbody {
                @for [amount, share, what] in costs::rows(&run.costs, dollars).iter().filter(|_| run.totals.cost > 0.0) {
                    tr { td { (amount) } td.quiet { (share) } td { (Safe(what)) } }
                }
            } } }
        }
    }
}

fn timeline(scenario: &Scenario, run: &Run<'_>, is_open: bool) -> Markup {
    html! {
        details open[is_open] {
            summary { b { (Safe(&run.variant.name)) } " " span.quiet { (counted(run.events.len(), "event")) } }
            div.timeline { table { tbody {
                @for event in run.events.iter().take(MOST_EVENTS) {
                    tr {
                        td.quiet { (scenario.clock(event.at)) }
                        td class={ "topic " (event.topic.label()) } { (event.topic.label()) }
                        td { (Safe(event.text())) }
                    }
                }
            } } }
            @if run.events.len() > MOST_EVENTS {
                p.quiet { "These are the first " (MOST_EVENTS) ". " code { "--timeline" } " prints all." }
            }
        }
    }
}
