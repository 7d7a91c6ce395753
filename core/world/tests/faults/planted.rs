//! The checker must catch an engine that misbehaves. Each test tampers with the engine's calls in one way.

use std::time::Duration;

use plimsoll_engine::{Call, Outcome};
use plimsoll_model::{CloudWrite, Marks, Name, Node, Pod, Stage, keys};
use plimsoll_world::{Injected, World};

use crate::checker::Rule;
use crate::play;

const SEEDS: u64 = 300;

pub type Tamper = fn(&mut World, &mut Call) -> Injected;

/// One of the seeds that are clean when left alone must break `rule` under `tamper`.
pub fn assert_caught_among(mut seeds: impl Iterator<Item = u64>, rule: Rule, tamper: Tamper) {
    let is_caught = |seed: u64| {
        let verdict = play(seed, |world| world.intercept(tamper));
        verdict.violations.iter().any(|violation| violation.rule == rule) && play(seed, |_| {}).violations.is_empty()
    };
    assert!(seeds.any(is_caught), "{rule:?} was never reported");
}

fn assert_caught(rule: Rule, tamper: Tamper) {
    assert_caught_among(0..SEEDS, rule, tamper);
}

fn terminate(world: &mut World, node: &Name) {
    let Some(Node { labels, instance: Some(instance), .. }) = world.node(node).cloned() else { return };
    let group = labels.get(keys::NODE_GROUP).unwrap().clone();
    world.perform(&Call::WriteCloud { group, write: CloudWrite::Delete(vec![instance]) });
}

fn evict(world: &mut World, node: &Name, wanted: fn(&Pod) -> bool) {
    let Outcome::Inspected(Ok(found)) = world.perform(&Call::Inspect { node: node.clone() }) else { return };
    for (pod, version) in found.pods.into_iter().filter(|(pod, _)| wanted(pod)) {
        world.perform(&Call::Evict { pod: pod.key, uid: pod.uid, version, grace: pod.policy.grace_period });
    }
}

fn nodes(world: &World) -> Vec<Node> {
    world.cluster().nodes.values().cloned().collect()
}

fn pretend(outcome: Outcome) -> Injected {
    Injected::Answer(Box::new(outcome))
}

#[test]
fn evicting_a_protected_pod() {
    assert_caught(Rule::Protection, |world, call| {
        if matches!(call, Call::Evict { .. }) {
            nodes(world).iter().for_each(|node| evict(world, &node.name, |pod| pod.policy.protection.is_some()));
        }
        Injected::Proceed
    });
}

#[test]
fn going_round_the_eviction_api() {
    assert_caught(Rule::PodBudget, |world, call| {
        if matches!(call, Call::Inspect { .. }) {
            nodes(world).iter().for_each(|node| terminate(world, &node.name));
        }
        Injected::Proceed
    });
}

#[test]
fn draining_a_whole_group_at_once() {
    assert_caught(Rule::NodeBudget, |world, call| {
        if let Call::Mark { marks: marks @ Marks { stage: Stage::Draining(_), .. }, .. } = call {
            for node in nodes(world) {
                world.perform(&Call::Mark { node: node.name.clone(), uid: node.uid, marks: *marks });
                evict(world, &node.name, |pod| pod.policy.protection.is_none());
            }
        }
        Injected::Proceed
    });
}

#[test]
fn halving_a_grace_period() {
    assert_caught(Rule::GracePeriod, |_, call| {
        if let Call::Evict { grace, .. } = call {
            *grace /= 2;
        }
        Injected::Proceed
    });
}

#[test]
fn terminating_while_evicted_pods_are_stopping() {
    assert_caught(Rule::GracePeriod, |world, call| {
        let Call::Evict { pod, .. } = call else { return Injected::Proceed };
        if let Some(node) = world.cluster().pods.get(pod).and_then(Pod::node).cloned() {
            world.after(Duration::from_secs(2), move |world| {
                if world.pods_on(&node).all(|pod| pod.deleting.is_some()) {
                    terminate(world, &node);
                }
            });
        }
        Injected::Proceed
    });
}

#[test]
fn terminating_an_empty_node_as_soon_as_it_is_idle() {
    assert_caught(Rule::Wait, |world, call| {
        if let Call::Mark { node, marks: Marks { stage: Stage::Unneeded(_), .. }, .. } = call
            && world.pods_on(node).all(Pod::is_node_local)
        {
            terminate(world, node);
        }
        Injected::Proceed
    });
}

#[test]
fn forgetting_the_load_balancers() {
    assert_caught(Rule::Wait, |world, call| {
        if let Call::WriteCloud { write: CloudWrite::Delete(_), .. } = call {
            for node in nodes(world) {
                let marks = Marks { lb_excluded: false, ..node.marks };
                world.perform(&Call::Mark { node: node.name, uid: node.uid, marks });
            }
        }
        Injected::Proceed
    });
}

