//! What else sizes go by: recent peaks, sidecars, earlier runs, the OOM setting, and moves that are coming anyway.

use super::*;

fn sized(spec: Vertical, requests: Stated) -> Fixture {
    let mut fixture = Fixture::new(2, requests);
    fixture.scaler.settings.sync_period = Duration::from_mins(1);
    fixture.add(ScalingKind::PodScaler, WEB, None, Some(spec));
    fixture
}

fn after(fixture: &mut Fixture, usage: (i64, i64), minutes: u64) -> (i64, i64) {
    fixture.usage = Some((2 * usage.0, usage.1 << 20));
    fixture.run(minutes);
    let requests = &fixture.pods()[0].spec.requests;
    (requests.cpu, requests.memory >> 20)
}

#[test]
fn peaks_are_followed_for_an_hour_and_rises_of_memory_for_its_window() {
    let (memory_interval, memory_intervals) = (Some(Duration::from_hours(2)), Some(3));
    let policies =
        vec![ContainerPolicy { container: "*".into(), memory_interval, memory_intervals, ..Default::default() }];
    let spec = Vertical { mode: UpdateMode::InPlace, follows_peaks: true, policies, ..Vertical::default() };
    let mut fixture = sized(spec, amounts(4000, 8 * GI));
    assert_eq!(after(&mut fixture, (1000, 1000), 25 * 60), (1100, 1080));
    assert_eq!(after(&mut fixture, (2000, 2000), 3), (2200, 2160));
    assert_eq!(after(&mut fixture, (500, 500), 55), (2200, 2160));
    assert_eq!(after(&mut fixture, (500, 500), 15), (550, 1620), "memory keeps room for a rise of 1000");
    assert_eq!(after(&mut fixture, (500, 500), 8 * 60), (550, 540));
}

#[test]
fn memory_that_comes_back_as_suddenly_as_before_finds_room() {
    let spec = Vertical { mode: UpdateMode::InPlace, follows_peaks: true, ..Vertical::default() };
    let mut fixture = sized(spec, amounts(4000, 8 * GI));
    after(&mut fixture, (100, 500), 120);
    after(&mut fixture, (100, 3000), 2);
    assert_eq!(after(&mut fixture, (100, 500), 3 * 24 * 60).1, 3240);
}

#[test]
fn a_sidecar_is_sized_and_an_init_container_is_not() {
    for (kind, is_sized) in [(ContainerKind::Sidecar, true), (ContainerKind::Init, false)] {
        let mut fixture = sized(Vertical { mode: UpdateMode::InPlace, ..Vertical::default() }, amounts(100, GI));
        fixture.cluster.pods.edit_all(|pod| {
            let mut resources = (*pod.resources).clone();
            resources.containers[0].kind = kind;
            pod.resources = resources.into();
        });
        assert_eq!(after(&mut fixture, (1000, 1000), 10).0 > 1000, is_sized);
    }
}

/// A CronJob with a VPA, and one run that used two cores and whose Job is gone.
fn after_a_run() -> (Fixture, CronJob) {
    let mut fixture = Fixture::new(0, amounts(100, GI));
    let job = Workload { kind: Kind::Job, replicas: 1, ..fixture.workload().clone() };
    let cron_job = CronJob { schedule: None, job, completions: 1, concurrency: Concurrency::Allow, run_time: None };
    let target = Target { group: "batch".into(), kind: "CronJob".into(), key: key(WEB) };
    let (id, vertical) = (Id { kind: ScalingKind::Vpa, key: key(WEB) }, Some(Vertical::default()));
    let autoscaler = Autoscaler { id, uid: "1".into(), created: fixture.now, target, horizontal: None, vertical };
    fixture.scaler.put(ScalingObject::Autoscaler(Box::new(autoscaler)));
    let run = fixture.cluster.replica_of(&cron_job.job_at(fixture.now), "run");
    fixture.cluster.pods.insert(Pod { placement: Placement::Bound("node".into()), ready: true, ..run });
    fixture.usage = Some((2000, GI));
    fixture.run(10);
    fixture.cluster.pods.remove(&key("run"));
    (fixture, cron_job)
}

