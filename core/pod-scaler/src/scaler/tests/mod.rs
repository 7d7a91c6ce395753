//! Whole syncs in virtual time, against one Deployment whose controller makes pods at once.

mod counts;
mod floors;
mod invariants;
mod joint;
mod pod_level;
mod signals;
mod sizes;

use std::collections::BTreeSet;
use std::time::Duration;

use plimsoll_model::autoscaling::*;
use plimsoll_model::*;

use crate::*;

const GI: i64 = 1 << 30;
const WEB: &str = "web";

#[derive(Default)]
struct Nodes {
    /// What is free on an empty node of each group.
    rooms: Vec<Resources>,
    /// The memory that is free on the one Ready node.
    free_memory: i64,
}

impl Capacity for Nodes {
    fn rooms(&self, _: &Pod) -> Vec<Resources> {
        self.rooms.iter().map(|room| room.clone().with(keys::PODS, 110)).collect()
    }

    fn ready_nodes_for(&self, pod: &Pod, _: &Pod) -> Vec<Name> {
        (pod.spec.requests.memory <= self.free_memory).then(|| "ready".into()).into_iter().collect()
    }

    fn boot_time(&self, _: &[&Pod]) -> Option<Duration> {
        Some(Duration::from_secs(90))
    }
}

struct Fixture {
    scaler: Scaler,
    cluster: Cluster,
    nodes: Nodes,
    now: Time,
    /// Millicores shared among the pods, and bytes for each. `None` is an outage.
    usage: Option<(i64, i64)>,
    /// The answer to every query of another kind.
    answer: Result<Vec<f64>, ReadError>,
    pause: Pause,
    webhook_works: bool,
    resizes_work: bool,
    last: Decisions,
    /// Of the last round.
    sizings: Vec<Sizing>,
    updates: Vec<Method>,
    pods_made: u32,
}

fn key(name: &str) -> ObjectKey {
    ObjectKey::new("default", name)
}

fn amounts(cpu: i64, memory: i64) -> Stated {
    [(keys::CPU.into(), cpu), (keys::MEMORY.into(), memory)].into()
}

fn on_cpu(min: u32, max: u32, percent: i64) -> Horizontal {
    let source = Source::Resource { resource: keys::CPU.into(), container: None };
    Horizontal { min, max, metrics: vec![Metric::new(source, Goal::Utilization(percent))], ..Horizontal::default() }
}

fn on_query(min: u32, empty_is_zero: bool) -> Option<Horizontal> {
    let source = Source::Prometheus { query: "requests".into(), empty_is_zero };
    let metrics = vec![Metric::new(source, Goal::AverageValue(100_000))];
    Some(Horizontal { min, max: 50, metrics, ..Horizontal::default() })
}

/// Recommendations that another recommender put in the status.
fn fixed(mode: UpdateMode, target: Stated) -> Option<Vertical> {
    let (lower, upper, uncapped) = (target.clone(), target.clone(), target.clone());
    let recommended = vec![Recommendation { container: WEB.into(), target, lower, upper, uncapped }];
    Some(Vertical { mode, recommended, is_recommended_elsewhere: true, ..Vertical::default() })
}

impl Fixture {
    fn new(replicas: u32, requests: Stated) -> Self {
        Self::with(PodSettings { hpa: HpaMode::Own, vpa: VpaMode::Apply, ..PodSettings::default() }, replicas, requests)
    }

    fn with(settings: PodSettings, replicas: u32, requests: Stated) -> Self {
        let labels: Labels = [("app", WEB)].into_iter().collect();
        let containers = vec![Container { name: WEB.into(), requests, ..Container::default() }];
        let resources = Shared::new(PodResources { containers, ..PodResources::default() });
        let mut fixture = Self {
            scaler: Scaler::new(settings),
            cluster: Cluster::default(),
            nodes: Nodes { free_memory: 64 * GI, ..Nodes::default() },
            now: Time::from_seconds(1_800_000_000),
            usage: None,
            answer: Ok(Vec::new()),
            pause: Pause::Running,
            webhook_works: true,
            resizes_work: true,
            last: Decisions::default(),
            sizings: Vec::new(),
            updates: Vec::new(),
            pods_made: 0,
        };
        fixture.cluster.put(Object::Workload(Workload {
            kind: Kind::Deployment,
            key: key(WEB),
            owner: None,
            replicas,
            selector: Some(Selector::from(&labels)),
            template: PodTemplate { labels, resources, ..PodTemplate::default() },
            ..Workload::default()
        }));
        ScalingKind::ALL.into_iter().for_each(|kind| fixture.scaler.listed(kind, &BTreeSet::new()));
        fixture.make_pods();
        fixture
    }

    /// Each is younger than the last.
    fn add(&mut self, kind: ScalingKind, name: &str, horizontal: Option<Horizontal>, vertical: Option<Vertical>) {
        self.now = self.now + Duration::from_secs(1);
        let target = Target { group: "apps".into(), kind: "Deployment".into(), key: key(WEB) };
        let id = Id { kind, key: key(name) };
        let autoscaler = Autoscaler { id, uid: name.into(), created: self.now, target, horizontal, vertical };
        self.scaler.put(ScalingObject::Autoscaler(Box::new(autoscaler)));
    }

    fn workload(&mut self) -> &mut Workload {
        self.cluster.workloads.get_mut(&(Kind::Deployment, key(WEB))).unwrap()
    }

    /// The Deployment's own.
    fn pods(&self) -> Vec<&Pod> {
        self.cluster.pods.values().filter(|pod| pod.key.name.starts_with("web-")).collect()
    }

