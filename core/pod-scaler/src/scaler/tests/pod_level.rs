//! Pods with pod-level resources.

use super::*;
use crate::vertical::sizer::Targets;

fn cpu(amount: i64) -> Stated {
    Stated::from_iter((amount > 0).then(|| (keys::CPU.into(), amount)))
}

/// Each pair is a CPU request and a limit, and zero is left out. Containers are named by their position.
fn pod(level: (i64, i64), containers: &[(i64, i64)]) -> PodResources {
    let container = |(at, (request, limit)): (usize, &(i64, i64))| Container {
        name: at.to_string().into(),
        requests: cpu(*request),
        limits: cpu(*limit),
        ..Container::default()
    };
    let containers = containers.iter().enumerate().map(container).collect();
    PodResources { containers, pod_requests: cpu(level.0), pod_limits: cpu(level.1), ..PodResources::default() }
}

fn targets(sizes: &[i64], keeps_limits: bool, ranges: Vec<LimitRange>) -> Targets {
    let own = |(at, size): (usize, &i64)| {
        (Recommendation { container: at.to_string().into(), target: cpu(*size), ..Default::default() }, keeps_limits)
    };
    Targets { containers: sizes.iter().enumerate().map(own).collect(), keeps_pod_limits: keeps_limits, ranges }
}

#[test]
fn the_pods_request_is_the_sum_of_its_containers_sizes() {
    let bare = [(0, 0); 2];
    for (before, sizes, keeps_limits, after) in [
        (pod((1000, 2000), &bare), [200, 100], false, pod((300, 600), &bare)),
        (pod((1000, 2000), &bare), [200, 100], true, pod((300, 2000), &bare)),
        (pod((1000, 2000), &bare), [3000, 1000], true, pod((2000, 2000), &bare)),
        (pod((1000, 0), &[(500, 0), (0, 0)]), [200, 100], false, pod((300, 0), &[(200, 0), (0, 0)])),
        // The second container is not sized. Its own request is all that says what it needs.
        (pod((1000, 0), &[(0, 0), (50, 0)]), [200, 0], false, pod((250, 0), &[(0, 0), (50, 0)])),
        (pod((1000, 0), &bare), [200, 0], false, pod((1000, 0), &bare)),
        (pod((1000, 1000), &[(0, 0), (50, 800)]), [200, 0], false, pod((800, 800), &[(0, 0), (50, 800)])),
        (pod((1000, 1000), &[(100, 900), (0, 0)]), [200, 100], false, pod((300, 300), &[(200, 300), (0, 0)])),
    ] {
        assert_eq!(targets(&sizes, keeps_limits, Vec::new()).size(&before), after, "{before:?}");
    }
    let range = LimitRange { pod_max: cpu(3000), ..LimitRange::default() };
    assert_eq!(targets(&[4000, 2000], false, vec![range]).size(&pod((1000, 2000), &bare)), pod((1500, 3000), &bare));
}

#[test]
fn a_sized_pod_is_valid_and_keeps_its_qos_class() {
    for seed in 0..5000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut maybe = |most: i64| if random.bool() { random.i64(1..=most) } else { 0 };
        let containers = [(); 3].map(|()| maybe(500)).map(|own| (own, if own > 0 { own * maybe(3) } else { 0 }));
        let request = containers.iter().map(|own| own.0).sum::<i64>() + 1 + maybe(1000);
        let largest = containers.iter().map(|own| own.1).fold(request, i64::max);
        let (limit, sizes) = (largest * maybe(2), [(); 3].map(|()| maybe(2000)));
        let (mut before, keeps_limits) = (pod((request, limit), &containers), maybe(1) == 1);
        before.containers[0].kind = [ContainerKind::Init, ContainerKind::Sidecar][maybe(1) as usize];

        let after = targets(&sizes, keeps_limits, Vec::new()).size(&before);
        let of = |stated: &Stated| stated.values().next().copied();
        let (new_request, new_limit) = (of(&after.pod_requests), of(&after.pod_limits).or(Some(i64::MAX)));
        let is_within = |own: &Container| {
            of(&own.limits).is_none_or(|limit| of(&own.requests) <= Some(limit) && Some(limit) <= new_limit)
        };
        assert!(Some(after.container_requests().cpu) <= new_request && new_request <= new_limit, "seed {seed}");
        assert!(after.containers.iter().all(is_within), "seed {seed}: {after:?}");
        assert!(keeps_limits || request != limit || new_request == new_limit, "seed {seed}");
        assert!(!keeps_limits || after.pod_limits == before.pod_limits, "seed {seed}");
    }
}

fn with_pod_level(replicas: u32, requests: Stated) -> Fixture {
    let mut fixture = Fixture::new(0, Stated::new());
    let template = &mut fixture.workload().template;
    template.resources = PodResources { pod_requests: requests, ..(*template.resources).clone() }.into();
    fixture.set_count(replicas, None);
    fixture
}

#[test]
fn a_running_pod_is_resized_where_that_is_allowed_and_else_evicted_and_is_never_boosted() {
    for (resizes_work, method) in [(true, Method::Resize), (false, Method::Evict)] {
        let mut fixture = with_pod_level(2, amounts(2000, 4 * GI));
        let boost = Some(Boost { factor: 3, millicores: 0, duration: Duration::from_hours(1) });
        let spec = fixed(UpdateMode::InPlaceOrRecreate, amounts(500, GI)).map(|spec| Vertical { boost, ..spec });
        fixture.add(ScalingKind::PodScaler, WEB, None, spec);
        fixture.resizes_work = resizes_work;
        fixture.run(30);
        assert_eq!(fixture.updates, [method; 2]);
        for PodResources { pod_requests, containers, .. } in fixture.pods().iter().map(|pod| &*pod.resources) {
            assert_eq!((pod_requests, &containers[0].requests), (&amounts(500, GI), &Stated::new()));
        }
    }
}

#[test]
fn a_pod_level_request_is_sized_together_with_the_count() {
    let mut fixture = with_pod_level(4, amounts(2000, GI));
    let vertical = Vertical { mode: UpdateMode::InPlace, with_replicas: true, ..Vertical::default() };
    fixture.add(ScalingKind::PodScaler, WEB, Some(on_cpu(4, 20, 70)), Some(vertical));
    fixture.usage = Some((1000, GI / 2));
    fixture.run(2 * 24 * 60);
    let resources = &fixture.pods()[0].resources;
    assert!(resources.requests().cpu < 1200 && resources.containers[0].requests.is_empty(), "{resources:?}");
}
