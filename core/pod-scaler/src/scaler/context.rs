//! Each autoscaler with its target's scale and pods, worked out once for a sync.

use std::borrow::Cow;
use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;

use plimsoll_model::autoscaling::{Autoscaler, CronJob, Id, PodSettings, ScalingKind, VpaMode};
use plimsoll_model::{Cluster, Kind, Name, ObjectKey, Operator, Pod, QuotaRoom, Requirement, Selector, Time};
use rustc_hash::FxHashMap;

use crate::ownership::owns;
use crate::readings::ScaleError;
use crate::view::Namespace;
use crate::{Readings, View};

pub(super) struct TargetScale<'a> {
    /// It is `None` for a kind without a count, such as a DaemonSet.
    pub replicas: Option<u32>,
    /// `status.replicas`, where the pods do not show it.
    pub existing: Option<u32>,
    /// One of the replicas was added for a drain.
    pub is_surged: bool,
    pub selector: Option<&'a Selector>,
}

pub(super) struct Entry<'a> {
    pub autoscaler: &'a Autoscaler,
    pub scale: Result<TargetScale<'a>, ScaleError>,
    pub selector: Option<Cow<'a, Selector>>,
    /// Every pod that the selector matches.
    pub matching: Vec<&'a Pod>,
    /// The watch of its kind is stale, so it may have been changed or deleted.
    pub is_stale: bool,
}

impl<'a> Entry<'a> {
    pub fn owned(&self, cluster: &Cluster) -> Vec<&'a Pod> {
        // Replicas come in runs, and each owner needs looking up once.
        let runs = self.matching.chunk_by(|a, b| a.owner == b.owner && a.labels == b.labels);
        let own = runs.filter(|run| run.first().is_some_and(|pod| owns(&self.autoscaler.target, pod, cluster)));
        own.flatten().copied().collect()
    }

    /// The pods whose usage is the target's. Where none can be traced to it, as in files or under custom
    /// controllers, those count that are not plainly another workload's.
    pub fn measured(&self, cluster: &Cluster) -> Vec<&'a Pod> {
        let mut pods = self.owned(cluster);
        if pods.is_empty() {
            let is_built_in = self.autoscaler.target.workload(cluster).is_some();
            let is_foreign = |pod: &Pod| {
                pod.owner.as_ref().is_some_and(|owner| {
                    owner.kind == "Job" || (is_built_in && cluster.workload(&pod.key.namespace, owner).is_some())
                })
            };
            pods.extend(self.matching.iter().filter(|pod| !is_foreign(pod)));
        }
        pods
    }

    pub fn replicas(&self, cluster: &Cluster) -> Vec<&'a Pod> {
        let mut pods = self.measured(cluster);
        pods.retain(|pod| !pod.is_finished());
        pods
    }
}

pub(super) struct SyncContext<'a> {
    pub view: &'a View<'a>,
    pub settings: &'a PodSettings,
    /// The active autoscalers, oldest first.
    pub entries: Vec<Entry<'a>>,
    pub namespaces: BTreeMap<Name, Namespace<'a>>,
    /// Every autoscaler, active or not, by target.
    by_target: FxHashMap<(&'a Name, &'a ObjectKey), Vec<&'a Autoscaler>>,
    quota_rooms: RefCell<BTreeMap<Name, QuotaRoom<'a>>>,
}

