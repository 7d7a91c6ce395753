use super::*;

fn memories(fixture: &Fixture) -> Vec<i64> {
    fixture.pods().iter().map(|pod| pod.spec.requests.memory).collect()
}

#[test]
fn an_hpa_and_a_vpa_on_one_target_settle() {
    let mut fixture = Fixture::new(4, amounts(1000, 4 * GI));
    fixture.scaler.settings.sync_period = Duration::from_mins(1);
    fixture.add(ScalingKind::Hpa, "count", Some(on_cpu(2, 40, 50)), None);
    fixture.add(ScalingKind::Vpa, "size", None, Some(Vertical::default()));
    fixture.usage = Some((2000, GI));
    for _ in 0..6 * 24 * 60 {
        fixture.sync();
        assert!((3..=5).contains(&fixture.pods().len()));
    }
    let before = (fixture.cluster.clone(), fixture.updates.len());
    fixture.run(24 * 60);
    assert_eq!((fixture.cluster.clone(), fixture.updates.len()), before);
    assert!(fixture.pods().iter().all(|pod| pod.spec.requests.cpu == 1000 && pod.spec.requests.memory < 2 * GI));
    assert_eq!(fixture.reason("size", LEFT_TO_HORIZONTAL, true), Some("SameResource"));
}

#[test]
fn a_pod_never_outgrows_every_node_and_is_evicted_only_to_a_ready_one() {
    let mut fixture = Fixture::new(2, amounts(100, 4 * GI));
    fixture.nodes = Nodes { rooms: vec![Resources::new(4000, 13 * GI / 2)], free_memory: 13 * GI / 2 };
    fixture.add(ScalingKind::Vpa, WEB, None, fixed(UpdateMode::Recreate, amounts(100, 9 * GI)));
    fixture.run(10);
    assert_eq!(memories(&fixture), [13 * GI / 2; 2]);
    assert_eq!(fixture.reason(WEB, CAPPED_BY_NODES, true), Some("NoNodeLargeEnough"));

    fixture.nodes.rooms.push(Resources::new(4000, 31 * GI / 2));
    fixture.run(30);
    assert_eq!((fixture.evictions(), fixture.reason(WEB, UPDATE_BLOCKED, true)), (2, Some("WaitingForNode")));
    assert_eq!(Vec::from_iter(fixture.last.predicted.iter().map(|pod| pod.spec.requests.memory)), [9 * GI]);
    fixture.nodes.free_memory = 31 * GI / 2;
    fixture.run(10);
    assert_eq!((memories(&fixture), fixture.last.predicted.len()), (vec![9 * GI; 2], 0));
}

#[test]
fn evictions_back_off_when_replacements_come_unsized() {
    let mut fixture = Fixture::new(4, amounts(100, GI));
    (fixture.webhook_works, fixture.resizes_work) = (false, false);
    fixture.add(ScalingKind::Vpa, WEB, None, fixed(UpdateMode::InPlaceOrRecreate, amounts(500, GI)));
    fixture.run(10);
    assert_eq!((fixture.evictions(), fixture.reason(WEB, UPDATE_BLOCKED, true)), (1, Some(EVICTIONS_BACKED_OFF)));
    fixture.run(50);
    assert!(fixture.evictions() <= 3);
    fixture.webhook_works = true;
    fixture.run(120);
    assert!(fixture.pods().iter().all(|pod| pod.spec.requests.cpu == 500));
}

#[test]
fn each_mode_does_what_it_says() {
    use UpdateMode::*;
    // With whether resizes work: how many pods are resized and evicted, and whether new ones are sized.
    let cases = [
        (Off, true, (0, 0, false)),
        (Initial, true, (0, 0, true)),
        (Recreate, true, (0, 4, true)),
        (InPlaceOrRecreate, true, (4, 0, true)),
        (InPlaceOrRecreate, false, (0, 4, true)),
        (InPlace, false, (0, 0, true)),
    ];
    for (mode, resizes_work, expected) in cases {
        let mut fixture = Fixture::new(4, amounts(100, GI));
        fixture.resizes_work = resizes_work;
        fixture.add(ScalingKind::Vpa, WEB, None, fixed(mode, amounts(500, GI)));
        fixture.run(20);
        fixture.workload().replicas = 5;
        fixture.make_pods();
        let is_sized = fixture.pods()[4].spec.requests.cpu == 500;
        assert_eq!((fixture.updates.len() - fixture.evictions(), fixture.evictions(), is_sized), expected, "{mode:?}");
    }
}

