//! Pods and pod templates.

use std::time::Duration;

use plimsoll_model::{
    ContainerKind, Incidents, Kind, MemoryEviction, Name, NodeAffinity, NodeTerm, Object, ObjectKey, Operator, Phase,
    Placement, Pod, PodPolicy, PodResources, PodSpec, PodTemplate, PodVolume, Quantity, ResizeState, Role, Shared,
    Time, keys,
};

use super::annotations::{OUR_NOMINATION, SAFE_LOCAL_VOLUMES};
use super::constraints::{Affinity, Spread, TolerationView};
use super::containers::{ContainerStatus, ContainerView, Requirements};
use super::device_claims::PodClaimView;
use super::gangs::{self, NativeRef};
use super::meta::{Condition, condition, holds, resources, stated};
use super::pod_volumes::PodVolumeView;
use super::selector::equal_to;
use super::{Classes, Metadata, View, mistakes, policy};
use crate::json::{At, Map, Present, Result, Scalar, each, views};

views! {
    pub(super) struct PodView<'a> {
        metadata: Metadata<'a>,
        spec: Spec<'a>,
        status: Status<'a>,
    }

    pub(super) struct TemplateView<'a> {
        pub metadata: Metadata<'a>,
        spec: Spec<'a>,
    }

    struct Spec<'a> {
        node_name: Scalar<'a>,
        init_containers: Vec<ContainerView<'a>>,
        containers: Vec<ContainerView<'a>>,
        resources: Requirements<'a>,
        overhead: Map<'a>,
        host_network: Scalar<'a>,
        priority: Scalar<'a>,
        priority_class_name: Scalar<'a>,
        preemption_policy: Scalar<'a>,
        runtime_class_name: Scalar<'a>,
        scheduler_name: Scalar<'a>,
        scheduling_gates: Vec<Present>,
        resource_claims: Vec<PodClaimView<'a>>,
        scheduling_group: NativeRef<'a>,
        workload_ref: NativeRef<'a>,
        tolerations: Vec<TolerationView<'a>>,
        node_selector: Map<'a>,
        affinity: Affinity<'a>,
        topology_spread_constraints: Vec<Spread<'a>>,
        volumes: Vec<PodVolumeView<'a>>,
        termination_grace_period_seconds: Scalar<'a>,
    }

    struct Status<'a> {
        phase: Scalar<'a>,
        message: Scalar<'a>,
        start_time: Scalar<'a>,
        nominated_node_name: Scalar<'a>,
        conditions: Vec<Condition<'a>>,
        init_container_statuses: Vec<ContainerStatus<'a>>,
        container_statuses: Vec<ContainerStatus<'a>>,
        resources: Option<Requirements<'a>>,
        allocated_resources: Map<'a>,
    }
}

pub(super) const PREEMPTION_POLICIES: [(&str, bool); 3] =
    [("", false), ("PreemptLowerPriority", false), ("Never", true)];

const PHASES: [(&str, Phase); 5] = [
    ("Pending", Phase::Pending),
    ("Running", Phase::Running),
    ("Succeeded", Phase::Succeeded),
    ("Failed", Phase::Failed),
    ("Unknown", Phase::Running),
];

impl View for PodView<'_> {
    fn metadata(&self) -> &Metadata<'_> {
        &self.metadata
    }

    fn translate(&self, _: Kind, key: ObjectKey) -> Result<Object> {
        let Self { metadata, status, .. } = self;
        let started = status.start_time.parsed("status.startTime")?;
        let Parts { mut spec, mut resources, volumes, mut policy } = self.spec.parts(metadata, started).at("spec")?;
        resources.default_requests_to_limits();
        status.add_resizes(&mut resources).at("status")?;
        spec.requests = resources.requests();

        let owner = metadata.controller();
        let mut destined = None;
        if owner.as_ref().is_some_and(|owner| owner.is_a("DaemonSet")) {
            policy.role = Role::Daemon;
            destined = take_node_pin(&mut spec);
        }
        let placement = self.placement(destined);
        // A hand-written pod with a node and no status is taken to be running there.
        let presumed = *status == Status::default() && metadata.resource_version.is_empty();
        let presumed = presumed && matches!(placement, Placement::Bound(_));
        Ok(Object::Pod(Pod {
            key,
            uid: metadata.uid.name(),
            labels: metadata.labels.labels(),
            spec: Shared::new(spec),
            resources: Shared::new(resources),
            volumes,
            owner,
            predicted_by: None,
            policy: Shared::new(policy),
            created: metadata.created()?.unwrap_or_default(),
            placement,
            phase: match status.phase.stated() {
                Some(_) => status.phase.one_of("status.phase", &PHASES)?,
                None if presumed => Phase::Running,
                None => Phase::Pending,
            },
            ready: presumed || holds(&status.conditions, "Ready"),
            deleting: metadata.deleting()?,
            started,
            ready_since: condition(&status.conditions, "Ready").map(Condition::since).transpose()?.flatten(),
            incidents: status.incidents()?,
        }))
    }

    fn awaits_admission(&self) -> Option<Classes> {
        // The API server would have filled in the priority.
        let unresolved = self.spec.priority.is_empty() && !self.spec.priority_class_name.is_empty();
        (self.metadata.is_manifest() || unresolved).then(|| Classes {
            priority: self.spec.priority_class_name.stated_name(),
            runtime: self.spec.runtime_class_name.stated_name(),
        })
    }
}

