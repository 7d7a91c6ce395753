//! Finds out whether a new pod must be kept off spot nodes.
//!
//! A watch may not yet show the eviction that a new pod makes up for, so its siblings are read from the API server. A pod
//! goes unpinned only if enough pinned ones are stored there. Whatever else happens pins too many, and never too few.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use plimsoll_model::{Cluster, Kind, ObjectKey, Pod, Requirement, Siblings, Workload, demand_key, keys};
use plimsoll_objects::translate;
use tokio::time::{Instant, sleep};

use super::owners::add;
use crate::api::{Api, Collection, Failure, Page, within};
use crate::logging::WarnOnce;

/// The API server waits three seconds for the webhook.
const DEADLINE: Duration = Duration::from_secs(2);
/// A pinned pod that is not stored after this long is taken to have been refused.
const STORING: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(50);

pub struct Pinning {
    pub api: Api,
    /// The controllers whose pods are being admitted, each with the time of its last one.
    controllers: Mutex<HashMap<String, (Instant, SharedAdmissions)>>,
    warning: WarnOnce,
}

type SharedAdmissions = Arc<tokio::sync::Mutex<Admissions>>;

#[derive(Default)]
struct Admissions {
    /// The last read, and when it began. It serves every pod that was already waiting then.
    read: Option<(Instant, Cluster)>,
    /// When a pod was last pinned, and how many there are once it is stored.
    promised: Option<(Instant, u32)>,
}

impl Pinning {
    pub fn new(api: Api) -> Self {
        Self { api, controllers: Mutex::default(), warning: WarnOnce::default() }
    }

    pub async fn pins(&self, pod: &Pod, is_dry_run: bool) -> bool {
        // The API server asks again about a pod that a later webhook has changed.
        if pod.share_to_pin().is_none() || pod.is_pinned() {
            return pod.share_to_pin().is_some();
        }
        let decided = within(DEADLINE, self.decide(pod, is_dry_run)).await;
        let describe =
            |failure: &Failure| format!("New pods are pinned to on-demand nodes without being counted: {failure}");
        self.warning.about(decided, describe).unwrap_or(true)
    }

    async fn decide(&self, pod: &Pod, is_dry_run: bool) -> Result<bool, Failure> {
        let admissions = self.admissions_of(pod);
        loop {
            let asked = Instant::now();
            let mut own = admissions.lock().await;
            let read = match own.read.take().filter(|(began, _)| *began > asked) {
                Some(read) => read,
                None => (Instant::now(), self.read(pod).await?),
            };
            let stored = own.read.insert(read).1.siblings_of(pod);
            if !stored.pins(pod) {
                return Ok(false);
            }
            let promised = own.promised.filter(|(at, _)| at.elapsed() < STORING).map_or(0, |(_, count)| count);
            let expected = Siblings { pinned: stored.pinned.max(promised), ..stored };
            if expected.pins(pod) {
                if !is_dry_run {
                    own.promised = Some((Instant::now(), expected.pinned.saturating_add(1)));
                }
                return Ok(true);
            }
            // The pods that were just pinned are enough, if admission lets them through.
            drop(own);
            sleep(POLL).await;
        }
    }

    fn admissions_of(&self, pod: &Pod) -> SharedAdmissions {
        let mut all = self.controllers.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, (used, _)| used.elapsed() < DEADLINE + STORING);
        let (used, admissions) = all.entry(demand_key(pod)).or_insert_with(|| (Instant::now(), Arc::default()));
        *used = Instant::now();
        admissions.clone()
    }

    /// Reads as much of the cluster as [`Cluster::siblings_of`] looks at.
    async fn read(&self, pod: &Pod) -> Result<Cluster, Failure> {
        let mut cluster = Cluster::default();
        let owner = pod.owner.as_ref().and_then(|own| Some((Kind::named(&own.kind)?, &own.name)));
        if let Some((kind, name)) = owner.filter(|(kind, _)| kind.is_workload()) {
            add(&self.api, kind, &pod.key.sibling(name), &mut cluster).await?;
        }
        let Some(controller) = cluster.controller_of(pod).filter(|own| own.kind != Kind::StatefulSet).cloned() else {
            return Ok(cluster);
        };
        if let Some(owner) = controller.owner.filter(|owner| owner.kind == "Deployment") {
            add(&self.api, Kind::Deployment, &pod.key.sibling(&owner.name), &mut cluster).await?;
        }
        let mut selector = controller.selector.unwrap_or_default();
        selector.0.push(Requirement::equals(keys::PINNED, "true"));
        let pinned = Collection::of(Kind::Pod, Some(&pod.key.namespace))
            .with_labels(selector.to_string())
            .with_fields("status.phase!=Succeeded,status.phase!=Failed".into());
        let text = self.api.list_unpaged(&pinned).await?;
        for json in serde_json::from_str::<Page>(&text)?.items() {
            cluster.put(translate(Kind::Pod, json).object);
        }
        if cluster.deployment_of(pod).is_some_and(Workload::is_surged) {
            for node in BTreeSet::from_iter(cluster.pods.nodes().cloned()) {
                add(&self.api, Kind::Node, &ObjectKey::cluster_scoped(node), &mut cluster).await?;
            }
        }
        Ok(cluster)
    }
}
