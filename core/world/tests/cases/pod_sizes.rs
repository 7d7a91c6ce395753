//! Pod sizes under load: the kubelet's resizes and OOM kills, the webhook, and what the engine does with them.

use plimsoll_engine::{ApiErrorKind, Call, Notice, Outcome, PodCall, PodNotice};
use plimsoll_model::autoscaling::{UpdateMode, VpaMode};
use plimsoll_model::{ResizeState, Share, keys};
use plimsoll_world::{App, Fact, Group, Load, LoadKind, Scaler, ScalingFact, World};

use crate::support::*;

fn sized_cluster(nodes: u32) -> Run {
    cluster_with(|flags| flags.pods.vpa = VpaMode::Apply, [Group::new("a").nodes(nodes)])
}

fn with_memory_limit(app: App, mebibytes: i64) -> App {
    app.memory(mebibytes).container(|own| own.limits.extend([(keys::MEMORY.into(), mebibytes << 20)]))
}

fn all_have_cpu(world: &World, count: usize, least: i64) -> bool {
    let has_it = |pod: &&plimsoll_model::Pod| pod.ready && pod.incidents.is_none() && pod.spec.requests.cpu >= least;
    world.pods_of("web").into_iter().filter(has_it).count() == count
}

fn kills(world: &World) -> Vec<u64> {
    let kills = world.journal().iter().filter(|own| matches!(own.fact, Fact::Scaling(ScalingFact::OomKilled { .. })));
    kills.map(|entry| entry.at.as_secs()).collect()
}

/// Asks for the app's first pod to be given this much CPU, as its request and its limit.
fn resize(world: &mut World, cpu: i64) -> Outcome {
    let read = PodCall::ReadPod(world.pods_of("web")[0].key.clone());
    let Outcome::Pod(Ok(live)) = world.perform(&Call::Pods(read)) else { panic!("the pod cannot be read") };
    let mut resources = (*live.pod.resources).clone();
    resources.containers[0].requests.insert(keys::CPU.into(), cpu);
    resources.containers[0].limits.insert(keys::CPU.into(), cpu);
    let (pod, uid, version) = (live.pod.key, live.pod.uid, live.version);
    world.perform(&Call::Pods(PodCall::Resize { pod, uid, version, resources }))
}

#[test]
fn the_kubelet_defers_a_resize_that_lacks_room_and_refuses_one_that_no_room_would_fit() {
    let mut world = sized_cluster(1);
    world.add_app(App::new("web").cpu(1000).on(["a-1"]));
    world.add_app(App::new("other").cpu(2000).on(["a-1"]));
    world.set_load("web", Load::cpu(1.0));
    // These are the resize's state, what the scheduler charges, and the cores that the pod has.
    let state = |world: &mut Run| {
        world.run(seconds(30));
        let pod = world.pods_of("web")[0];
        let resize = pod.incidents.as_ref().and_then(|incidents| incidents.resize).map(|(state, _)| state);
        (resize, pod.spec.requests.cpu, world.load_and_capacity("web", &LoadKind::Cpu).1.unwrap())
    };
    for (cpu, expected) in [
        (2000, (None, 2000, 2.0)),
        (5000, (Some(ResizeState::Infeasible), 2000, 2.0)),
        (3000, (Some(ResizeState::Deferred), 3000, 2.0)),
    ] {
        assert_eq!(resize(&mut world, cpu), Outcome::Written(Ok(())));
        assert_eq!(state(&mut world), expected);
    }
    world.scale("other", 0);
    assert_eq!(state(&mut world), (None, 3000, 3.0));
}

#[test]
fn a_resize_may_not_change_the_qos_class() {
    let mut world = sized_cluster(1);
    world.add_app(with_memory_limit(App::new("web"), 256).on(["a-1"]));
    assert!(matches!(resize(&mut world, 200), Outcome::Written(Err(error)) if error.kind == ApiErrorKind::Invalid));
}