#[test]
fn a_cron_jobs_next_pod_is_sized_from_a_run_whose_job_is_gone() {
    let (mut fixture, cron_job) = after_a_run();
    fixture.run(600);
    let pod = fixture.cluster.replica_of(&cron_job.job_at(fixture.now), "run");
    let (_, sized) = fixture.last.sizers.size(&pod).unwrap();
    assert!((2300..2450).contains(&sized.requests().cpu), "{sized:?}");
}

#[test]
fn the_first_pod_of_a_job_of_any_name_is_sized_if_the_cron_job_controls_it() {
    for is_own in [true, false] {
        let (mut fixture, cron_job) = after_a_run();
        let mut job = Workload { key: key("by-hand"), ..cron_job.job_at(fixture.now) };
        job.owner = job.owner.filter(|_| is_own);
        let pod = fixture.cluster.replica_of(&job, "first");
        fixture.cluster.put(Object::Workload(job));
        fixture.sync();
        assert_eq!(fixture.last.sizers.size(&pod).is_some(), is_own);
    }
}

#[test]
fn a_job_that_no_sync_has_seen_must_be_read_unless_its_name_tells() {
    let (fixture, cron_job) = after_a_run();
    let (sizers, scheduled) = (&fixture.last.sizers, cron_job.job_at(fixture.now));
    assert!(!sizers.needs_job_of(&fixture.cluster.replica_of(&scheduled, "first")));
    let by_hand = Workload { key: key("by-hand"), ..scheduled };
    let pod = fixture.cluster.replica_of(&by_hand, "first");
    assert!(sizers.needs_job_of(&pod) && sizers.size(&pod).is_none());
    assert!(sizers.size(&Pod { owner: by_hand.owner, ..pod }).is_some());
}

#[test]
fn a_late_oom_kill_updates_a_pod_only_within_evict_after_oom_seconds() {
    for (quick_oom, updates) in [(None, 0), (Some(Duration::from_hours(1)), 1)] {
        let mut spec = fixed(UpdateMode::InPlace, amounts(100, 2 * GI)).unwrap();
        (spec.recommended[0].lower, spec.quick_oom) = (amounts(1, 1), quick_oom);
        let mut fixture = sized(spec, amounts(100, GI));
        let kill = OomKill { container: WEB.into(), started: fixture.now - Duration::from_mins(30), at: fixture.now };
        let incidents = Some(Box::new(Incidents { oom_kills: vec![kill], ..Incidents::default() }));
        fixture.cluster.pods.get_mut(&key("web-00001")).unwrap().incidents = incidents;
        fixture.run(5);
        assert_eq!(fixture.updates.len(), updates);
    }
}

#[test]
fn a_pod_whose_node_is_going_is_not_evicted_to_shrink() {
    let going = Stage::Draining(Time(0));
    for (stage, cordoned, memory, evictions) in [
        (Stage::InUse, false, GI / 2, 2),
        (Stage::InUse, true, GI / 2, 0),
        (going, false, GI / 2, 0),
        (going, false, 2 * GI, 2),
    ] {
        let mut fixture = sized(fixed(UpdateMode::Recreate, amounts(100, memory)).unwrap(), amounts(100, GI));
        let mut node = Node { name: "node".into(), cordoned, ..Node::default() };
        node.marks.stage = stage;
        fixture.cluster.put(Object::Node(node));
        fixture.run(10);
        assert_eq!(fixture.evictions(), evictions, "{stage:?}");
    }
}

#[test]
fn a_boost_lasts_for_its_duration_and_is_taken_back_in_place_in_every_mode() {
    for (mode, factor, expected) in [
        (UpdateMode::Off, 3, [300, 100]),
        (UpdateMode::Initial, 3, [1500, 500]),
        (UpdateMode::Recreate, 3, [1500, 500]),
        (UpdateMode::InPlace, 100, [4000, 500]),
    ] {
        let boost = Some(Boost { factor, millicores: 0, duration: Duration::from_mins(6) });
        let mut fixture = sized(Vertical { boost, ..fixed(mode, amounts(500, GI)).unwrap() }, amounts(100, GI));
        fixture.nodes.rooms = vec![Resources::new(4000, 8 * GI)];
        fixture.run(30);
        let evictions = fixture.evictions();
        assert_eq!(evictions, if mode == UpdateMode::Recreate { 2 } else { 0 }, "a boosted replacement is a sized one");
        fixture.set_count(3, None);
        let requests = [3, 3].map(|minutes| {
            fixture.run(minutes);
            fixture.pods().last().unwrap().spec.requests.cpu
        });
        assert_eq!((requests, fixture.evictions()), (expected, evictions), "{mode:?}");
    }
}

