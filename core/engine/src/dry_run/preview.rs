//! What Plimsoll would do next, and what it would have bought in the live autoscaler's place.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use plimsoll_inventory::Inventory;
use plimsoll_model::{
    Cluster, KeepReason, Listing, Name, Node, Pause, Placement, Pod, Price, Settings, Stage, Time, Warning,
};
use plimsoll_planner::{AssignReason, Plan, PlanInput, Removal, plan};

use crate::shut_window;

#[derive(Default)]
pub struct Preview {
    pub add: NodesByGroup,
    pub remove: NodesByGroup,
    pub cost: Price,
    pub pause: Pause,
    pub kept: BTreeMap<Name, KeepReason>,
    /// Whether the live autoscaler is draining each node.
    pub draining: BTreeMap<Name, bool>,
    pub warnings: BTreeSet<Warning>,
    pub purchase: Option<Purchase>,
}

/// The growth between two listings.
#[derive(Debug, PartialEq, Eq)]
pub struct Purchase {
    pub bought: NodesByGroup,
    /// The price of the new nodes that pods are on, or wait for.
    pub used: Price,
    /// Plimsoll's choice if they had not been bought.
    pub wanted: NodesByGroup,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodesByGroup {
    counts: BTreeMap<Name, u32>,
    pub price: Price,
}

impl NodesByGroup {
    fn new(counts: impl IntoIterator<Item = (Name, u32, Price)>) -> Self {
        let mut nodes = Self::default();
        for (group, count, price) in counts.into_iter().filter(|(_, count, _)| *count > 0) {
            nodes.price = nodes.price + price * count;
            *nodes.counts.entry(group).or_default() += count;
        }
        nodes
    }

    pub fn nodes(&self) -> u32 {
        self.counts.values().sum()
    }
}

impl fmt::Display for NodesByGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.counts.is_empty() {
            return f.write_str("nothing");
        }
        let groups: Vec<_> = self.counts.iter().map(|(group, count)| format!("{count} of {group}")).collect();
        write!(f, "{} ({} an hour)", groups.join(", "), self.price)
    }
}

impl Preview {
    /// `listings` are the last one and a new one, if there is a new one.
    pub fn new(
        cluster: &Cluster,
        inventory: &Inventory,
        settings: &Settings,
        predicted: &[Pod],
        listings: Option<(&Listing, &Listing)>,
        now: Time,
    ) -> Self {
        let input = PlanInput { predicted, ..PlanInput::one_off(cluster, inventory, settings, now) };
        let plan = plan(&input);

        let due = || plan.moves.iter().filter(|own| own.remove.iter().all(|removal| is_own_step(removal, &input)));
        let add = due().flat_map(|own| &own.launch).map(|it| (it.group.clone(), 1, it.price));
        let remove = due().flat_map(|own| &own.remove).map(|it| (it.group.clone(), 1, it.price));

        let is_draining = |node: &Node| matches!(node.marks.stage, Stage::Abandoned | Stage::Draining(_));
        Preview {
            add: NodesByGroup::new(add),
            remove: NodesByGroup::new(remove),
            cost: plan.cost_before,
            pause: inventory.pause,
            kept: plan.kept.iter().map(|kept| (kept.node.clone(), kept.reason.clone())).collect(),
            draining: cluster.nodes.values().map(|node| (node.name.clone(), is_draining(node))).collect(),
            warnings: plan.warnings.iter().chain(&inventory.warnings).cloned().collect(),
            purchase: listings.and_then(|(before, after)| Purchase::between(before, after, &input, &plan)),
        }
    }
}

/// A removal is not Plimsoll's own if the live autoscaler has marked the node too, or if it could not have begun yet.
fn is_own_step(removal: &Removal, input: &PlanInput) -> bool {
    let node = input.cluster.nodes.get(&removal.node);
    node.zip(input.inventory.groups.get(&removal.group)).is_some_and(|(node, group)| {
        let is_young = node.created.is_some_and(|born| input.now.since(born) < group.settings.unneeded_time);
        let is_marked = node.marks.stage != Stage::InUse || node.marks.soft_taint;
        !is_young && !is_marked && shut_window(group, input.now).is_none()
    })
}

