//! Reports the usage of pods from a load that is set by annotation on their workload.
//!
//! It writes PodMetrics as custom resources, so that the built-in HPA and `kubectl top` see them too, and does
//! nothing unless their CRD from `deploy/kind` is installed.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use kube::api::ObjectMeta;
use plimsoll_model::{CloudError, Kind, ObjectKey, Quantity, Time, format_amount, keys};
use serde::Deserialize;
use serde_json::{Value, json};

use super::object::{Condition, is_ready};
use super::{Writer, now};
use crate::api::{Collection, resource};
use crate::node::stamp;

/// The value is like `cpu=2,memory=300Mi`. The CPU is shared among the ready pods, and each uses the memory.
const LOAD: &str = "fake.plimsoll.dev/load";
const CRD: &str = "pods.metrics.k8s.io";
const INTERVAL: Duration = Duration::from_secs(2);
const INTERVAL_WITHOUT_CRD: Duration = Duration::from_secs(15);
/// How often a sample is taken while the load stays the same.
const RESOLUTION: Duration = Duration::from_secs(15);
const WRITES_AT_ONCE: usize = 4;

/// A workload, a pod or a PodMetrics.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Item {
    metadata: ObjectMeta,
    spec: Spec,
    status: Status,
    timestamp: String,
    containers: Value,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Spec {
    selector: Selector,
    containers: Vec<Named>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Selector {
    match_labels: BTreeMap<String, String>,
}

#[derive(Clone, Deserialize)]
struct Named {
    name: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

impl Item {
    fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    fn key(&self) -> ObjectKey {
        ObjectKey::new(self.namespace(), self.metadata.name.as_deref().unwrap_or_default())
    }

    fn selects(&self, pod: &Item) -> bool {
        let (wanted, labels) = (&self.spec.selector.match_labels, pod.metadata.labels.as_ref());
        let has = |(key, value)| labels.and_then(|labels| labels.get(key)) == Some(value);
        self.namespace() == pod.namespace() && !wanted.is_empty() && wanted.iter().all(has)
    }
}

pub async fn report(client: &kube::Client) {
    let (mut writer, mut warning) = (Writer::default(), None);
    let crds = resource("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions");
    loop {
        if !matches!(Collection::new(client, &crds, None).get(CRD).await, Ok(Some(_))) {
            tokio::time::sleep(INTERVAL_WITHOUT_CRD).await;
            continue;
        }
        let before = warning.take();
        let mut writes = Vec::new();
        match changes(client, &mut warning).await {
            Ok(changes) => changes.into_iter().for_each(|change| writes.push(write(client, change))),
            Err(error) => warning = Some(format!("The fake kubelet cannot report usage: {error}")),
        }
        warning.iter().filter(|_| warning != before).for_each(|message| tracing::warn!("{message}"));
        writer.run(WRITES_AT_ONCE, writes).await;
        tokio::time::sleep(INTERVAL).await;
    }
}

/// A change to one pod's PodMetrics.
enum Write {
    Create(Value),
    Replace(Value),
    Delete,
}

fn metrics<'a>(client: &'a kube::Client, namespace: Option<&str>) -> Collection<'a> {
    Collection::new(client, &resource("metrics.k8s.io", "v1beta1", "PodMetrics", "pods"), namespace)
}

async fn write(client: &kube::Client, (pod, write): (ObjectKey, Write)) -> Result<(), CloudError> {
    let api = metrics(client, Some(&pod.namespace));
    match write {
        Write::Create(sample) => api.create(&sample).await,
        Write::Replace(sample) => api.replace(&pod.name, &sample).await,
        Write::Delete => api.delete(&pod.name, None).await,
    }
    .map(drop)
}

async fn list(client: &kube::Client, kind: Kind) -> Result<Vec<Item>, CloudError> {
    Ok(Collection::of(client, kind).list().await?.unwrap_or_default())
}

async fn changes(client: &kube::Client, warning: &mut Option<String>) -> Result<Vec<(ObjectKey, Write)>, CloudError> {
    let workloads = [list(client, Kind::Deployment).await?, list(client, Kind::StatefulSet).await?];
    let mut pods = list(client, Kind::Pod).await?;
    pods.retain(|pod| is_ready(&pod.status.conditions) && pod.metadata.deletion_timestamp.is_none());
    let samples = metrics(client, None).list::<Item>().await?.unwrap_or_default();
    let mut samples: HashMap<_, _> = samples.into_iter().map(|sample| (sample.key(), sample)).collect();
    let mut writes = Vec::new();
    for workload in workloads.iter().flatten() {
        let Some(text) = workload.metadata.annotations.as_ref().and_then(|all| all.get(LOAD)) else { continue };
        let Some((cpu, memory)) = parse_load(text) else {
            *warning = Some(format!("{LOAD}: {text:?} is not a load such as cpu=2,memory=300Mi"));
            continue;
        };
        let own: Vec<_> = pods.iter().filter(|pod| workload.selects(pod)).collect();
        writes.extend(
            own.iter().filter_map(|pod| sample(pod, cpu / own.len() as i64, memory, samples.remove(&pod.key()))),
        );
    }
    writes.extend(samples.into_keys().map(|pod| (pod, Write::Delete)));
    Ok(writes)
}

/// The first container has all the usage.
fn sample(pod: &Item, cpu: i64, memory: i64, old: Option<Item>) -> Option<(ObjectKey, Write)> {
    let container = |(index, Named { name }): (usize, &Named)| {
        let amount = |resource, amount| format_amount(resource, if index == 0 { amount } else { 0 });
        json!({"name": name, "usage": {"cpu": amount(keys::CPU, cpu), "memory": amount(keys::MEMORY, memory)}})
    };
    let containers: Value = pod.spec.containers.iter().enumerate().map(container).collect();
    let is_recent = |old: &Item| old.timestamp.parse().is_ok_and(|at: Time| now().since(at) < RESOLUTION);
    if old.as_ref().is_some_and(|old| old.containers == containers && is_recent(old)) {
        return None;
    }
    let version = old.and_then(|old| old.metadata.resource_version);
    let object = json!({
        "apiVersion": "metrics.k8s.io/v1beta1",
        "kind": "PodMetrics",
        "metadata": {"name": pod.metadata.name, "labels": pod.metadata.labels, "resourceVersion": version},
        "timestamp": stamp(now()),
        "window": "0s",
        "containers": containers,
    });
    Some((pod.key(), if version.is_some() { Write::Replace(object) } else { Write::Create(object) }))
}

fn parse_load(text: &str) -> Option<(i64, i64)> {
    text.split(',').try_fold((0, 0), |(cpu, memory), part| {
        let (resource, amount) = part.split_once('=')?;
        let amount = amount.parse::<Quantity>().ok().filter(|amount| !amount.is_negative())?;
        match resource.trim() {
            keys::CPU => Some((amount.milli(), memory)),
            keys::MEMORY => Some((cpu, amount.value())),
            _ => None,
        }
    })
}