#[test]
fn a_protected_pod_is_not_evicted_and_the_older_vpa_wins() {
    let mut fixture = Fixture::new(3, amounts(100, GI));
    fixture.edit_pods(1, |policy| policy.protection = Some(Protection { annotation: "busy".into(), until: None }));
    fixture.add(ScalingKind::Vpa, "older", None, fixed(UpdateMode::Recreate, amounts(100, 2 * GI)));
    fixture.add(ScalingKind::Vpa, "newer", None, fixed(UpdateMode::Recreate, amounts(100, 3 * GI)));
    fixture.run(20);
    assert_eq!(memories(&fixture), [GI, 2 * GI, 2 * GI]);
    assert_eq!(fixture.reason("older", UPDATE_BLOCKED, true), Some("PodProtected"));
    assert_eq!(fixture.reason("newer", CONFIG_UNSUPPORTED, true), Some("OlderAutoscalerWins"));
}

#[test]
fn limits_keep_their_ratio_within_the_policy_and_the_limit_range() {
    let size = |policy: ContainerPolicy, container_max: Stated| {
        let mut fixture = Fixture::new(0, Stated::new());
        fixture.cluster.put(Object::LimitRange(LimitRange {
            key: key("range"),
            container_max,
            ..LimitRange::default()
        }));
        let policies = vec![ContainerPolicy { container: "*".into(), ..policy }];
        fixture.add(
            ScalingKind::Vpa,
            WEB,
            None,
            fixed(UpdateMode::Initial, amounts(900, GI)).map(|spec| Vertical { policies, ..spec }),
        );
        fixture.sync();
        let container = Container {
            name: WEB.into(),
            requests: amounts(100, GI),
            limits: amounts(200, GI),
            ..Container::default()
        };
        let resources = PodResources { containers: vec![container], ..PodResources::default() };
        let workload = fixture.workload().clone();
        let pod = crate::predict::with_resources(fixture.cluster.replica_of(&workload, "new"), resources.clone());
        let sized = fixture.last.sizers.size(&pod).map_or(resources, |(_, sized)| sized);
        [&sized.containers[0].requests, &sized.containers[0].limits].map(|stated| stated[&Name::from(keys::CPU)])
    };
    let any = ContainerPolicy::default;
    assert_eq!(size(any(), Stated::new()), [900, 1800]);
    assert_eq!(size(any(), amounts(1000, GI)), [500, 1000]);
    assert_eq!(size(ContainerPolicy { max: amounts(300, GI), ..any() }, Stated::new()), [300, 600]);
    assert_eq!(size(ContainerPolicy { keeps_limits: true, ..any() }, Stated::new()), [200, 200]);
    assert_eq!(size(ContainerPolicy { off: true, ..any() }, Stated::new()), [100, 200]);
}

#[test]
fn a_kill_raises_memory_and_a_checkpoint_keeps_what_was_learned() {
    let mut fixture = Fixture::new(1, amounts(100, GI));
    fixture.add(ScalingKind::Vpa, WEB, None, Some(Vertical { mode: UpdateMode::Off, ..Vertical::default() }));
    fixture.usage = Some((100, GI / 2));
    let target = |fixture: &Fixture| {
        fixture.sizings[0].recommended.as_ref().unwrap()[0].target[&Name::from(keys::MEMORY)] as f64 / GI as f64
    };
    fixture.run(5);
    assert!((0.575..0.61).contains(&target(&fixture)));
    let oom_kills = vec![OomKill { container: WEB.into(), started: fixture.now, at: fixture.now }];
    let first = fixture.cluster.pods.keys().next().unwrap().clone();
    fixture.cluster.pods.get_mut(&first).unwrap().incidents =
        Some(Box::new(Incidents { oom_kills, ..Incidents::default() }));
    while fixture.sizings[0].checkpoints.is_empty() {
        fixture.sync();
    }
    let bumped = target(&fixture);
    assert!((1.38..1.45).contains(&bumped));

    fixture.scaler.put(ScalingObject::Checkpoint(
        key("web-web"),
        WEB.into(),
        fixture.sizings[0].checkpoints[0].clone(),
    ));
    fixture.scaler.sizes.clear();
    fixture.usage = None;
    fixture.run(2);
    assert_eq!(target(&fixture), bumped);
}

#[test]
fn a_few_samples_or_an_outage_shrink_no_running_pod() {
    let mut fixture = Fixture::new(2, amounts(1000, GI));
    fixture.scaler.settings.sync_period = Duration::from_mins(1);
    fixture.now = fixture.now + Duration::from_hours(48);
    fixture.add(ScalingKind::Vpa, WEB, None, Some(Vertical::default()));
    fixture.usage = Some((1000, GI / 2));
    fixture.run(60);
    fixture.usage = None;
    fixture.run(48 * 60);
    assert_eq!(
        (fixture.updates.len(), fixture.reason(WEB, METRICS_SOUND, false)),
        (0, Some("FailedGetResourceMetric"))
    );
    fixture.usage = Some((1000, GI / 2));
    fixture.run(24 * 60);
    assert!(fixture.pods().iter().all(|pod| pod.spec.requests.cpu < 700));
}

