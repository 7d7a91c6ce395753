//! A plan for people: the summary first, and no section longer than a screen.

use std::cmp::Reverse;
use std::io::{self, Write};

use indexmap::IndexMap;
use plimsoll_model::{KeepReason, Name, Overspend, Pause, Price};
use plimsoll_planner::{AssignReason, Kept, Plan, Room};

use super::{Evaluation, Savings};
use crate::inputs::can_infer_groups;
use crate::output::{Out, Safe, and_more, costs, counted, hourly, monthly};

const ROWS: usize = 12;

struct Sheet<'a> {
    out: &'a mut Out,
    evaluation: &'a Evaluation<'a>,
    /// The most rows of one section.
    limit: usize,
}

pub fn write(
    out: &mut Out,
    evaluation: &Evaluation,
    plan: &Plan,
    savings: Option<&Savings>,
    all: bool,
) -> io::Result<()> {
    let mut sheet = Sheet { out, evaluation, limit: if all { usize::MAX } else { ROWS } };
    sheet.summary(plan, savings)?;
    sheet.groups(plan)?;
    sheet.replicas()?;
    sheet.launches(plan)?;
    sheet.removals(plan)?;
    sheet.gangs_and_buffers(plan)?;
    sheet.unplaced(plan)?;
    sheet.kept("Nodes that stay", &plan.kept)?;
    if let Some(Savings(settled)) = savings {
        sheet.kept("Nodes that would stay with consolidation", &settled.kept)?;
    }
    let by_the_month = |amount| monthly(Price::per_hour(amount).unwrap_or_default());
    let is_repacked = savings.is_some_and(|Savings(settled)| settled.cost_after >= plan.cost_after);
    let can_be_lowered = |cause: &Overspend| match cause {
        // These last for minutes, and not for the month.
        Overspend::Booting | Overspend::Unneeded => false,
        Overspend::Held { reason: KeepReason::Utilized { .. }, .. } => !is_repacked,
        _ => true,
    };
    costs::write(
        sheet.out,
        "Where a month of the present nodes goes",
        &evaluation.costs(plan),
        can_be_lowered,
        by_the_month,
    )?;
    sheet.warnings(plan)
}

/// In the order of their first members.
fn gathered<K: std::hash::Hash + Eq, T>(items: impl IntoIterator<Item = (K, T)>) -> IndexMap<K, Vec<T>> {
    let mut groups: IndexMap<K, Vec<T>> = IndexMap::new();
    items.into_iter().for_each(|(key, item)| groups.entry(key).or_default().push(item));
    groups
}

fn changes(plan: &Plan) -> String {
    match (plan.launches().count(), plan.removals().count()) {
        (0, 0) => "change no node".into(),
        (added, 0) => format!("add {}", counted(added, "node")),
        (0, removed) => format!("remove {}", counted(removed, "node")),
        (added, removed) => format!("add {} and remove {removed}", counted(added, "node")),
    }
}

fn costs(plan: &Plan) -> String {
    let (before, after) = (plan.cost_before, plan.cost_after);
    if before == after {
        return format!("{} an hour, {} a month", hourly(before), monthly(before));
    }
    let way = if after > before { "more" } else { "less" };
    format!("{} -> {} an hour, {} a month {way}", hourly(before), hourly(after), monthly(after - before))
}

/// Returns a line on the room of a gang or a buffer, and more if it gets none.
pub fn describe_room(name: impl std::fmt::Display, pods: u32, room: &Room, domain: Option<&Name>) -> Vec<String> {
    let (pods, place) = (counted(pods as usize, "pod"), domain.map(|own| format!(" in {own}")).unwrap_or_default());
    match room {
        Room::Ready => vec![format!("{name} has room for {pods} on ready nodes{place}")],
        Room::Coming => vec![format!("{name} gets room for {pods} with new nodes{place}")],
        Room::Missing(why) => vec![
            format!("{name} gets no room for its {pods} ({})", why.code()),
            format!("Why: {why}"),
            format!("To change that: {}", why.remedy()),
        ],
    }
}

