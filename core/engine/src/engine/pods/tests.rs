//! Pod scaling through `step`, with scripted answers and a cluster that changes only when a test changes it.

use std::time::Duration;

use plimsoll_model::autoscaling::*;
use plimsoll_model::{Change, Kind, Object, ObjectKey, Pod, Settings, Stage, Time};
use plimsoll_objects::{translate, translate_watched};
use plimsoll_planner::{PlanInput, plan};
use serde_json::{Value, json};

use crate::*;

const START: Time = Time::from_seconds(1_800_000_000);

struct Fixture {
    engine: Engine,
    uptime: Duration,
    inbox: Vec<Event>,
    /// Only the calls of pod scaling are kept.
    calls: Vec<Call>,
    notices: Vec<PodNotice>,
    /// What every Prometheus query gives.
    load: f64,
    /// Overrides the usual answer, which is success.
    answer: fn(&Call) -> Option<Outcome>,
}

fn containers(cpu: &str) -> Value {
    json!([{"name": "app", "resources": {"requests": {"cpu": cpu}}}])
}

fn refusal(kind: ApiErrorKind) -> Outcome {
    Outcome::Written(Err(ApiError::new(kind, "refused")))
}

impl Fixture {
    /// A Deployment `web` with four pods of one CPU, two on each of the nodes `a` and `b`, which have eight.
    fn new(role: Option<Event>) -> Self {
        let pods = PodSettings { vpa: VpaMode::Apply, downscale_window: Duration::ZERO, ..PodSettings::default() };
        let listed = pods.watched_kinds().into_iter().map(|kind| ScalingChange::Listed(kind, Default::default()));
        let start = [Event::Watching(Watches::Current), Event::WebhookReachable(true)].into_iter().chain(role);
        let mut fixture = Self {
            inbox: start.chain(listed.map(Event::Autoscalers)).collect(),
            engine: Engine::new(Settings { pods, ..Settings::default() }),
            uptime: Duration::ZERO,
            calls: Vec::new(),
            notices: Vec::new(),
            load: 0.0,
            answer: |_| None,
        };
        let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": containers("1")}});
        let spec = json!({"replicas": 4, "selector": {"matchLabels": {"app": "web"}}, "template": template});
        fixture.put(Kind::Deployment, json!({"metadata": {"namespace": "default", "name": "web"}, "spec": spec}));
        ["a", "b"].into_iter().for_each(|node| fixture.put_node(node, "8", Stage::InUse));
        for (number, node) in ["a", "a", "b", "b"].into_iter().enumerate() {
            fixture.put_pod(&format!("web-{number}"), node, json!({}));
        }
        fixture
    }

    fn leader() -> Self {
        Self::new(Some(Event::Leading { memory: None }))
    }

    fn put(&mut self, kind: Kind, object: Value) {
        self.inbox.push(Event::Cluster(Change::Put(translate(kind, &object.to_string()).object)));
    }

