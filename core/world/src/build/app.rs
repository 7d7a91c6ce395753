use std::time::Duration;

use plimsoll_model::{
    AffinityTerm, Budget, Container, Kind, Labels, Name, Object, Phase, Placement, Pod, PodGroup, PodGroupRef,
    PodPolicy, PodResources, PodSpec, PodTemplate, Protection, Requirement, Retries, Selector, Share, SpreadConstraint,
    Time, Toleration, Workload, keys,
};

use super::key_of;
use crate::{PodBehaviour, World};

/// A workload whose pods are labelled `app=NAME`. Unless told otherwise it is a Deployment of one replica that
/// requests 100m and 128Mi.
#[derive(Clone, Debug)]
pub struct App {
    workload: Workload,
    behaviour: PodBehaviour,
    budget: Option<Budget>,
    pod_group: Option<PodGroup>,
    running_on: Vec<Name>,
    completions: Option<u32>,
}

impl App {
    pub fn new(name: &str) -> Self {
        let key = key_of(name);
        let labels: Labels = [("app", key.name.clone())].into_iter().collect();
        let containers = vec![Container { name: "main".into(), ..Container::default() }];
        let resources = PodResources { containers, ..PodResources::default() }.into();
        let workload = Workload {
            key,
            replicas: 1,
            selector: Some(Selector::from(&labels)),
            template: PodTemplate { labels, resources, ..PodTemplate::default() },
            ..Workload::default()
        };
        Self::of(workload).cpu(100).memory(128)
    }

    pub(crate) fn of(workload: Workload) -> Self {
        Self {
            workload,
            behaviour: PodBehaviour::default(),
            budget: None,
            pod_group: None,
            running_on: Vec::new(),
            completions: None,
        }
    }

    pub fn into_template(self) -> PodTemplate {
        self.workload.template
    }

    pub fn kind(self, kind: Kind) -> Self {
        self.workload(|workload| workload.kind = kind)
    }

    pub fn replicas(self, replicas: u32) -> Self {
        self.workload(|workload| workload.replicas = replicas)
    }