impl Purchase {
    /// Takes the new nodes away and plans again, so it does not matter how soon the live autoscaler acted.
    fn between(before: &Listing, after: &Listing, input: &PlanInput, next: &Plan) -> Option<Self> {
        let target = |listing: &Listing, name: &Name| Some(listing.get(name)?.as_ref().ok()?.target);
        let growth = |name: &Name| {
            let count = target(after, name)?.saturating_sub(target(before, name)?);
            Some((name.clone(), count, input.inventory.groups.get(name)?.price()))
        };
        let bought = Some(NodesByGroup::new(after.keys().filter_map(growth))).filter(|it| it.nodes() > 0)?;

        let (mut cluster, mut inventory) = (input.cluster.clone(), input.inventory.clone());
        let assignments = || next.assignments().filter(|assignment| assignment.why != AssignReason::Moved);
        let hosts = input.cluster.pods.values().filter(|pod| !pod.is_node_local()).filter_map(Pod::node);
        let busy: BTreeSet<_> = hosts.chain(assignments().map(|assignment| &assignment.node)).collect();
        let is_upcoming =
            |node: &&Name| !input.cluster.nodes.contains_key(*node) && next.launches().all(|it| it.node != **node);
        let mut used = Price::default();
        for (name, count) in &bought.counts {
            let group = inventory.groups.get_mut(name)?;
            let (unregistered, price) = (group.cancel_upcoming(*count), group.price());
            let awaited = assignments()
                .filter(|assignment| assignment.launching.as_ref() == Some(name))
                .map(|assignment| &assignment.node);
            let awaited = awaited.filter(is_upcoming).collect::<BTreeSet<_>>().len() as u32;
            used = used + price * awaited.saturating_sub(group.upcoming().count() as u32).min(unregistered);
            for node in newest_first(name, input).into_iter().take((count - unregistered) as usize) {
                used = used + price * u32::from(busy.contains(node));
                cluster.nodes.remove(node);
                inventory.remove_node(node);
            }
        }
        let Cluster { nodes, pods, .. } = &mut cluster;
        pods.retain(|pod| {
            let has_lost_its_node =
                pod.node().is_some_and(|node| !nodes.contains_key(node) && input.cluster.nodes.contains_key(node));
            if has_lost_its_node {
                pod.placement = Placement::Unschedulable;
            }
            !(has_lost_its_node && pod.is_node_local())
        });

        // The pods that still need a node are a later purchase's.
        let unbought: BTreeSet<_> = next.launches().map(|addition| &addition.node).collect();
        let unserved: BTreeSet<_> = assignments()
            .filter(|assignment| unbought.contains(&assignment.node))
            .map(|assignment| &assignment.pod)
            .collect();
        unserved.iter().for_each(|key| _ = pods.remove(key));
        let predicted: Vec<_> = input.predicted.iter().filter(|pod| !unserved.contains(&pod.key)).cloned().collect();
        let instead = plan(&PlanInput { cluster: &cluster, inventory: &inventory, predicted: &predicted, ..*input });
        let wanted = instead.scale_up().flat_map(|own| &own.launch).map(|it| (it.group.clone(), 1, it.price));
        Some(Self { wanted: NodesByGroup::new(wanted), bought, used })
    }

    /// A saving counts only against nodes that pods need. The others may be for reasons that a dry run cannot see,
    /// and show as removals if they stay idle.
    pub fn difference(&self) -> Price {
        self.wanted.price - self.wanted.price.max(self.used).min(self.bought.price)
    }
}

fn newest_first<'a>(group: &Name, input: &PlanInput<'a>) -> Vec<&'a Name> {
    let is_member =
        |node: &&Node| input.inventory.nodes.get(&node.name).is_some_and(|it| it.group.as_ref() == Some(group));
    let mut nodes: Vec<_> = input.cluster.nodes.values().filter(is_member).collect();
    nodes.sort_by_key(|node| std::cmp::Reverse(node.created));
    nodes.into_iter().map(|node| &node.name).collect()
}

#[cfg(test)]
mod tests {
    use plimsoll_model::clock::Moment;
    use plimsoll_model::{Change, CloudGroup, Instance, InstanceId, InstanceState, Kind};
    use plimsoll_objects::translate;
    use serde_json::{Value, json};

    use super::*;
    use crate::StoredGroups;
    use crate::groups::GroupReader;