#[test]
fn only_pods_that_the_target_controls_are_sized() {
    let mut fixture = Fixture::new(2, amounts(100, GI));
    fixture.add(ScalingKind::Vpa, WEB, None, fixed(UpdateMode::InPlaceOrRecreate, amounts(500, GI)));
    fixture.sync();
    // None of these owners has been seen: a pod may come a moment after its ReplicaSet.
    let cases = [
        (Some(("ReplicaSet", "web-5d4f8")), true),
        (Some(("ReplicaSet", "web-worker-5d4f8")), false),
        (Some(("Job", WEB)), false),
        (Some(("StatefulSet", WEB)), false),
        (Some(("Deployment.example.com", WEB)), false),
        (None, false),
    ];
    for (index, (owner, is_own)) in cases.into_iter().enumerate() {
        let mut pod = fixture.add_lookalike(&format!("other-{index}"), owner, amounts(100, GI)).clone();
        pod.labels = pod.labels.with("pod-template-hash", "5d4f8");
        fixture.cluster.pods.insert(pod.clone());
        assert_eq!(fixture.last.sizers.size(&pod).is_some(), is_own, "{owner:?}");
    }
    fixture.run(10);
    let requests: Vec<_> = fixture.cluster.pods.values().map(|pod| pod.spec.requests.cpu).collect();
    assert_eq!(requests, [500, 100, 100, 100, 100, 100, 500, 500]);
}

#[test]
fn eviction_requirements_hold_in_place_too_and_no_default_lowers_a_live_memory_limit() {
    let updates = |mode, eviction_requirements, memory| {
        let mut fixture = Fixture::new(0, Stated::new());
        let (requests, limits) = (amounts(100, 2 * GI), amounts(100, 2 * GI));
        let containers = vec![Container { name: WEB.into(), requests, limits, ..Container::default() }];
        fixture.workload().template.resources = Shared::new(PodResources { containers, ..PodResources::default() });
        fixture.set_count(2, None);
        let spec = fixed(mode, amounts(100, memory)).map(|spec| Vertical { eviction_requirements, ..spec });
        fixture.add(ScalingKind::PodScaler, WEB, None, spec);
        fixture.run(10);
        fixture.updates
    };
    let only_up = || vec![EvictionRequirement { resources: vec![keys::MEMORY.into()], target_is_higher: true }];
    assert_eq!(updates(UpdateMode::InPlaceOrRecreate, only_up(), GI), []);
    assert_eq!(updates(UpdateMode::InPlace, only_up(), GI), []);
    assert_eq!(updates(UpdateMode::InPlace, only_up(), 3 * GI), [Method::Resize; 2]);
    assert_eq!(updates(UpdateMode::Auto, Vec::new(), GI), [Method::Evict; 2]);
    assert_eq!(updates(UpdateMode::Auto, Vec::new(), 3 * GI), [Method::Resize; 2]);
}

#[test]
fn no_pod_is_evicted_whose_replacement_would_be_refused_or_unsized() {
    let reason = |prepare: fn(&mut Fixture)| {
        let mut fixture = Fixture::new(2, amounts(500, GI));
        fixture.add(ScalingKind::Vpa, WEB, None, fixed(UpdateMode::Recreate, amounts(400, GI)));
        prepare(&mut fixture);
        fixture.run(10);
        assert_eq!(fixture.updates, []);
        fixture.reason(WEB, UPDATE_BLOCKED, true)
    };
    fn with_quota(fixture: &mut Fixture, name: &str, hard: i64) {
        fixture.cluster.put(Object::Quota(Quota {
            key: key("q"),
            hard: [(name.into(), hard)].into(),
            ..Quota::default()
        }));
    }
    assert_eq!(reason(|fixture| with_quota(fixture, "limits.cpu", 9000)), Some("ReplacementRefused"));
    assert_eq!(reason(|fixture| with_quota(fixture, "pods", 1)), Some("ReplacementRefused"));
    let elsewhere =
        |fixture: &mut Fixture| fixture.scaler.settings.webhook_namespaces = parse_selector("sized=true").unwrap();
    assert_eq!(reason(elsewhere), Some("EvictionsOff"));
    let managed = |fixture: &mut Fixture| {
        let labels = [("kubernetes.azure.com/managedby", "aks")].into_iter().collect();
        fixture.cluster.namespaces.insert(key(WEB).namespace, labels);
    };
    assert_eq!(reason(managed), Some("EvictionsOff"));
}