#[test]
fn buying_one_too_many() {
    assert_caught(Rule::Bounds, |_, call| {
        if let Call::WriteCloud { write: CloudWrite::Grow { to, .. }, .. } = call {
            *to += 1;
        }
        Injected::Proceed
    });
}

#[test]
fn repeating_a_purchase_from_the_new_size() {
    assert_caught(Rule::BoughtTwice, |world, call| {
        if let Call::WriteCloud { group, write: CloudWrite::Grow { from, to } } = call.clone() {
            let repeat = Call::WriteCloud { group, write: CloudWrite::Grow { from: to, to: to + (to - from) } };
            world.after(Duration::from_secs(10), move |world| drop(world.perform(&repeat)));
        }
        Injected::Proceed
    });
}

#[test]
fn repeating_a_launch() {
    assert_caught(Rule::BoughtTwice, |world, call| {
        if let Call::WriteCloud { group, write: CloudWrite::Launch { spec, mut orders } } = call.clone() {
            orders.iter_mut().for_each(|order| order.token.0 ^= 1 << 52);
            let repeat = Call::WriteCloud { group, write: CloudWrite::Launch { spec, orders } };
            world.after(Duration::from_secs(10), move |world| drop(world.perform(&repeat)));
        }
        Injected::Proceed
    });
}

#[test]
fn never_cancelling_a_launch() {
    assert_caught(Rule::InstanceLeaked, |_, call| match call {
        Call::WriteCloud { write: CloudWrite::Cancel(_), .. } => pretend(Outcome::CloudWritten(Ok(()))),
        _ => Injected::Proceed,
    });
}

#[test]
fn never_lifting_a_cordon() {
    assert_caught(Rule::MarkLeft, |world, call| {
        if let Call::Mark { node, marks, .. } = call {
            marks.cordon |= world.node(node).is_some_and(|node| node.marks.cordon);
        }
        Injected::Proceed
    });
}

#[test]
fn never_deleting_an_instance_that_has_no_node() {
    assert_caught(Rule::InstanceLeaked, |world, call| match call {
        Call::WriteCloud { write: CloudWrite::Delete(instances), .. }
            if instances.iter().any(|instance| world.node(instance.short()).is_none()) =>
        {
            pretend(Outcome::CloudWritten(Ok(())))
        }
        _ => Injected::Proceed,
    });
}

#[test]
fn taking_a_group_to_be_smaller_than_it_is() {
    assert_caught(Rule::PodLeftPending, |world, call| {
        if !matches!(call, Call::ListCloud(_)) {
            return Injected::Proceed;
        }
        let mut listing = world.listing();
        listing.values_mut().flatten().for_each(|group| group.max_size = Some(2));
        pretend(Outcome::Listing(Ok(listing)))
    });
}

#[test]
fn buying_back_every_node_that_goes() {
    assert_caught(Rule::NeverRests, |world, call| {
        if let Call::WriteCloud { group, write: CloudWrite::Delete(_) } = call.clone() {
            let size = world.target(&group);
            world.after(Duration::from_mins(1), move |world| world.resize(&group, size));
        }
        Injected::Proceed
    });
}

#[test]
fn deleting_another_clusters_machine() {
    assert_caught(Rule::NotOurs, |world, call| {
        if let (Call::Evict { .. }, Some(Ok(group))) = (call, world.listing().remove(&"foreign".into())) {
            let instances = group.instances.into_iter().map(|instance| instance.id).collect();
            world.perform(&Call::WriteCloud { group: "foreign".into(), write: CloudWrite::Delete(instances) });
        }
        Injected::Proceed
    });
}

#[test]
fn evicting_whatever_is_on_a_draining_node() {
    for rule in [Rule::EvictedTwice, Rule::JobFailed] {
        assert_caught(rule, |world, call| {
            if matches!(call, Call::Inspect { .. }) {
                let is_odd =
                    |pod: &Pod| pod.key.name.starts_with("odd") && pod.owner.is_some() && pod.deleting.is_none();
                nodes(world).iter().for_each(|node| evict(world, &node.name, is_odd));
            }
            Injected::Proceed
        });
    }
}

#[test]
fn buying_on_for_a_pod_that_no_node_takes() {
    assert_caught(Rule::UselessPurchase, |world, call| {
        if matches!(call, Call::WriteCloud { write: CloudWrite::Delete(_), .. }) {
            let from = world.target("useless");
            world
                .perform(&Call::WriteCloud { group: "useless".into(), write: CloudWrite::Grow { from, to: from + 1 } });
        }
        Injected::Proceed
    });
}

#[test]
fn deleting_a_machine_whose_volumes_are_attached() {
    assert_caught(Rule::VolumeAttached, |world, call| {
        if let Call::Inspect { node } = call
            && world.pods_on(node).all(Pod::is_node_local)
        {
            terminate(world, node);
        }
        Injected::Proceed
    });
}