impl PodView<'_> {
    fn placement(&self, destined: Option<Name>) -> Placement {
        let verdict = condition(&self.status.conditions, "PodScheduled");
        if let Some(node) = self.spec.node_name.stated_name() {
            Placement::Bound(node)
        } else if !self.spec.scheduling_gates.is_empty() {
            Placement::Gated
        } else if let Some(node) = destined.or_else(|| self.status.nominated_node_name.stated_name()) {
            let is_ours = self.metadata.annotations.get(OUR_NOMINATION).is_some_and(|own| **own == *node.as_str());
            if is_ours { Placement::Steered(node) } else { Placement::Nominated(node) }
        } else if verdict.is_some_and(|verdict| verdict.status.is("false") && verdict.reason.is("Unschedulable")) {
            Placement::Unschedulable
        } else {
            Placement::Unjudged
        }
    }
}

/// Removes the affinity by which the DaemonSet controller sends a pod to its node, so that a
/// DaemonSet's pods share one spec. Returns that node.
fn take_node_pin(spec: &mut PodSpec) -> Option<Name> {
    let terms = &mut spec.node_affinity.as_mut()?.0;
    let [Operator::In(nodes)] = terms.first()?.name.as_slice() else { return None };
    let node = nodes.first().cloned();
    terms.iter_mut().for_each(|term| term.name.clear());
    if terms.iter().any(|term| term.labels.0.is_empty()) {
        spec.node_affinity = None;
    }
    node
}

impl Status<'_> {
    fn incidents(&self) -> Result<Option<Box<Incidents>>> {
        let sidecars = each("status.initContainerStatuses", &self.init_container_statuses, ContainerStatus::oom_kill)?;
        let main = each("status.containerStatuses", &self.container_statuses, ContainerStatus::oom_kill)?;
        let oom_kills = sidecars.into_iter().chain(main).flatten().collect();
        let incidents = Incidents { oom_kills, memory_eviction: self.memory_eviction()?, resize: self.resize()? };
        Ok((incidents != Incidents::default()).then(|| Box::new(incidents)))
    }

    /// The kubelet's message has the figures that the VPA reads from an Event, so no Events need be watched.
    fn memory_eviction(&self) -> Result<Option<MemoryEviction>> {
        let Some(details) = self.message.strip_prefix("The node was low on resource: memory.") else { return Ok(None) };
        let container = |sentence: &str| {
            let (name, rest) = sentence.split_once(" was using ")?;
            let used = rest.split(',').next()?.parse::<Quantity>().ok().filter(|own| !own.is_negative())?;
            Some((Name::from(name), used.amount_of(keys::MEMORY)))
        };
        let used: Vec<_> = details.split(" Container ").skip(1).filter_map(container).collect();
        let end = condition(&self.conditions, "DisruptionTarget").or(condition(&self.conditions, "Ready"));
        let at = end.map(Condition::since).transpose()?.flatten();
        Ok(at.filter(|_| !used.is_empty()).map(|at| MemoryEviction { at, used }))
    }

    fn resize(&self) -> Result<Option<(ResizeState, Time)>> {
        let holding = |name| condition(&self.conditions, name).filter(|condition| condition.status.is("true"));
        let (state, condition) = match (holding("PodResizePending"), holding("PodResizeInProgress")) {
            (Some(pending), _) if pending.reason.is("Infeasible") => (ResizeState::Infeasible, pending),
            (Some(pending), _) => (ResizeState::Deferred, pending),
            (None, Some(running)) if running.reason.is("Error") => (ResizeState::Failed, running),
            (None, Some(running)) => (ResizeState::InProgress, running),
            (None, None) => return Ok(None),
        };
        Ok(Some((state, condition.since()?.unwrap_or_default())))
    }

    fn add_resizes(&self, resources: &mut PodResources) -> Result<()> {
        let pending = condition(&self.conditions, "PodResizePending");
        let infeasible = pending.is_some_and(|pending| pending.reason.is("Infeasible"));
        for (field, statuses) in
            [("initContainerStatuses", &self.init_container_statuses), ("containerStatuses", &self.container_statuses)]
        {
            each(field, statuses, |status| {
                let mut resizable = resources.containers.iter_mut().filter(|own| own.kind != ContainerKind::Init);
                if let Some(container) = resizable.find(|container| container.name == *status.name) {
                    container.resize = status.resize(container, infeasible)?;
                }
                Ok(())
            })?;
        }
        if let Some(running) = self.resources.as_ref().filter(|_| !resources.pod_requests.is_empty()) {
            resources.pod_resize = running.resize(&self.allocated_resources, &resources.pod_requests, infeasible)?;
        }
        Ok(())
    }
}