impl Sheet<'_> {
    fn summary(&mut self, plan: &Plan, savings: Option<&Savings>) -> io::Result<()> {
        let (cluster, inventory) = (&self.evaluation.inputs.cluster, &self.evaluation.inventory);
        self.out.heading(format_args!("Plimsoll would {}: {}.", changes(plan), costs(plan)))?;
        let assigned = |why| plan.assignments().filter(|assignment| assignment.why == why).count();
        let moved = assigned(AssignReason::Moved);
        // A settled plan may evict a pod more than once.
        let evictions: usize = plan.removals().map(|removal| removal.evictions as usize).sum();
        let facts = [
            (assigned(AssignReason::Pending), "pending pod", "placed"),
            (assigned(AssignReason::Predicted), "predicted pod", "placed"),
            (moved, "pod", "moved"),
            (if evictions > moved { evictions } else { 0 }, "eviction", "in all"),
            (plan.unplaced.len(), "pod", "left pending"),
            (plan.kept.len(), "node", "kept"),
            (inventory.nodes.values().filter(|node| node.group.is_none()).count(), "node", "in no group"),
        ];
        let facts = facts.iter().filter(|(count, ..)| *count > 0);
        let facts: Vec<_> = facts.map(|(count, noun, fate)| format!("{} {fate}", counted(*count, noun))).collect();
        if !facts.is_empty() {
            writeln!(self.out, "{}.", facts.join(", "))?;
        }
        if self.evaluation.pause() != Pause::Running {
            self.out.heading(format_args!("At present {}.", self.evaluation.pause()))?;
        }
        for (group, nodes) in gathered(plan.removals().map(|removal| (&removal.group, ()))) {
            if let Some(window) = self.evaluation.shut_window(group) {
                let (nodes, group) = (counted(nodes.len(), "node"), Safe(group));
                writeln!(self.out, "Removing {nodes} of group {group} waits until {}.", Safe(window))?;
            }
        }
        if let Some(Savings(settled)) = savings {
            // Nodes for pending pods are bought either way, so the saving is against this plan.
            let saved = plan.cost_after - settled.cost_after;
            if saved > Price(0) {
                let share = 100.0 * saved.amount() / plan.cost_after.amount();
                let further = if plan.cost_after < plan.cost_before { "a further " } else { "" };
                let (saved, changes) = (monthly(saved), changes(settled));
                self.out.heading(format_args!("Consolidation would save {further}{saved} a month ({share:.0}%)."))?;
                writeln!(self.out, "In all it would {changes}; add --consolidation --settle to see how.")?;
            } else {
                writeln!(self.out, "Consolidation would save nothing more.")?;
            }
        }
        if self.evaluation.prices_are_estimates() {
            writeln!(self.out, "Prices marked ~ are estimates from the nodes' shapes.")?;
        }
        if inventory.groups.is_empty() {
            let hint = if can_infer_groups(cluster) {
                "add --infer-groups to take them from the nodes' labels"
            } else if self.evaluation.inputs.is_real {
                "check --cloud-provider and its discovery flags, or create a NodeGroup"
            } else {
                "add a file with a NodeGroup, such as examples/node-groups.yaml"
            };
            writeln!(self.out, "There is no node group: {hint}.")?;
        }
        Ok(())
    }

    fn groups(&mut self, plan: &Plan) -> io::Result<()> {
        let added = gathered(plan.launches().map(|launch| (&launch.group, ())));
        let removed = gathered(plan.removals().map(|removal| (&removal.group, ())));
        let count = |of: &IndexMap<&Name, Vec<()>>, group: &Name| of.get(group).map_or(0, Vec::len);
        let groups = self.evaluation.inventory.groups.values();
        let mut rows: Vec<_> =
            groups.map(|group| (group, count(&added, &group.name), count(&removed, &group.name))).collect();
        rows.sort_by_key(|(group, added, removed)| Reverse((added + removed, group.size)));
        let signed = |sign, count| if count == 0 { String::new() } else { format!("{sign}{count}") };
        let rows = rows.into_iter().map(|(group, added, removed)| {
            [
                group.name.to_string(),
                group.size.to_string(),
                signed('+', added),
                signed('-', removed),
                format!("{}-{}", group.min, group.max),
                format!(
                    "{}{}{}",
                    if group.is_open() { "from " } else { "" },
                    if group.price_is_estimate() { "~" } else { "" },
                    hourly(group.price())
                ),
            ]
        });
        self.table("Node groups", ["GROUP", "NODES", "ADD", "REMOVE", "BOUNDS", "NODE/HOUR"], rows)
    }

    fn replicas(&mut self) -> io::Result<()> {
        let mut verdicts: Vec<_> = self.evaluation.pods.verdicts.iter().collect();
        verdicts.sort_by_key(|own| Reverse(own.current.abs_diff(own.desired)));
        let rows = verdicts
            .into_iter()
            .map(|own| [own.target.to_string(), own.current.to_string(), own.desired.to_string(), own.cause.clone()]);
        self.table("Replicas", ["TARGET", "NOW", "DESIRED", "WHY"], rows)
    }

    fn launches(&mut self, plan: &Plan) -> io::Result<()> {
        let assignments =
            gathered(plan.in_scheduling_order().into_iter().map(|assignment| (&assignment.node, &assignment.pod)));
        let rows = plan.launches().map(|launch| {
            let pods = assignments.get(&launch.node).and_then(|pods| Some(and_more(pods.first()?, pods.len())));
            [
                launch.node.to_string(),
                match self.evaluation.chosen_offering(launch) {
                    Some(offering) => format!("{} ({offering}, {})", launch.group, hourly(launch.price)),
                    None => launch.group.to_string(),
                },
                launch.reason.to_string(),
                pods.unwrap_or_default(),
            ]
        });
        self.table("Add", ["NODE", "GROUP", "WHY", "PODS"], rows)
    }

    fn removals(&mut self, plan: &Plan) -> io::Result<()> {
        let rows = plan.removals().map(|old| {
            [old.node.to_string(), old.group.to_string(), old.evictions.to_string(), old.reason.to_string()]
        });
        self.table("Remove", ["NODE", "GROUP", "EVICTIONS", "WHY"], rows)
    }

    fn gangs_and_buffers(&mut self, plan: &Plan) -> io::Result<()> {
        let gangs = plan.gangs.iter().map(|own| describe_room(&own.id, own.pods, &own.room, own.domain.as_ref()));
        self.list("Gangs", gangs.collect())?;
        self.list(
            "CapacityBuffers",
            plan.buffers.iter().map(|own| describe_room(&own.key, own.pods, &own.room, None)).collect(),
        )
    }

    fn unplaced(&mut self, plan: &Plan) -> io::Result<()> {
        let mut alike = gathered(plan.unplaced.iter().map(|left| (left.reason.to_string(), left)));
        alike.sort_by_key(|_, pods| Reverse(pods.len()));
        let entries = alike.iter().filter_map(|(message, pods)| {
            let first = pods.first()?;
            let title = format!("{} ({})", and_more(&first.pod, pods.len()), first.reason.code());
            Some(vec![title, message.clone(), format!("To change that: {}", first.reason.remedy())])
        });
        self.list("Pods left pending", entries.collect())
    }

    /// By reason, the dearest first.
    fn kept(&mut self, title: &str, kept: &[Kept]) -> io::Result<()> {
        let price = |kept: &&Kept| self.evaluation.inventory.nodes.get(&kept.node).map(|status| status.price);
        let mut alike: Vec<(Price, _)> = gathered(kept.iter().map(|kept| (kept.reason.code(), kept)))
            .into_values()
            .map(|nodes| (nodes.iter().filter_map(price).sum(), nodes))
            .collect();
        alike.sort_by_key(|(cost, _)| Reverse(*cost));
        let examples = if self.limit == ROWS { 1 } else { self.limit };
        let entries = alike.iter().filter_map(|(cost, nodes)| {
            let first = &nodes.first()?.reason;
            let mut lines =
                vec![format!("{}: {}, {} a month", first.code(), counted(nodes.len(), "node"), monthly(*cost))];
            let lead = if nodes.len() > examples { "Such as " } else { "" };
            lines.extend(nodes.iter().take(examples).map(|kept| format!("{lead}{}: {}", kept.node, kept.reason)));
            lines.push(format!("To change that: {}", first.remedy()));
            Some(lines)
        });
        self.list(title, entries.collect())
    }

    fn warnings(&mut self, plan: &Plan) -> io::Result<()> {
        let warnings = self.evaluation.warnings(plan);
        let entries = warnings.iter().map(|warning| vec![format!("{}: {}", warning.object, warning.message)]);
        self.list("Warnings", entries.collect())
    }

    fn table<const N: usize>(
        &mut self,
        title: &str,
        header: [&str; N],
        rows: impl Iterator<Item = [String; N]>,
    ) -> io::Result<()> {
        let (limit, rows) = (self.limit, Vec::from_iter(rows));
        self.section(title, rows.len(), |out| out.table(header, rows.into_iter().take(limit)))
    }

    /// Each entry is a line, with more lines indented under it.
    fn list(&mut self, title: &str, entries: Vec<Vec<String>>) -> io::Result<()> {
        let mut lines = entries.iter().take(self.limit).flat_map(|entry| entry.iter().enumerate());
        self.section(title, entries.len(), |out| {
            lines.try_for_each(|(at, line)| writeln!(out, "{}{}", if at == 0 { "  " } else { "    " }, Safe(line)))
        })
    }

    fn section(&mut self, title: &str, rows: usize, body: impl FnOnce(&mut Out) -> io::Result<()>) -> io::Result<()> {
        if rows > 0 {
            writeln!(self.out)?;
            self.out.heading(title)?;
            body(self.out)?;
        }
        if rows > self.limit {
            writeln!(self.out, "  ... and {} more (--all shows them)", rows - self.limit)?;
        }
        Ok(())
    }
}
