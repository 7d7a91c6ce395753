//! The result on a terminal.

use std::io::{self, Write};

use super::figures::{dollars, figures, pod_scaling_figures};
use super::run::Run;
use super::scenario::Scenario;
use crate::output::{Out, Safe, costs};

const NARROWEST_TOPIC: usize = 7;

pub fn write(out: &mut Out, scenario: &Scenario, runs: &[Run<'_>], with_timeline: bool) -> io::Result<()> {
    let zone = if with_timeline { ", times in UTC" } else { "" };
    out.heading(format_args!("{}: {}{zone}", scenario.name, scenario.outline()))?;
    scenario.description.lines().try_for_each(|line| writeln!(out, "{}", Safe(line)))?;
    for run in runs.iter().filter(|_| with_timeline) {
        writeln!(out)?;
        if runs.len() > 1 {
            out.heading(&run.variant.name)?;
        }
        let width = run.events.iter().map(|event| event.topic.label().len()).fold(NARROWEST_TOPIC, usize::max);
        for event in &run.events {
            writeln!(out, "  {}  {:<width$} {}", scenario.clock(event.at), event.topic.label(), Safe(event.text()))?;
        }
    }
    writeln!(out)?;
    let names = runs.iter().map(|run| Safe(&run.variant.name).to_string()).collect();
    let rows: Vec<(_, Vec<_>)> = (runs.len() > 1)
        .then_some(("", names))
        .into_iter()
        .chain(figures(runs))
        .chain(pod_scaling_figures(scenario, runs))
        .collect();
    let name_width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let width = |column: usize| rows.iter().map(|(_, values)| values[column].chars().count()).max().unwrap_or(0);
    for (name, values) in &rows {
        write!(out, "  {name:<name_width$}")?;
        for (column, value) in values.iter().enumerate() {
            write!(out, "   {}{value}", " ".repeat(width(column) - value.chars().count()))?;
        }
        writeln!(out)?;
    }
    for run in runs {
        let of = if runs.len() > 1 { format!(": {}", run.variant.name) } else { String::new() };
        write_pending(out, run, &of)?;
        costs::write(out, &format!("Where the money went{of}"), &run.costs, |_| true, dollars)?;
    }
    Ok(())
}

fn write_pending(out: &mut Out, run: &Run<'_>, of: &str) -> io::Result<()> {
    if run.pending_at_end == 0 {
        return Ok(());
    }
    writeln!(out)?;
    out.heading(format_args!("Pods left pending{of}"))?;
    let Some((pod, reason)) = &run.left_pending else {
        return writeln!(out, "  Their nodes may still be on the way. --timeline shows what was done for them.");
    };
    let lead = if run.pending_at_end > 1 { "Such as " } else { "" };
    writeln!(out, "  {lead}{}: {}", Safe(pod), Safe(reason))?;
    writeln!(out, "  To change that: {}", Safe(reason.remedy()))
}