#[test]
fn a_pod_over_its_memory_limit_is_killed_ever_more_rarely_until_a_vpa_raises_the_limit() {
    let mut world = sized_cluster(1);
    world.add_app(with_memory_limit(App::new("web"), 512).on(["a-1", "a-1"]));
    world.set_load("web", Load::memory(1200.0));
    world.run(minutes(3));
    assert_eq!(kills(&world), [10, 10, 30, 30, 60, 60, 110, 110]);
    world.apply_autoscaler(Scaler::vpa("web", UpdateMode::InPlaceOrRecreate));
    world.run(minutes(30));
    world.throughout(minutes(30), |world| world.ready("web") == 2);
    assert!(world.pods_of("web").iter().all(|pod| pod.spec.requests.memory > 600 << 20));
}

#[test]
fn a_vpa_grows_pods_in_place_or_through_the_webhook() {
    for (mode, evictions) in [(UpdateMode::InPlaceOrRecreate, 0), (UpdateMode::Recreate, 2)] {
        let mut world = sized_cluster(1);
        world.add_app(App::new("web").cpu(200).memory(250).on(["a-1", "a-1"]));
        world.set_load("web", Load::cpu(1.0).per_pod());
        world.apply_autoscaler(Scaler::vpa("web", mode));
        world.within(minutes(30), |world| all_have_cpu(world, 2, 1150));
        assert_eq!((world.totals().evictions, world.launched("a")), (evictions, 0), "{mode:?}");
    }
}

#[test]
fn a_pod_that_outgrows_its_node_is_evicted_only_once_another_is_ready() {
    let mut world = sized_cluster(1);
    world.add_app(App::new("web").cpu(1500).memory(250).on(["a-1", "a-1"]));
    world.set_load("web", Load::cpu(2.5).per_pod());
    world.apply_autoscaler(Scaler::vpa("web", UpdateMode::Recreate));
    world.within(hours(1), |world| all_have_cpu(world, 2, 2875));
    assert!(world.launched("a") >= 1 && world.totals().longest_wait < seconds(5));
}

#[test]
fn an_eviction_after_an_infeasible_resize_reports_the_new_size() {
    let groups = [Group::new("a").nodes(1), Group::new("b").cpu(8000)];
    let mut world = cluster_with(|flags| flags.pods.vpa = VpaMode::Apply, groups);
    world.add_app(App::new("web").cpu(1500).memory(250).on(["a-1", "a-1"]));
    world.set_load("web", Load::cpu(4.0).per_pod());
    world.apply_autoscaler(Scaler::vpa("web", UpdateMode::InPlaceOrRecreate));
    world.within(hours(2), |world| all_have_cpu(world, 2, 4600));
    let reported = world.notices().filter_map(|(_, notice)| match notice {
        Notice::Pods(PodNotice::Updated { requests, .. }) => Some(requests.cpu),
        _ => None,
    });
    assert!(world.totals().evictions > 0 && reported.min() > Some(4000));
}

#[test]
fn no_node_is_bought_for_a_resize_that_a_budget_forbids() {
    let mut world = sized_cluster(1);
    world.add_app(App::new("web").cpu(1500).memory(250).on(["a-1", "a-1"]).min_available(Share::Count(2)));
    world.set_load("web", Load::cpu(2.5).per_pod());
    world.apply_autoscaler(Scaler::vpa("web", UpdateMode::Recreate));
    world.run(hours(3));
    assert_eq!((world.launched("a"), world.totals().evictions), (0, 0));
}

#[test]
fn no_pod_is_evicted_while_the_webhook_cannot_be_reached() {
    let mut world = sized_cluster(1);
    world.add_app(App::new("web").cpu(200).memory(250).on(["a-1", "a-1"]));
    world.set_load("web", Load::cpu(1.0).per_pod());
    world.webhook_outage(hours(1));
    world.apply_autoscaler(Scaler::vpa("web", UpdateMode::Recreate));
    world.throughout(hours(1), |world| world.totals().evictions == 0);
    world.within(minutes(10), |world| all_have_cpu(world, 2, 1150));
}