    /// Adds a running pod with the Deployment's labels and container, and another owner or none.
    fn add_lookalike(
        &mut self,
        name: &str,
        owner: Option<(&str, &str)>,
        requests: Stated,
    ) -> plimsoll_model::PodMut<'_> {
        let containers = vec![Container { name: WEB.into(), requests, ..Container::default() }];
        let since = Some(self.now - Duration::from_hours(1));
        let pod = Pod {
            key: key(name),
            uid: name.into(),
            labels: self.workload().template.labels.clone(),
            owner: owner.map(|(kind, name)| Shared::new(Owner { kind: kind.into(), name: name.into() })),
            placement: Placement::Bound("node".into()),
            phase: Phase::Running,
            ready: true,
            started: since,
            ready_since: since,
            ..Pod::default()
        };
        let resources = PodResources { containers, ..PodResources::default() };
        self.cluster.pods.insert(crate::predict::with_resources(pod, resources));
        self.cluster.pods.get_mut(&key(name)).unwrap()
    }

    fn set_count(&mut self, replicas: u32, surged_from: Option<u32>) {
        (self.workload().replicas, self.workload().surged_from) = (replicas, surged_from);
        self.make_pods();
    }

    /// One sync with no history, as in a plan.
    fn evaluate(self) -> Decisions {
        let (readings, pause) = (self.readings(), self.pause);
        let view = View { cluster: &self.cluster, capacity: &self.nodes, readings: &readings, pause, now: self.now };
        self.scaler.evaluate(&view, None)
    }

    fn edit_pods(&mut self, count: usize, edit: impl Fn(&mut PodPolicy)) {
        for key in Vec::from_iter(self.cluster.pods.keys().take(count).cloned()) {
            let mut pod = self.cluster.pods.get_mut(&key).unwrap();
            let mut policy = (*pod.policy).clone();
            edit(&mut policy);
            pod.policy = Shared::new(policy);
        }
    }

    fn make_pods(&mut self) {
        let workload = self.workload().clone();
        while self.pods().len() > workload.replicas as usize {
            let last = self.cluster.pods.keys().next_back().unwrap().clone();
            self.cluster.pods.remove(&last);
        }
        while self.pods().len() < workload.replicas as usize {
            self.pods_made += 1;
            let mut pod = self.cluster.replica_of(&workload, format!("web-{:05}", self.pods_made));
            let sized = self.last.sizers.size(&pod);
            if let Some((_, sized)) = sized.filter(|_| self.webhook_works) {
                pod = crate::predict::with_resources(pod, sized);
            }
            let since = Some(self.now - Duration::from_mins(1));
            self.cluster.put(Object::Pod(Pod {
                uid: pod.key.name.clone(),
                created: self.now,
                placement: Placement::Bound("node".into()),
                phase: Phase::Running,
                ready: true,
                started: since,
                ready_since: since,
                ..pod
            }));
        }
    }

    fn readings(&self) -> Readings {
        let mut readings = Readings::default();
        for pod in self.cluster.pods.values() {
            let Some((cpu, memory)) = self.usage else { break };
            let cpu = Some(cpu / self.pods().len().max(1) as i64);
            let containers = vec![ContainerUsage { name: WEB.into(), cpu, memory: Some(memory) }];
            readings.add_usage(PodUsage {
                key: pod.key.clone(),
                at: Some(self.now),
                containers,
                ..PodUsage::default()
            });
        }
        let sample = |value: &f64| Sample { milli: value * 1000.0, at: Some(self.now), ..Sample::default() };
        for query in self.scaler.queries(&self.cluster, &readings, self.now) {
            readings.samples.insert(query, self.answer.clone().map(|values| values.iter().map(sample).collect()));
        }
        readings
    }

    fn sync(&mut self) {
        self.now = self.now + self.scaler.settings.sync_period;
        let readings = self.readings();
        let (pause, now) = (self.pause, self.now);
        let view = View { cluster: &self.cluster, capacity: &self.nodes, readings: &readings, pause, now };
        let mut decisions = self.scaler.sync(&view);
        for verdict in decisions.verdicts.iter_mut().filter(|own| own.drives && own.desired != own.current) {
            self.scaler.rescaled(verdict, self.now);
            self.workload().replicas = verdict.desired;
        }
        for sizing in &decisions.sizings {
            for update in &sizing.updates {
                let succeeds = update.method == Method::Evict || self.resizes_work;
                self.scaler.updated(&sizing.id, update, succeeds, self.now);
                if succeeds {
                    self.updates.push(update.method);
                    let pod = self.cluster.pods.remove(&update.pod).filter(|_| update.method != Method::Evict);
                    pod.map(|pod| {
                        self.cluster.put(Object::Pod(crate::predict::with_resources(pod, update.sized.clone())))
                    });
                }
            }
        }
        if !decisions.sizings.is_empty() {
            self.sizings = decisions.sizings.clone();
        }
        self.last = decisions;
        self.make_pods();
    }

    fn run(&mut self, minutes: u64) {
        let end = self.now + Duration::from_mins(minutes);
        while self.now < end {
            self.sync();
        }
    }

    fn evictions(&self) -> usize {
        self.updates.iter().filter(|method| **method == Method::Evict).count()
    }

    /// The reason of a condition of the named autoscaler, if it has that status.
    fn reason(&self, name: &str, kind: &str, holds: bool) -> Option<&'static str> {
        let counts = self.last.verdicts.iter().map(|own| (&own.id, &own.conditions));
        let all = counts.chain(self.sizings.iter().map(|own| (&own.id, &own.conditions)));
        let condition = all.filter(|(id, _)| id.key.name == name).find_map(|(_, conditions)| conditions.get(kind))?;
        (condition.holds == holds).then_some(condition.reason)
    }
}