impl TemplateView<'_> {
    pub fn template(&self) -> Result<PodTemplate> {
        let Parts { mut spec, resources, volumes, policy } = self.spec.parts(&self.metadata, None).at("spec")?;
        spec.requests = resources.requests();
        if let Some(node) = self.spec.node_name.stated_name() {
            let terms = &mut spec.node_affinity.get_or_insert_with(|| NodeAffinity(vec![NodeTerm::default()])).0;
            terms.iter_mut().for_each(|term| term.name.push(Operator::In(vec![node.clone()])));
        }
        Ok(PodTemplate {
            labels: self.metadata.labels.labels(),
            spec: Shared::new(spec),
            resources: Shared::new(resources),
            volumes,
            policy: Shared::new(policy),
            priority_class: self.spec.priority_class_name.stated_name(),
            runtime_class: self.spec.runtime_class_name.stated_name(),
            host_network: self.spec.host_network.flag("spec.hostNetwork")?,
            node_name: self.spec.node_name.stated_name(),
        })
    }
}

/// What pods and templates have in common, before it is interned. `spec.requests` is not yet set.
struct Parts {
    spec: PodSpec,
    resources: PodResources,
    volumes: Box<[PodVolume]>,
    policy: PodPolicy,
}

impl Spec<'_> {
    fn parts(&self, metadata: &Metadata<'_>, started: Option<Time>) -> Result<Parts> {
        let mut spec = PodSpec {
            priority: self.priority.number("priority", i32::MIN..=i32::MAX)?.unwrap_or(0),
            never_preempts: self.preemption_policy.one_of("preemptionPolicy", &PREEMPTION_POLICIES)?,
            tolerations: each("tolerations", &self.tolerations, TolerationView::toleration)?,
            node_selector: equal_to(&self.node_selector),
            spread: each("topologySpreadConstraints", &self.topology_spread_constraints, |spread| {
                spread.constraint(&metadata.labels)
            })?,
            scheduler: self.scheduler_name.stated().filter(|name| *name != "default-scheduler").map(Name::from),
            claims: each("resourceClaims", &self.resource_claims, PodClaimView::claim)?,
            unmodelled: self.unmodelled().map(Name::from),
            ..PodSpec::default()
        };
        let unmerged = metadata.resource_version.is_empty().then_some(&metadata.labels);
        self.affinity.add_to(&mut spec, unmerged).at("affinity")?;

        let host_network = self.host_network.flag("hostNetwork")?;
        let mut read = |view: &ContainerView<'_>, kind| {
            if kind != ContainerKind::Init {
                spec.host_ports.extend(view.host_ports(host_network)?);
            }
            view.container(kind)
        };
        let mut containers = each("initContainers", &self.init_containers, |view| read(view, view.init_kind()))?;
        containers.append(&mut each("containers", &self.containers, |view| read(view, ContainerKind::Main))?);
        let resources = PodResources {
            containers,
            pod_requests: stated("resources.requests", &self.resources.requests)?,
            pod_limits: stated("resources.limits", &self.resources.limits)?,
            pod_resize: None,
            overhead: resources("overhead", &self.overhead)?,
        };
        let volumes = each("volumes", &self.volumes, PodVolumeView::volumes)?.into_iter().flatten().collect();
        Ok(Parts { spec, resources, volumes, policy: self.policy(metadata, started)? })
    }

    fn policy(&self, metadata: &Metadata<'_>, started: Option<Time>) -> Result<PodPolicy> {
        let annotations = &metadata.annotations;
        let mut policy = policy::from_annotations(annotations, started);
        policy.mistake = mistakes::POD.mistake_in(metadata);
        policy.pod_group = gangs::pod_group(metadata, &self.scheduling_group, &self.workload_ref);
        policy.consumes = gangs::consumed_request(metadata);
        let is_safe = |volume: &str| {
            annotations.get(SAFE_LOCAL_VOLUMES).is_some_and(|safe| safe.split(',').any(|name| name.trim() == volume))
        };
        let local = self.volumes.iter().find(|volume| volume.is_local() && !is_safe(&volume.name));
        policy.local_storage = local.map(|volume| volume.name.name());
        let grace = &self.termination_grace_period_seconds;
        if let Some(seconds) = grace.number("terminationGracePeriodSeconds", i64::MIN..=i64::MAX)? {
            // Kubernetes takes a negative period as one second.
            policy.grace_period = Duration::from_secs(u64::try_from(seconds).unwrap_or(1).min(u32::MAX.into()));
        }
        Ok(policy)
    }

    fn unmodelled(&self) -> Option<&'static str> {
        if self.containers.iter().chain(&self.init_containers).any(ContainerView::restarts_all_containers) {
            Some("a RestartAllContainers rule, for nodes that declare that feature")
        } else {
            self.tolerations.iter().any(TolerationView::is_numeric).then_some("a toleration with the operator Gt or Lt")
        }
    }
}
