//! The checker must catch pod scaling that misbehaves. Each test tampers with the engine's calls in one way.

use std::time::Duration;

use plimsoll_engine::{Call, Outcome, PodCall};
use plimsoll_model::autoscaling::Target;
use plimsoll_model::{Kind, Pod, Workload, keys};
use plimsoll_world::{Injected, World};

use crate::checker::Rule;
use crate::planted::{Tamper, assert_caught_among};
use crate::scenario::scaling::Script;

const SEEDS: usize = 40;

fn assert_caught(rule: Rule, tamper: Tamper) {
    assert_caught_among((0..).filter(|seed| Script::of(*seed).is_some()).take(SEEDS), rule, tamper);
}

/// Whether the call begins a sync in the first half minute of every five, while faults are being injected.
fn is_now_and_then(world: &World, call: &Call) -> bool {
    let is_due = world.elapsed().as_secs() % 300 < 30 && world.elapsed() < Duration::from_hours(2);
    is_due && matches!(call, Call::Pods(PodCall::ReadMetrics(_)))
}

/// Gives each Deployment whose name begins with `prefix` the count that `new_count` returns, if it returns one.
fn scale(world: &mut World, prefix: &str, new_count: fn(&Workload) -> Option<u32>) {
    let deployments = world.cluster().workloads_of(Kind::Deployment).filter(|own| own.key.name.starts_with(prefix));
    let call = |own: &Workload| {
        let target = Target { group: "apps".into(), kind: "Deployment".into(), key: own.key.clone() };
        Some(Call::Pods(PodCall::Scale { target, from: own.replicas, to: new_count(own)? }))
    };
    for call in deployments.filter_map(call).collect::<Vec<_>>() {
        world.perform(&call);
    }
}

/// Makes the call for each Ready pod whose name begins with `prefix`, given the pod and its version.
fn for_pods(world: &mut World, prefix: &str, call: fn(Pod, String) -> Call) {
    let pods = world.cluster().pods.values().filter(|pod| pod.ready && pod.key.name.starts_with(prefix));
    for key in pods.map(|pod| pod.key.clone()).collect::<Vec<_>>() {
        if let Outcome::Pod(Ok(live)) = world.perform(&Call::Pods(PodCall::ReadPod(key))) {
            world.perform(&call(live.pod, live.version));
        }
    }
}

#[test]
fn scaling_a_workload_that_has_no_autoscaler() {
    assert_caught(Rule::ScaledWhatIsNotOurs, |world, call| {
        if matches!(call, Call::Pods(PodCall::Scale { .. })) {
            scale(world, "app", |own| own.replicas.checked_sub(1));
        }
        Injected::Proceed
    });
}

#[test]
fn resizing_whatever_has_the_targets_labels() {
    assert_caught(Rule::ScaledWhatIsNotOurs, |world, call| {
        if matches!(call, Call::Pods(PodCall::Resize { .. })) {
            for_pods(world, "like-", |pod, version| {
                let mut resources = (*pod.resources).clone();
                resources.containers[0].requests.insert(keys::CPU.into(), 200);
                Call::Pods(PodCall::Resize { pod: pod.key, uid: pod.uid, version, resources })
            });
        }
        Injected::Proceed
    });
}

#[test]
fn adding_replicas_past_the_maximum() {
    assert_caught(Rule::ScaledOutOfBounds, |_, call| {
        if let Call::Pods(PodCall::Scale { from, to, .. }) = call
            && to > from
        {
            *to += 1;
        }
        Injected::Proceed
    });
}

#[test]
fn sizing_below_the_policy() {
    assert_caught(Rule::ScaledOutOfBounds, |world, call| {
        if let Call::Pods(PodCall::Resize { resources, .. }) = call
            && world.elapsed() < Duration::from_hours(1)
        {
            resources.containers[0].requests.insert(keys::CPU.into(), 50);
        }
        Injected::Proceed
    });
}

#[test]
fn lowering_counts_whatever_the_pause_switch_and_the_metrics_say() {
    for rule in [Rule::ScaledWhilePaused, Rule::ShrankWithoutMetrics] {
        assert_caught(rule, |world, call| {
            if is_now_and_then(world, call) {
                scale(world, "scaled", |own| (own.replicas > 1).then(|| own.replicas - 1));
            }
            Injected::Proceed
        });
    }
}

#[test]
fn waking_every_zero() {
    assert_caught(Rule::WokeAZeroSetByHand, |world, call| {
        if is_now_and_then(world, call) {
            scale(world, "scaled", |own| (own.replicas == 0).then_some(1));
        }
        Injected::Proceed
    });
}

#[test]
fn evicting_for_a_resize_without_a_look_at_the_budget() {
    assert_caught(Rule::BudgetOverdrawn, |world, call| {
        if is_now_and_then(world, call) {
            for_pods(world, "scaled", |pod, version| Call::Evict {
                pod: pod.key,
                uid: pod.uid,
                version,
                grace: pod.policy.grace_period,
            });
        }
        Injected::Proceed
    });
}

#[test]
fn taking_a_surge_replica_away() {
    assert_caught(Rule::SurgeReplicaRemoved, |world, call| {
        if matches!(call, Call::Pods(PodCall::ReadMetrics(_))) {
            scale(world, "scaled", |own| own.surged_from.filter(|_| own.is_surged()));
        }
        Injected::Proceed
    });
}

#[test]
fn moving_a_count_under_steady_load() {
    assert_caught(Rule::NeverRests, |world, call| {
        if matches!(call, Call::Pods(PodCall::ReadMetrics(_))) && world.elapsed().as_secs() % 1200 < 15 {
            scale(world, "scaled", |own| Some(1 + own.replicas % 2));
        }
        Injected::Proceed
    });
}

#[test]
fn never_writing_a_count() {
    assert_caught(Rule::LoadNotFollowed, |_, call| match call {
        Call::Pods(PodCall::Scale { .. }) => Injected::Answer(Box::new(Outcome::Written(Ok(())))),
        _ => Injected::Proceed,
    });
}
