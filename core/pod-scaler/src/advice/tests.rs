use plimsoll_model::autoscaling::*;
use plimsoll_model::*;

use super::*;

const MI: i64 = 1 << 20;
const START: Time = Time::from_seconds(1_800_000_000);

/// Nodes of eight cores.
struct Nodes;

impl Capacity for Nodes {
    fn rooms(&self, _: &Pod) -> Vec<Resources> {
        vec![Resources::new(8000, 32 << 30).with(keys::PODS, 110)]
    }

    fn ready_nodes_for(&self, _: &Pod, _: &Pod) -> Vec<Name> {
        Vec::new()
    }

    fn boot_time(&self, _: &[&Pod]) -> Option<Duration> {
        None
    }
}

fn key(name: &str) -> ObjectKey {
    ObjectKey::new("default", name)
}

/// The amounts are in millicores and MiB, and zero is left out.
fn stated((cpu, memory): (i64, i64)) -> Stated {
    [(keys::CPU.into(), cpu), (keys::MEMORY.into(), memory * MI)].into_iter().filter(|(_, own)| *own > 0).collect()
}

/// Adds a workload with one pod, which runs on `node`.
fn add(cluster: &mut Cluster, kind: Kind, name: &str, requests: (i64, i64), limits: (i64, i64)) {
    let container =
        Container { name: "app".into(), requests: stated(requests), limits: stated(limits), ..Container::default() };
    let resources = PodResources { containers: vec![container], ..PodResources::default() }.into();
    let template = PodTemplate { resources, ..PodTemplate::default() };
    let workload = Workload { kind, key: key(name), replicas: 1, template, ..Workload::default() };
    let pod = cluster.replica_of(&workload, format!("{name}-now"));
    cluster.put(Object::Pod(Pod { placement: Placement::Bound("node".into()), ..pod }));
    cluster.put(Object::Workload(workload));
}

fn web(requests: (i64, i64), limits: (i64, i64)) -> Cluster {
    let mut cluster = Cluster::default();
    add(&mut cluster, Kind::Deployment, "web", requests, limits);
    cluster
}

/// A point every ten minutes. `usage` gives the millicores and MiB of each hour.
fn past(pod: &str, hours: std::ops::Range<u64>, usage: impl Fn(u64) -> (i64, i64)) -> PastUsage {
    let points = (hours.start * 6..hours.end * 6).map(|step| (START + Duration::from_mins(10 * step), usage(step / 6)));
    let (cpu, memory) = points.map(|(at, (cpu, memory))| ((at, cpu), (at, memory * MI))).unzip();
    PastUsage { pod: key(pod), container: "app".into(), minutes: 10, cpu, memory }
}

fn advise(cluster: &Cluster, usage: &[PastUsage], autoscalers: &[Autoscaler]) -> Advice {
    let mut survey = Survey::new(cluster);
    usage.iter().for_each(|own| assert!(survey.add(own)));
    survey.advise(autoscalers, &Nodes).remove(0)
}

fn after(advice: &Advice) -> (i64, i64) {
    (advice.after.cpu, advice.after.memory / MI)
}

#[test]
fn a_day_of_history_is_needed_to_shrink_and_none_to_feed_the_starved() {
    let cluster = web((2000, 4096), (0, 0));
    let of = |hours, usage| advise(&cluster, &[past("web", 0..hours, |_| usage)], &[]);
    let (short, enough, week) = (of(23, (500, 1000)), of(24, (500, 1000)), of(168, (500, 1000)));
    assert_eq!(
        (short.state, after(&short), &short.notes[..]),
        (State::ShortHistory, (2000, 4096), &[Note::ShortHistory][..])
    );
    assert_eq!((enough.state, enough.risk(), week.risk()), (State::Oversized, Risk::Medium, Risk::Low));
    // The usage and 15%, and up to a bucket of 5% more.
    assert!((575..=620).contains(&after(&enough).0) && (1150..=1220).contains(&after(&enough).1), "{enough:?}");
    let starved = of(1, (3000, 1000));
    assert!(starved.state == State::Starved && after(&starved).0 >= 3450 && after(&starved).1 == 4096, "{starved:?}");
    assert_eq!(of(48, (1700, 3500)).state, State::Fine);
    let huge = of(48, (20_000, 3500));
    assert!(after(&huge).0 == 8000 && matches!(huge.notes[..], [Note::CappedByNodes(_)]));
}