    const NOW: &str = "2026-01-01T00:00:00Z";

    fn put(cluster: &mut Cluster, kind: Kind, object: Value) {
        cluster.apply(Change::Put(translate(kind, &object.to_string()).object));
    }

    /// Two groups of 4 CPUs. With `node`, that group has just gained a Node with this much of them allocatable.
    fn cluster(node: Option<(&str, &str)>) -> Cluster {
        let mut cluster = Cluster::default();
        for (name, price) in [("cheap", "0.1"), ("dear", "0.3")] {
            let metadata = json!({"name": name, "annotations": {"plimsoll.dev/price": price}});
            let template = json!({"allocatable": {"cpu": "4", "memory": "8Gi"}});
            put(&mut cluster, Kind::NodeGroup, json!({"metadata": metadata, "spec": {"template": template}}));
        }
        if let Some((group, cpu)) = node {
            let status = json!({"allocatable": {"cpu": cpu, "memory": "8Gi", "pods": "110"}});
            let (metadata, spec) = (
                json!({"name": "node", "creationTimestamp": NOW}),
                json!({"providerID": format!("fake://{group}/node")}),
            );
            put(&mut cluster, Kind::Node, json!({"metadata": metadata, "spec": spec, "status": status}));
        }
        cluster
    }

    fn with_pod(mut cluster: Cluster, node: Option<&str>) -> Cluster {
        let containers = json!([{"name": "app", "resources": {"requests": {"cpu": "3"}}}]);
        let spec = json!({"nodeName": node, "containers": containers});
        put(&mut cluster, Kind::Pod, json!({"metadata": {"namespace": "default", "name": "web"}, "spec": spec}));
        cluster
    }

    fn look(groups: &mut GroupReader, cluster: &Cluster, grown: &str) -> Preview {
        let group = |name: &str| {
            let id = InstanceId::new(&format!("fake://{name}/node"));
            let instances = Vec::from_iter((name == grown).then_some(Instance {
                id,
                state: InstanceState::Running,
                created: None,
            }));
            (name.into(), Ok(CloudGroup { target: instances.len() as u32, instances, ..CloudGroup::default() }))
        };
        let (listing, settings, now): (Listing, _, _) =
            (["cheap", "dear"].map(group).into(), Settings::default(), NOW.parse().unwrap());
        let before = groups.listing().map(|(before, _)| before.clone());
        groups.on_read(Ok(StoredGroups { listing: listing.clone(), memory: None }), Moment::default());
        let inventory = groups.inventory(cluster, &settings, now).unwrap();
        Preview::new(cluster, &inventory, &settings, &[], before.as_ref().map(|before| (before, &listing)), now)
    }

    #[test]
    fn a_purchase_is_judged_alike_however_far_it_had_got_when_it_was_first_seen() {
        for (group, expected) in [("cheap", "0"), ("dear", "-0.2")] {
            let arrived = || cluster(Some((group, "4")));
            for after in [with_pod(cluster(None), None), with_pod(arrived(), None), with_pod(arrived(), Some("node"))] {
                let mut groups = GroupReader::default();
                look(&mut groups, &cluster(None), "");
                let preview = look(&mut groups, &after, group);
                let purchase = preview.purchase.unwrap();
                assert_eq!(purchase.wanted.to_string(), "1 of cheap (0.1 an hour)");
                assert_eq!(purchase.difference().to_string(), expected, "{purchase:?}");
                assert_eq!((preview.add.nodes(), preview.remove.nodes()), (0, 0));
            }
        }
    }

    #[test]
    fn no_saving_is_claimed_on_a_new_node_that_is_still_empty() {
        let mut groups = GroupReader::default();
        look(&mut groups, &cluster(None), "");
        let preview = look(&mut groups, &cluster(Some(("dear", "4"))), "dear");
        assert_eq!((preview.purchase.unwrap().difference(), preview.remove.nodes()), (Price(0), 0));
    }

    #[test]
    fn what_a_node_showed_of_its_group_outlasts_the_node() {
        let mut groups = GroupReader::default();
        look(&mut groups, &cluster(Some(("cheap", "2"))), "cheap");
        let preview = look(&mut groups, &with_pod(cluster(None), None), "");
        assert_eq!(preview.add.to_string(), "1 of dear (0.3 an hour)");
    }
}
