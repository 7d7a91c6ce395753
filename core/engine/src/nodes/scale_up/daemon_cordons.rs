//! Cordons a booting node until its DaemonSets' pods are on it.
//!
//! Such a pod is made only once the node's start-up taints have gone. By then the scheduler is giving the first ready
//! node all the pending pods that fit, and no room is left. DaemonSets' pods alone tolerate a cordon.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_inventory::NodeStatus;
use plimsoll_model::clock::Moment;
use plimsoll_model::{Name, Node, NodeState, Pause, Pod, Shared};
use plimsoll_planner::{NewNode, daemon_pods};
use plimsoll_simulator::NodeSpec;

use crate::nodes::StepContext;
use crate::outbox::Outbox;

/// How long the pods get to appear once no taint bars them.
const PATIENCE: Duration = Duration::from_secs(15);
/// A node's start may itself depend on a pod that the cordon keeps off.
pub const LONGEST_CORDON: Duration = Duration::from_mins(3);

#[derive(Default)]
pub struct DaemonCordons {
    /// One that has ended is `None` while its node boots, and so is not set again.
    cordons: BTreeMap<Name, Option<Cordon>>,
}

struct Cordon {
    /// It ends then at the latest.
    end: Moment,
    /// The DaemonSets' pods as they were when it began. Just as a DaemonSet makes its first pod, its status reads like
    /// that of one whose pods are refused, and that must not end every cordon.
    pods: Arc<[Pod]>,
}

/// The steps of a start, in their order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Daemons {
    Barred,
    Due,
    Placed,
}

impl DaemonCordons {
    pub fn follow(&mut self, context: StepContext, out: &mut Outbox) {
        let (now, mut before) = (context.now.at, std::mem::take(&mut self.cordons));
        if !context.settings.scale_up.cordon_new_nodes || context.inventory.pause == Pause::All {
            return;
        }
        let pods = LazyCell::new(|| Arc::<[Pod]>::from(daemon_pods(context.cluster)));
        for (name, status) in &context.inventory.nodes {
            let (is_booting, known) = (status.state == NodeState::Booting, before.remove(name));
            let Some(node) = (is_booting || known.is_some()).then(|| context.cluster.nodes.get(name)).flatten() else {
                continue;
            };
            let judge = |pods: &[Pod]| daemons_of(node, status, pods, context);
            let cordon = match known {
                None if judge(&pods) == Daemons::Barred => {
                    Some(Cordon { end: now + LONGEST_CORDON, pods: Arc::clone(&pods) })
                }
                None => continue,
                Some(cordon) => cordon.and_then(|cordon| match judge(&cordon.pods).min(judge(&pods)) {
                    Daemons::Barred => Some(cordon),
                    Daemons::Due => Some(Cordon { end: cordon.end.min(now + PATIENCE), ..cordon }),
                    Daemons::Placed => None,
                }),
            };
            let cordon = cordon.filter(|cordon| !out.has_come_or_plan(cordon.end, now));
            if cordon.is_some() || is_booting {
                self.cordons.insert(name.clone(), cordon);
            }
        }
    }

    pub fn holds(&self, node: &Name) -> bool {
        self.cordons.get(node).is_some_and(Option::is_some)
    }
}

/// Judges by the labels that the node has, since a pod that waits for a late label must not hold the others up.
fn daemons_of(node: &Node, status: &NodeStatus, pods: &[Pod], context: StepContext) -> Daemons {
    let offering = context.inventory.group_of(&node.name).and_then(|group| group.offering(status.offering.as_ref()?));
    let Some((offering, template)) = offering.and_then(|own| Some((own, own.template.as_ref()?))) else {
        return Daemons::Placed;
    };
    let present = NodeSpec::of_node(context.cluster, node);
    let started = NodeSpec { taints: Shared::new(template.taints.clone()), ..present.clone() };
    let is_placed = |daemon: &Pod| {
        let mut on_node = context.cluster.pods.on_node(&node.name);
        on_node.any(|pod| pod.owner == daemon.owner && pod.key.namespace == daemon.key.namespace)
    };
    let expected = NewNode::new(&started, &offering.extra_load, pods).daemons.into_iter().map(|at| &pods[at]);
    let missing: Vec<_> = expected.filter(|daemon| !daemon.spec.requests.is_empty() && !is_placed(daemon)).collect();
    match missing.iter().all(|daemon| present.runs_daemon(daemon)) {
        _ if missing.is_empty() => Daemons::Placed,
        true => Daemons::Due,
        false => Daemons::Barred,
    }
}