#[test]
fn many_pods_of_one_hour_and_pods_of_ten_minutes_are_no_ground_to_shrink() {
    let cluster = web((2000, 4096), (0, 0));
    let name = |number: u64| {
        format!(
            "web-bcdfgh-{}",
            String::from_iter(
                format!("{number:05}")
                    .bytes()
                    .map(|digit| RANDOM_LETTERS.as_bytes()[usize::from(digit - b'0')] as char)
            )
        )
    };
    let at_once: Vec<_> = (0..100).map(|pod| past(&name(pod), 0..1, |_| (10, 10))).collect();
    assert_eq!(advise(&cluster, &at_once, &[]).notes, [Note::ShortHistory]);
    let mut brief: Vec<_> = (0..200).map(|pod| past(&name(pod), pod..pod + 1, |_| (10, 10))).collect();
    brief.iter_mut().for_each(|own| drop((own.cpu.split_off(1), own.memory.split_off(1))));
    let advice = advise(&cluster, &brief, &[]);
    assert_eq!((advice.changes(), &advice.notes[..]), (false, &[Note::ShortLived][..]));
}

#[test]
fn neither_a_busy_day_a_week_ago_nor_the_last_hours_are_averaged_away() {
    let cluster = web((4000, 8192), (0, 0));
    for busy in [0..24, 186..192] {
        let usage = past("web", 0..192, |hour| if busy.contains(&hour) { (2000, 3000) } else { (200, 300) });
        let (cpu, memory) = after(&advise(&cluster, &[usage], &[]));
        assert!(cpu >= 2300 && memory >= 3000, "{busy:?}: {cpu} {memory}");
    }
    let spiky = advise(&cluster, &[past("web", 0..192, |hour| (if hour % 24 == 0 { 2000 } else { 200 }, 300))], &[]);
    let over = spiky.containers[0].cpu.unwrap().over_after;
    assert!(spiky.risk() == Risk::High && (over - 1.0 / 24.0).abs() < 1e-9, "{spiky:?}");
}

#[test]
fn a_limit_is_never_lowered_and_grows_only_when_it_must() {
    let usage = [past("web", 0..48, |_| (100, 250))];
    let guaranteed = advise(&web((1000, 1024), (1000, 1024)), &usage, &[]);
    assert_eq!((guaranteed.containers[0].new_limits().count(), guaranteed.risk()), (0, Risk::High));
    assert_eq!(guaranteed.notes, [Note::LosesGuarantee]);

    let cluster = web((50, 128), (2000, 256));
    let mut survey = Survey::new(&cluster);
    survey.add(&usage[0]);
    survey.add_oom_kill(&key("web-now"), &"app".into());
    let killed = survey.advise(&[], &Nodes).remove(0);
    assert_eq!((killed.state, after(&killed).1), (State::OomKilled, 356));
    assert_eq!(killed.containers[0].after.limits, stated((2000, 712)));
}

#[test]
fn a_small_request_is_not_raised_to_a_floor() {
    let usage = [past("web", 0..48, |_| (1, 8))];
    assert_eq!(after(&advise(&web((15, 16), (0, 0)), &usage, &[])), (15, 16));
    assert_eq!(after(&advise(&web((500, 512), (0, 0)), &usage, &[])), (15, 32));
}

#[test]
fn what_an_autoscaler_divides_by_or_sizes_is_left_to_it() {
    let (cluster, usage) = (web((2000, 4096), (0, 0)), [past("web", 0..48, |_| (100, 100))]);
    let target = Target { group: "apps".into(), kind: "Deployment".into(), key: key("web") };
    let id = Id { kind: ScalingKind::Hpa, key: key("web") };
    let blank = Autoscaler { id, uid: "".into(), created: START, target, horizontal: None, vertical: None };
    let source = Source::Resource { resource: keys::CPU.into(), container: None };
    let metrics = vec![Metric::new(source, Goal::Utilization(70))];
    let hpa = Autoscaler { horizontal: Some(Horizontal { metrics, ..Horizontal::default() }), ..blank.clone() };
    let advice = advise(&cluster, &usage, &[hpa]);
    assert!(after(&advice).0 == 2000 && after(&advice).1 < 200, "{advice:?}");

    let vpa = |mode| {
        let policies =
            vec![ContainerPolicy { container: "*".into(), min: stated((700, 900)), ..ContainerPolicy::default() }];
        [Autoscaler { vertical: Some(Vertical { mode, policies, ..Vertical::default() }), ..blank.clone() }]
    };
    assert_eq!(after(&advise(&cluster, &usage, &vpa(UpdateMode::Off))), (700, 900));
    assert_eq!(advise(&cluster, &usage, &vpa(UpdateMode::Initial)).state, State::Autoscaled);
}