    /// One replica is already running on each of these nodes, whether or not it fits. This sets the replica count.
    pub fn on<'a>(mut self, nodes: impl IntoIterator<Item = &'a str>) -> Self {
        self.running_on = nodes.into_iter().map(Name::from).collect();
        let count = self.running_on.len() as u32;
        self.replicas(count)
    }

    /// The amount is in millicores.
    pub fn cpu(self, cpu: i64) -> Self {
        self.request(keys::CPU, cpu)
    }

    /// The amount is in MiB.
    pub fn memory(self, mebibytes: i64) -> Self {
        self.request(keys::MEMORY, mebibytes.saturating_mul(1 << 20))
    }

    pub fn request(self, resource: &str, amount: i64) -> Self {
        self.container(|container| container.requests.extend([(resource.into(), amount)]))
    }

    pub fn node_selector(self, key: &str, value: &str) -> Self {
        self.spec(|spec| spec.node_selector.0.push(Requirement::equals(key, value)))
    }

    pub fn tolerates(self, taint: &str) -> Self {
        self.spec(|spec| spec.tolerations.push(Toleration { key: Some(taint.into()), ..Toleration::default() }))
    }

    pub fn tolerates_everything(self) -> Self {
        self.spec(|spec| spec.tolerations.push(Toleration::default()))
    }

    /// Makes it a Job that survives this many failed pods.
    pub fn job(self, retries: u32) -> Self {
        self.kind(Kind::Job).workload(|job| job.retries = Some(Retries { left: retries, per_index: None }))
    }

    /// Makes it a Job whose pods each succeed after `time`, and which ends once `completions` of them have.
    pub fn ends_after(mut self, time: Duration, completions: u32) -> Self {
        self.completions = Some(completions);
        self.kind(Kind::Job).behaviour(|behaviour| behaviour.runs_for = Some(time))
    }

    /// Adds a `DoNotSchedule` constraint with a `maxSkew` of 1.
    pub fn spread_over(self, topology_key: &str) -> Self {
        let constraint = SpreadConstraint {
            topology_key: topology_key.into(),
            max_skew: 1,
            min_domains: 1,
            required: true,
            selector: self.workload.selector.clone(),
            honours_affinity: true,
            honours_taints: false,
        };
        self.spec(|spec| spec.spread.push(constraint))
    }

    /// Adds a required anti-affinity to its own pods.
    pub fn one_per(self, topology_key: &str) -> Self {
        let selector = self.workload.selector.clone();
        let term = AffinityTerm { topology_key: topology_key.into(), selector, ..AffinityTerm::default() };
        self.spec(|spec| spec.anti_affinity.push(term))
    }

    /// Its pods name a PodGroup of scheduler-plugins, which has the app's name and is added with it.
    pub fn gang(mut self, minimum: u32, topology_key: Option<&str>) -> Self {
        let (kind, key) = (Kind::CoschedulingPodGroup, self.workload.key.clone());
        let named = PodGroupRef { kind, name: key.name.clone(), part: Default::default() };
        let (minimums, topology_key) = (vec![(Name::default(), minimum)], topology_key.map(Name::from));
        self.pod_group = Some(PodGroup { kind, key, created: Time::default(), minimums, topology_key, entry: None });
        self.policy(|policy| policy.pod_group = Some(named))
    }

    /// Annotates its pods `safe-to-evict: "false"`.
    pub fn protected(self) -> Self {
        let annotation = "cluster-autoscaler.kubernetes.io/safe-to-evict=false".into();
        self.policy(|policy| policy.protection = Some(Protection { annotation, until: None }))
    }

    /// Adds a PodDisruptionBudget of the app's name.
    pub fn min_available(self, share: Share) -> Self {
        self.budget(|budget| budget.min_available = Some(share))
    }

    /// Adds a PodDisruptionBudget of the app's name.
    pub fn max_unavailable(self, share: Share) -> Self {
        self.budget(|budget| budget.max_unavailable = Some(share))
    }

    pub fn starts_in(self, time: Duration) -> Self {
        self.behaviour(|behaviour| behaviour.starts_in = time)
    }

    /// Its pods have this grace period, and use all of it.
    pub fn stops_in(self, time: Duration) -> Self {
        self.behaviour(|behaviour| behaviour.stops_in = time).policy(|policy| policy.grace_period = time)
    }

    pub fn behaviour(mut self, edit: impl FnOnce(&mut PodBehaviour)) -> Self {
        edit(&mut self.behaviour);
        self
    }

    pub fn budget(mut self, edit: impl FnOnce(&mut Budget)) -> Self {
        let (key, selector) = (self.workload.key.clone(), self.workload.selector.clone());
        edit(self.budget.get_or_insert(Budget { key, selector, ..Budget::default() }));
        self
    }

    pub fn workload(mut self, edit: impl FnOnce(&mut Workload)) -> Self {
        edit(&mut self.workload);
        self
    }

    pub fn spec(mut self, edit: impl FnOnce(&mut PodSpec)) -> Self {
        let mut spec = (*self.workload.template.spec).clone();
        edit(&mut spec);
        self.workload.template.spec = spec.into();
        self
    }

    pub fn policy(mut self, edit: impl FnOnce(&mut PodPolicy)) -> Self {
        let mut policy = (*self.workload.template.policy).clone();
        edit(&mut policy);
        self.workload.template.policy = policy.into();
        self
    }

    pub fn container(mut self, edit: impl FnOnce(&mut Container)) -> Self {
        let mut resources = (*self.workload.template.resources).clone();
        resources.containers.first_mut().map(edit);
        self.workload.template.resources = resources.into();
        self
    }
}

impl World {
    /// Its pods exist when this returns, and the scheduler sees them once time passes.
    pub fn add_app(&mut self, app: App) {
        let App { mut workload, behaviour, budget, pod_group, running_on, completions } = app;
        if let Some(group) = pod_group {
            self.api.put(Object::PodGroup(PodGroup { created: self.now(), ..group }));
        }
        if let Some(completions) = completions {
            workload.replicas = workload.replicas.min(completions);
            self.api.completions_left.insert(workload.key.clone(), completions);
        }
        self.behaviours.insert(workload.key.clone(), behaviour);
        for (ordinal, node) in running_on.into_iter().enumerate() {
            let pod = self.api.cluster.replica_of(&workload, format!("{}-{ordinal}", workload.key.name));
            self.create_pod(Pod { placement: Placement::Bound(node), phase: Phase::Running, ready: true, ..pod });
        }
        self.api.put(Object::Workload(workload));
        budget.into_iter().for_each(|budget| self.api.put(Object::Budget(budget)));
        self.run_controllers();
    }
}