#[test]
fn an_eviction_for_memory_counts_as_a_kill_even_if_the_pod_is_deleted_at_once() {
    for (owner, is_deleted, expected) in [(WEB, false, 2.76), (WEB, true, 2.76), ("other", true, 0.575)] {
        let mut fixture = sized(Vertical { mode: UpdateMode::Off, ..Vertical::default() }, amounts(100, GI));
        after(&mut fixture, (100, 512), 5);
        let memory_eviction = Some(MemoryEviction { at: fixture.now, used: vec![(WEB.into(), 2 * GI)] });
        let mut pod = fixture.add_lookalike("evicted", Some(("ReplicaSet", owner)), amounts(100, GI));
        (pod.phase, pod.ready) = (Phase::Failed, false);
        pod.incidents = Some(Box::new(Incidents { memory_eviction, ..Incidents::default() }));
        drop(pod);
        if is_deleted {
            fixture.scaler.note_pod(&fixture.cluster.pods.remove(&key("evicted")).unwrap());
        }
        fixture.run(5);
        let target = fixture.sizings[0].recommended.as_ref().unwrap()[0].target[&Name::from(keys::MEMORY)];
        assert!((expected..expected * 1.06).contains(&(target as f64 / GI as f64)), "{owner} {is_deleted}: {target}");
    }
}

#[test]
fn evicted_pods_do_not_pile_up_without_rounds() {
    let mut fixture = sized(Vertical::default(), amounts(100, GI));
    for hour in 0..100 {
        let memory_eviction = Some(MemoryEviction { at: fixture.now + Duration::from_hours(hour), used: Vec::new() });
        let incidents = Some(Box::new(Incidents { memory_eviction, ..Incidents::default() }));
        fixture.scaler.note_pod(&Pod { key: key(&format!("evicted-{hour}")), incidents, ..Pod::default() });
    }
    assert_eq!(fixture.scaler.evicted.len(), 24);
}

#[test]
fn the_oom_settings_choose_the_bump() {
    for (oom_bump_ratio, oom_min_bump, bumped) in [(Some(2.0), None, 2.0), (None, Some(3 * GI), 4.0), (None, None, 1.2)]
    {
        let policies =
            vec![ContainerPolicy { container: "*".into(), oom_bump_ratio, oom_min_bump, ..Default::default() }];
        let mut fixture = sized(Vertical { mode: UpdateMode::Off, policies, ..Vertical::default() }, amounts(100, GI));
        let oom_kills = vec![OomKill { container: WEB.into(), started: fixture.now, at: fixture.now }];
        let incidents = Some(Box::new(Incidents { oom_kills, ..Incidents::default() }));
        fixture.cluster.pods.get_mut(&key("web-00001")).unwrap().incidents = incidents;
        after(&mut fixture, (100, 512), 2);
        let target = fixture.sizings[0].recommended.as_ref().unwrap()[0].target[&Name::from(keys::MEMORY)];
        assert!((1.15..1.22).contains(&(target as f64 / GI as f64 / bumped)), "{bumped}: {target}");
    }
}

#[test]
fn a_rollout_is_waited_for_while_it_makes_pods() {
    let mut fixture = sized(fixed(UpdateMode::Recreate, amounts(100, GI / 2)).unwrap(), amounts(100, GI));
    let now = fixture.now;
    let mut new = fixture.add_lookalike("new", Some(("ReplicaSet", WEB)), amounts(100, GI / 2));
    (new.labels, new.created) = (new.labels.with("controller-revision-hash", "2"), now);
    drop(new);
    fixture.run(55);
    assert_eq!(fixture.evictions(), 0);
    fixture.run(6);
    assert!(fixture.evictions() > 0);
}