impl<'a> SyncContext<'a> {
    pub fn new(
        view: &'a View<'a>,
        settings: &'a PodSettings,
        autoscalers: &'a BTreeMap<Id, Autoscaler>,
        stale: &BTreeMap<ScalingKind, Time>,
        wanted: impl Fn(&Autoscaler) -> bool,
    ) -> Self {
        let mut all: Vec<_> = autoscalers.values().collect();
        all.sort_by_key(|autoscaler| autoscaler.seniority());
        let mut by_target = FxHashMap::<_, Vec<_>>::default();
        all.iter().for_each(|autoscaler| by_target.entry(autoscaler.target.identity()).or_default().push(*autoscaler));
        all.retain(|autoscaler| settings.evaluates(autoscaler.id.kind) && wanted(autoscaler));

        let namespaces = Namespace::index_all(view, all.iter().map(|autoscaler| &autoscaler.id.key.namespace));
        let entry = |autoscaler: &'a Autoscaler| {
            let scale = scale_of(autoscaler, view.cluster, view.readings);
            let stated = scale.as_ref().ok().and_then(|scale| scale.selector);
            let selector = selector_of_runs(autoscaler, view.cluster).map(Cow::Owned).or(stated.map(Cow::Borrowed));
            let selector = selector.filter(|selector| !selector.0.is_empty());
            let index = namespaces.get(&autoscaler.id.key.namespace).zip(selector.as_ref());
            Entry {
                autoscaler,
                scale,
                is_stale: stale.contains_key(&autoscaler.id.kind),
                matching: index.map(|(index, selector)| index.select(selector)).unwrap_or_default(),
                selector,
            }
        };
        let entries = all.into_iter().map(entry).collect();
        Self { view, settings, entries, namespaces, by_target, quota_rooms: RefCell::default() }
    }

    /// The autoscalers with this one's target, oldest first, itself included.
    pub fn peers(&self, autoscaler: &'a Autoscaler) -> &[&'a Autoscaler] {
        self.by_target.get(&autoscaler.target.identity()).map_or(&[], Vec::as_slice)
    }

    /// Whether the API server sends the webhook this namespace's pods.
    pub fn has_webhook(&self, namespace: &Name) -> bool {
        self.settings.vpa == VpaMode::Apply && self.settings.webhook_covers(namespace, self.view.cluster)
    }

    /// What the namespace's quotas have left, after what this sync has taken.
    pub fn quota_room(&self, namespace: &Name) -> RefMut<'_, QuotaRoom<'a>> {
        RefMut::map(self.quota_rooms.borrow_mut(), |all| {
            all.entry(namespace.clone()).or_insert_with(|| QuotaRoom::of(self.view.cluster, namespace))
        })
    }
}

pub(super) fn scale_of<'a>(
    autoscaler: &Autoscaler,
    cluster: &'a Cluster,
    readings: &'a Readings,
) -> Result<TargetScale<'a>, ScaleError> {
    let target = &autoscaler.target;
    if let Some(workload) = target.workload(cluster) {
        let replicas = Some(workload.replicas).filter(|_| !matches!(workload.kind, Kind::DaemonSet | Kind::Job));
        let is_surged = workload.is_surged();
        return Ok(TargetScale { replicas, existing: None, is_surged, selector: workload.selector.as_ref() });
    }
    match readings.scales.get(target) {
        Some(Ok(scale)) => Ok(TargetScale {
            replicas: Some(scale.replicas),
            existing: Some(scale.existing),
            is_surged: false,
            selector: scale.selector.as_ref(),
        }),
        Some(Err(error)) => Err(ScaleError::Read(target.clone(), error.clone())),
        None => Err(ScaleError::NotFound(target.clone())),
    }
}

/// The first pod of a run comes before a sync has seen its Job, whose own selector holds that one Job's uid. So the pods
/// are selected by the label that names their Job, and their owners tell which are a CronJob's.
fn selector_of_runs(autoscaler: &Autoscaler, cluster: &Cluster) -> Option<Selector> {
    let (target, label) = (&autoscaler.target, CronJob::NAME_LABELS[0]);
    let is_labelled = || target.workload(cluster).is_none_or(|job| job.template.labels.get(label).is_some());
    let requirement = match target.kind.as_str() {
        "CronJob" => Requirement { key: label.into(), operator: Operator::Exists },
        "Job" if target.is_in_built_in_group() && is_labelled() => Requirement::equals(label, target.key.name.clone()),
        _ => return None,
    };
    autoscaler.vertical.is_some().then(|| Selector(vec![requirement]))
}