    fn put_node(&mut self, name: &str, cpu: &str, stage: Stage) {
        let allocatable = json!({"cpu": cpu, "memory": "8Gi", "pods": "9"});
        let status = json!({"allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]});
        let json = json!({"metadata": {"name": name, "labels": {"plimsoll.dev/node-group": "all"}}, "status": status});
        let Object::Node(mut node) = translate(Kind::Node, &json.to_string()).object else { panic!() };
        node.marks.stage = stage;
        self.inbox.push(Event::Cluster(Change::Put(Object::Node(node))));
    }

    fn put_pod(&mut self, name: &str, node: &str, annotations: Value) {
        let owners = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": true}]);
        let metadata = json!({
            "namespace": "default", "name": name, "uid": name,
            "labels": {"app": "web"}, "annotations": annotations, "ownerReferences": owners,
        });
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        let spec = json!({"nodeName": node, "containers": containers("1")});
        self.put(Kind::Pod, json!({"metadata": metadata, "spec": spec, "status": status}));
    }

    fn put_budget(&mut self, allowed: u32) {
        let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": allowed});
        let (metadata, status) =
            (json!({"namespace": "default", "name": "web"}), json!({"disruptionsAllowed": allowed}));
        self.put(Kind::PodDisruptionBudget, json!({"metadata": metadata, "spec": spec, "status": status}));
    }

    fn put_autoscaler(&mut self, kind: ScalingKind, mut spec: Value, status: Value) {
        let reference = if kind == ScalingKind::Vpa { "targetRef" } else { "scaleTargetRef" };
        spec[reference] = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let object = json!({"metadata": {"name": "web", "uid": "1"}, "spec": spec, "status": status});
        let watched = translate_watched(kind, &object.to_string());
        assert!(watched.object.is_ok(), "{watched:?}");
        self.inbox.push(Event::Autoscalers(ScalingChange::Put(Box::new(watched))));
    }

    /// A PodScaler that wants one replica for each unit of load.
    fn scale_on(&mut self, load: f64) {
        let query = json!({"query": "jobs", "target": {"type": "AverageValue", "averageValue": 1}});
        let spec =
            json!({"minReplicas": 0, "maxReplicas": 9, "metrics": [{"type": "Prometheus", "prometheus": query}]});
        self.put_autoscaler(ScalingKind::PodScaler, spec, json!({}));
        self.load = load;
    }

    /// A VPA with another recommender's target.
    fn size_to(&mut self, cpu: &str, mode: &str) {
        let size = json!({"cpu": cpu});
        let recommended = json!([{"containerName": "app", "target": size, "lowerBound": size, "upperBound": size}]);
        let spec = json!({"recommenders": [{"name": "theirs"}], "updatePolicy": {"updateMode": mode}});
        self.put_autoscaler(
            ScalingKind::Vpa,
            spec,
            json!({"recommendation": {"containerRecommendations": recommended}}),
        );
    }

    fn pod(&self, name: &str) -> &Pod {
        self.engine.cluster().pods.get(&ObjectKey::new("default", name)).unwrap()
    }

    fn usual_answer(&self, call: &Call) -> Outcome {
        match call {
            Call::ListCloud(_) => Outcome::Listing(Ok(Default::default())),
            Call::ReadGroups => Outcome::Groups(Ok(StoredGroups { listing: Default::default(), memory: None })),
            Call::Pods(PodCall::ReadMetrics(queries)) => {
                let sample = Sample { milli: self.load * 1000.0, ..Sample::default() };
                let samples = queries.iter().map(|query| (query.clone(), Ok(vec![sample.clone()]))).collect();
                Outcome::Metrics(Metrics { samples, ..Metrics::default() })
            }
            Call::Pods(PodCall::ReadPod(key)) => {
                let (pod, restarts_on) = (self.pod(&key.name).clone(), vec![("app".into(), "cpu".into())]);
                Outcome::Pod(Ok(Box::new(LivePod { pod, version: "7".into(), restarts_on })))
            }
            _ => Outcome::Written(Ok(())),
        }
    }

    /// Steps every 100 ms.
    fn run(&mut self, seconds: u32) {
        for _ in 0..seconds * 10 {
            self.uptime += Duration::from_millis(100);
            let clock = Clock { wall: START + self.uptime, uptime: self.uptime };
            for action in self.engine.step(std::mem::take(&mut self.inbox), clock) {
                match action {
                    Action::Call(ticket, call) => {
                        let outcome = (self.answer)(&call).unwrap_or_else(|| self.usual_answer(&call));
                        self.inbox.push(Event::Done(ticket, outcome));
                        self.calls.extend(matches!(call, Call::Pods(_) | Call::Evict { .. }).then_some(call));
                    }
                    Action::Notify(Notice::Pods(notice)) => self.notices.push(notice),
                    Action::Notify(_) => {}
                }
            }
        }
    }

    /// The writes so far, in order and in a word each.
    fn writes(&self) -> Vec<String> {
        let describe = |call: &Call| match call {
            Call::Evict { pod, .. } => Some(format!("evict {}", pod.name)),
            Call::Pods(PodCall::Resize { pod, .. }) => Some(format!("resize {}", pod.name)),
            Call::Pods(PodCall::SetDeletionCost { pod, .. }) => Some(format!("cost {}", pod.name)),
            Call::Pods(PodCall::Scale { to, .. }) => Some(format!("scale {to}")),
            Call::Pods(PodCall::WriteStatus { status, .. }) => {
                let is_asleep = status.conditions.iter().any(|own| own.kind == SCALED_TO_ZERO && own.holds);
                Some(if is_asleep { "status asleep" } else { "status" }.into())
            }
            _ => None,
        };
        self.calls.iter().filter_map(describe).collect()
    }
}

#[test]
fn with_no_autoscaler_nothing_is_called_and_no_sync_is_due() {
    let mut fixture = Fixture::leader();
    fixture.run(20);
    assert_eq!((fixture.calls.len(), fixture.engine.sizers().is_some()), (0, true));
    assert_eq!(fixture.engine.next_wake(), fixture.uptime + fixture.engine.settings.general.scan_interval);
}

#[test]
fn a_sync_that_changes_nothing_writes_nothing_and_asks_for_no_plan() {
    let mut fixture = Fixture::leader();
    fixture.scale_on(4.0);
    fixture.run(5);
    let due = |fixture: &Fixture| fixture.engine.out.plan_timer.due(fixture.engine.settings.general.scan_interval);
    let (planned, reads) = (due(&fixture), fixture.calls.len());
    fixture.run(45);
    assert_eq!((due(&fixture), fixture.calls.len() - reads, fixture.writes()), (planned, 3, vec!["status".into()]));
}

#[test]
fn predicted_pods_reach_the_planner_and_go_with_their_autoscaler() {
    let mut fixture = Fixture::leader();
    fixture.scale_on(7.0);
    fixture.run(2);
    assert_eq!((fixture.writes(), fixture.engine.predicted.len()), (vec!["scale 7".into(), "status".into()], 3));
    let id = Id { kind: ScalingKind::PodScaler, key: ObjectKey::new("default", "web") };
    fixture.inbox.push(Event::Autoscalers(ScalingChange::Delete(id)));
    fixture.run(15);
    assert_eq!(fixture.engine.predicted, []);
}

#[test]
fn a_count_is_lowered_only_after_what_must_precede_it_is_written() {
    let first_writes = |is_busy: bool, answer| {
        let mut fixture = Fixture::leader();
        fixture.put_pod("web-2", "b", json!({"plimsoll.dev/busy": is_busy.to_string()}));
        fixture.scale_on(4.0);
        fixture.run(5);
        (fixture.load, fixture.answer, fixture.calls) = (0.0, answer, Vec::new());
        fixture.run(15);
        fixture.writes()
    };
    assert_eq!(first_writes(true, |_| None), ["cost web-2", "scale 1", "status"]);
    assert_eq!(first_writes(false, |_| None), ["status asleep", "scale 0", "status asleep"]);
    let refuses_writes: fn(&Call) -> _ =
        |call| matches!(call, Call::Pods(own) if !own.is_read()).then(|| refusal(ApiErrorKind::Forbidden));
    for is_busy in [true, false] {
        assert!(!first_writes(is_busy, refuses_writes).iter().any(|write| write.starts_with("scale")));
    }
}

#[test]
fn an_invalid_pod_scaler_says_so_in_its_status_and_keeps_its_record_of_a_zero() {
    let mut fixture = Fixture::leader();
    let statuses = |fixture: &mut Fixture| {
        fixture.run(40);
        let status = |call: Call| match call {
            Call::Pods(PodCall::WriteStatus { status, .. }) => Some(status),
            _ => None,
        };
        Vec::from_iter(fixture.calls.drain(..).filter_map(status))
    };
    let schedules = json!([{"window": "Sat,Sun Europe/Berln", "minReplicas": 1}]);
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let conditions = json!([{"type": SCALED_TO_ZERO, "status": "True"}, {"type": SCALING_ACTIVE, "status": "True"}]);
    let object = json!({
        "metadata": {"name": "web", "uid": "1", "generation": 2},
        "spec": {"scaleTargetRef": target, "maxReplicas": 9, "schedules": schedules},
        "status": {"conditions": conditions},
    });
    let watched = translate_watched(ScalingKind::PodScaler, &object.to_string());
    fixture.inbox.push(Event::Autoscalers(ScalingChange::Put(Box::new(watched))));
    let written = statuses(&mut fixture);
    let [status] = &written[..] else { panic!("{written:?}") };
    let shown = Vec::from_iter(status.conditions.iter().map(|own| (own.kind.as_str(), own.holds, own.reason.as_str())));
    assert_eq!(shown, [(SCALED_TO_ZERO, true, ""), (SCALING_ACTIVE, false, INVALID_SPEC)]);
    assert!(status.observed_generation == Some(2) && status.conditions[1].message.contains("window"), "{status:?}");

    fixture.scale_on(4.0);
    assert!(statuses(&mut fixture)[0].conditions.iter().all(|own| own.reason != INVALID_SPEC));
}

#[test]
fn a_dry_run_makes_the_leaders_calls_and_tells_of_each_new_count_once() {
    let mut fixture = Fixture::new(Some(Event::DryRun));
    fixture.answer = |call| (!call.needs_no_lease()).then_some(Outcome::Skipped);
    fixture.scale_on(7.0);
    fixture.size_to("2", "InPlace");
    fixture.run(40);
    assert_eq!(fixture.writes().iter().filter(|write| *write == "scale 7").count(), 3);
    assert!(
        matches!(
            fixture.notices[..],
            [PodNotice::WouldRescale { from: 4, to: 7, .. }, PodNotice::WouldUpdate { pods: 2, .. }]
        ),
        "{:?}",
        fixture.notices
    );
    assert!(fixture.engine.dry_run_status().is_some() && fixture.engine.predicted.len() == 3);
}

#[test]
fn a_standby_publishes_sizes_and_writes_nothing() {
    let mut fixture = Fixture::new(None);
    fixture.scale_on(7.0);
    fixture.size_to("20", "Recreate");
    fixture.run(40);
    let (_, sized) = fixture.engine.sizers().unwrap().size(fixture.pod("web-0")).unwrap();
    assert_eq!((sized.requests().cpu, fixture.calls.len()), (8000, 0));
}

#[test]
fn a_protected_pod_is_not_resized_if_that_would_restart_it() {
    let mut fixture = Fixture::leader();
    fixture.put_pod("web-0", "a", json!({"plimsoll.dev/busy": "true"}));
    fixture.size_to("2", "InPlace");
    fixture.run(5);
    assert_eq!(fixture.writes(), ["resize web-1"]);
}

#[test]
fn a_resize_leaves_a_drain_its_budget() {
    let evictions = |allowed, stage| {
        let mut fixture = Fixture::leader();
        fixture.put_node("b", "8", stage);
        fixture.put_budget(allowed);
        fixture.size_to("500m", "Recreate");
        fixture.run(5);
        fixture.writes().len()
    };
    assert_eq!([evictions(1, Stage::InUse), evictions(0, Stage::InUse)], [1, 0]);
    assert_eq!([evictions(3, Stage::Draining(START)), evictions(1, Stage::Draining(START))], [1, 0]);
}

#[test]
fn growth_in_place_leaves_a_drain_its_room() {
    let resizes_on_a = |cpu| {
        let mut fixture = Fixture::leader();
        fixture.put_node("a", cpu, Stage::InUse);
        fixture.put_node("b", "8", Stage::Draining(START));
        fixture.size_to("2", "InPlace");
        fixture.run(5);
        fixture.writes().contains(&"resize web-0".into())
    };
    assert_eq!([resizes_on_a("8"), resizes_on_a("4")], [true, false]);
}

#[test]
fn a_drain_leaves_a_resize_its_budget_and_its_room_until_they_show() {
    let mut fixture = Fixture::leader();
    fixture.put_budget(1);
    fixture.size_to("2", "Recreate");
    fixture.run(5);
    let may_drain = |fixture: &Fixture| {
        let Engine { out, cluster, now, .. } = &fixture.engine;
        out.disruptions.leaves_budget_for(fixture.pod("web-3"), &[], cluster, now.at)
    };
    let promised = |fixture: &Fixture| {
        Vec::from_iter(fixture.engine.predicted.iter().map(|pod| (pod.spec.requests.cpu, pod.policy.buys_nodes)))
    };
    assert_eq!(fixture.writes(), ["evict web-0"]);
    assert_eq!((may_drain(&fixture), promised(&fixture)), (false, vec![(2000, false)]));

    fixture.put_budget(2);
    fixture.put_pod("web-4", "a", json!({}));
    fixture.run(15);
    assert_eq!((may_drain(&fixture), promised(&fixture)), (true, vec![]));
}

#[test]
fn the_plan_gives_no_drain_the_room_of_a_replacement_and_buys_no_node_for_it() {
    let mut fixture = Fixture::leader();
    fixture.size_to("6", "Recreate");
    fixture.run(5);
    let Engine { cluster, settings, predicted, .. } = &mut fixture.engine;
    let spec = json!({"template": {"allocatable": {"cpu": "8", "memory": "8Gi"}}});
    cluster.put(translate(Kind::NodeGroup, &json!({"metadata": {"name": "all"}, "spec": spec}).to_string()).object);
    let inventory = Inventory::build_once(cluster, None, settings, START);
    let changes = |predicted: &[Pod]| {
        let plan = plan(&PlanInput { predicted, ..PlanInput::one_off(cluster, &inventory, settings, START) });
        (plan.launches().count(), plan.removals().count())
    };
    assert_eq!([changes(&[]), changes(predicted)], [(0, 1), (0, 0)]);
}

#[test]
fn a_refused_eviction_gives_its_room_back() {
    let mut fixture = Fixture::leader();
    fixture.answer = |call| matches!(call, Call::Evict { .. }).then(|| refusal(ApiErrorKind::TooManyRequests));
    fixture.size_to("2", "Recreate");
    fixture.run(20);
    assert_eq!((fixture.writes(), fixture.engine.predicted.len()), (vec!["evict web-0".into()], 0));
    assert!(matches!(fixture.notices[..], [PodNotice::Warning { reason: "FailedEviction", .. }]));
}