#[test]
fn a_pod_that_is_gone_is_known_by_its_name() {
    let (mut cluster, long, longer) = (Cluster::default(), "a".repeat(50), "b".repeat(60));
    for name in ["api", "api-gateway", &long, &longer] {
        add(&mut cluster, Kind::Deployment, name, (1, 1), (0, 0));
    }
    add(&mut cluster, Kind::StatefulSet, "db", (1, 1), (0, 0));
    add(&mut cluster, Kind::DaemonSet, "api-bcdfgh", (1, 1), (0, 0));
    let mut survey = Survey::new(&cluster);
    for (pod, expected) in [
        ("api-5d4f8c7b9d-x2x7k", Some("api")),
        ("api-gateway-5d4f8c7b9d-x2x7k", Some("api-gateway")),
        ("api-worker-5d4f8c7b9d-x2x7k", None),
        ("api-migrate-x2x7k", None),
        ("api-bcdfgh-x2x7k", None),
        ("db-12", Some("db")),
        ("db-backup-0", None),
        (&format!("{long}-5d4f8c7x2x7k"), Some(&long)),
        (&format!("{}x2x7k", &longer[..58]), Some(&longer)),
    ] {
        let found = survey.names.find(&key(pod)).map(|at| survey.subjects[at].target.key.name.as_str());
        assert_eq!(found, expected, "{pod}");
    }
}

#[test]
fn a_pod_that_outgrows_its_node_waits_for_another() {
    let mut cluster = web((1000, 100), (0, 0));
    add(&mut cluster, Kind::Deployment, "other", (2000, 100), (0, 0));
    let allocatable = Resources::new(4000, 8 << 30).into();
    cluster.put(Object::Node(Node { name: "node".into(), allocatable, ..Node::default() }));
    for (used, waiting) in [(1500, vec![]), (2500, vec!["web-now"])] {
        let resized = resized(&cluster, &[advise(&cluster, &[past("web", 0..48, |_| (used, 80))], &[])]);
        assert_eq!(Vec::from_iter(resized.pods.unbound().map(|pod| pod.key.name.as_str())), waiting);
    }
}

/// `web` has the containers `app` and `proxy`, which share the pod's amounts.
fn with_pod_level(requests: (i64, i64), limits: (i64, i64), injected: Option<(i64, i64)>) -> Cluster {
    let mut cluster = web((0, 0), (0, 0));
    let container = |name: &str, own| Container { name: name.into(), requests: stated(own), ..Container::default() };
    let containers = vec![container("app", (0, 0)), container("proxy", (0, 0))];
    let (pod_requests, pod_limits) = (stated(requests), stated(limits));
    let mut resources = PodResources { containers, pod_requests, pod_limits, ..PodResources::default() };
    cluster.workloads.values_mut().for_each(|own| own.template.resources = resources.clone().into());
    resources.containers.extend(injected.map(|own| container("mesh", own)));
    cluster.pods.edit_all(|pod| pod.resources = resources.clone().into());
    cluster
}

#[test]
fn a_pod_level_request_covers_all_containers() {
    let usage = |hours| {
        let proxy = PastUsage { container: "proxy".into(), ..past("web", 0..hours, |_| (100, 100)) };
        [past("web", 0..hours, |_| (500, 1000)), proxy]
    };
    let apart = |at: usize| {
        after(&advise(
            &web((9000, 9000), (0, 0)),
            &[PastUsage { container: "app".into(), ..usage(48)[at].clone() }],
            &[],
        ))
    };
    let sum = (apart(0).0 + apart(1).0, apart(0).1 + apart(1).1);

    let large = advise(&with_pod_level((4000, 4096), (0, 8192), None), &usage(48), &[]);
    let changed = PodResources { pod_requests: stated(sum), ..PodResources::default() };
    assert_eq!((large.state, large.risk(), large.changed_amounts()), (State::Oversized, Risk::Medium, changed));
    assert_eq!(advise(&with_pod_level(sum, (0, 0), None), &usage(48), &[]).state, State::Fine);
    assert_eq!(advise(&with_pod_level((4000, 4096), (0, 0), None), &usage(5), &[]).state, State::ShortHistory);

    let small = advise(&with_pod_level((4000, 1024), (0, 1024), None), &usage(5), &[]);
    assert_eq!((small.state, after(&small)), (State::Starved, (4000, sum.1)));
    assert_eq!(small.changed_amounts().pod_limits, stated((0, sum.1)));

    // The API server refuses a pod whose containers request more than it does.
    let meshed = advise(&with_pod_level((4000, 4096), (0, 0), Some((300, 0))), &usage(48), &[]);
    assert_eq!(after(&meshed), (sum.0 + 300, 4096));
    assert_eq!(meshed.notes, [Note::SharedWithUnsized { resource: keys::MEMORY.into(), container: "mesh".into() }]);
}

#[test]
fn an_eviction_for_memory_counts_until_the_request_covers_it() {
    for (request, expected) in [(256, (State::OomKilled, 1200)), (4096, (State::Oversized, 237))] {
        let mut cluster = web((120, request), (0, 0));
        let memory_eviction = Some(MemoryEviction { at: START, used: vec![("app".into(), 1000 * MI)] });
        let incidents = Some(Box::new(Incidents { memory_eviction, ..Incidents::default() }));
        cluster.pods.edit_all(|pod| pod.incidents.clone_from(&incidents));
        let advice = advise(&cluster, &[past("web", 0..48, |_| (100, 200))], &[]);
        assert_eq!((advice.state, after(&advice).1), expected);
    }
}
