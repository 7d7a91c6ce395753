//! The life of fake nodes.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_model::{CloudError, Kind, Time, keys};
use plimsoll_provider::local::{Due, News, Notices};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::object::{Condition, Object, is_ready};
use super::{Store, TICK, Writer, now};
use crate::api::{Collection, resource};
use crate::behaviour::PREFIX;
use crate::node::{BOOT, Boot, group_of, ready_condition};

/// On a Node, `"true"` makes its kubelet die.
const STOPPED: &str = "fake.plimsoll.dev/stopped";
/// This stays safely below 40 seconds, the node lifecycle controller's shortest grace period.
const HEARTBEAT_SECONDS: u64 = 25;
const WRITES_AT_ONCE: usize = 16;
/// Each node's status adds about this much to the time that a batch takes.
const STATUS_WRITE_TIME: Duration = Duration::from_millis(6);

#[derive(Clone, Debug, Deserialize)]
pub struct Spec {
    #[serde(default, rename = "providerID")]
    provider_id: String,
    #[serde(default)]
    taints: Vec<Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    allocatable: BTreeMap<String, String>,
    conditions: Vec<Condition>,
}

/// A node whose kubelet runs.
#[derive(Clone)]
pub struct FakeNode {
    uid: String,
    version: String,
    pub is_ready: bool,
    taints: Vec<Value>,
    /// The GPUs are taken out of this once they are advertised.
    boot: Boot,
    notices: Notices,
}

impl FakeNode {
    pub fn read(node: Object<Spec, Status>) -> Option<Self> {
        let (annotations, status) = (node.metadata.annotations.unwrap_or_default(), node.status.unwrap_or_default());
        group_of(&node.spec.provider_id).filter(|_| annotations.get(STOPPED).is_none_or(|value| value != "true"))?;
        let mut boot: Boot = annotations.get(BOOT).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        boot.gpus.take_if(|(gpus, _)| gpus.keys().all(|resource| status.allocatable.contains_key(resource)));
        Some(Self {
            uid: node.metadata.uid?,
            version: node.metadata.resource_version?,
            is_ready: is_ready(&status.conditions),
            taints: node.spec.taints,
            boot,
            notices: Notices::read(PREFIX, &annotations),
        })
    }

    fn status_patch(&self, now: Time, lead: Duration) -> Option<Value> {
        let mut status = Value::Null;
        if !self.is_ready && now + lead >= self.boot.ready {
            status["conditions"] = json!([ready_condition(true, now)]);
        }
        if let Some((gpus, _)) = self.boot.gpus.as_ref().filter(|(_, due)| now >= *due) {
            (status["capacity"], status["allocatable"]) = (json!(gpus), json!(gpus));
        }
        (!status.is_null()).then(|| json!({"metadata": {"uid": self.uid}, "status": status}))
    }

    fn taint_patch(&self, now: Time) -> Option<Value> {
        let is_over = |taint: &Value| {
            (taint["key"] == keys::NOT_READY_TAINT && now >= self.boot.ready)
                || self.boot.taints.iter().any(|(key, due)| now >= *due && taint["key"] == key.as_str())
        };
        (self.is_ready && self.taints.iter().any(is_over)).then(|| {
            let taints: Vec<_> = self.taints.iter().filter(|taint| !is_over(taint)).collect();
            json!({"metadata": {"resourceVersion": self.version}, "spec": {"taints": taints}})
        })
    }
}

/// Every status that is due is written before any taint is lifted, so that nodes open to the scheduler together. The
/// statuses of many nodes take seconds to write, so they begin that much early.
pub async fn boot(client: &kube::Client, nodes: &Store<FakeNode>) {
    type Step = fn(&FakeNode, Time, Duration) -> Option<Value>;
    let steps: [(Option<&str>, Step); 2] =
        [(Some("status"), FakeNode::status_patch), (None, |node, now, _| node.taint_patch(now))];
    let mut writer = Writer::default();
    loop {
        sleep(TICK).await;
        let now = now();
        let lead = STATUS_WRITE_TIME * nodes.entries().values().filter(|node| now < node.boot.ready).count() as u32;
        for (subresource, step) in steps {
            let mut writes = Vec::new();
            for (name, node) in nodes.entries().iter() {
                if let Some(body) = step(node, now, lead) {
                    writes.push(patch(client, nodes, name.clone(), node.version.clone(), subresource, body));
                }
            }
            writer.run(WRITES_AT_ONCE, writes).await;
        }
    }
}

/// Tells of new notices, and takes each interrupted node back when its notice is over.
pub async fn serve_notices(client: &kube::Client, nodes: &Store<FakeNode>, news: &News) {
    let serve = async |name: String, uid: String, version, due| match due {
        Due::Patch(body) => patch(client, nodes, name, version, None, body).await,
        Due::TakeBack => Collection::of(client, Kind::Node).delete(&name, Some(&uid)).await.map(drop),
    };
    let mut writer = Writer::default();
    loop {
        sleep(TICK).await;
        let (now, mut writes) = (now(), Vec::new());
        news.note(nodes.entries().iter().map(|(name, node)| (name.as_str(), &node.notices)));
        for (name, node) in nodes.entries().iter() {
            let due = node.notices.due(PREFIX, &node.version, now);
            writes.extend(due.map(|due| serve(name.clone(), node.uid.clone(), node.version.clone(), due)));
        }
        writer.run(WRITES_AT_ONCE, writes).await;
    }
}

/// Takes the reply as the node's state, unless the watch was quicker.
async fn patch(
    client: &kube::Client,
    nodes: &Store<FakeNode>,
    name: String,
    version: String,
    subresource: Option<&str>,
    body: Value,
) -> Result<(), CloudError> {
    let written = Collection::of(client, Kind::Node).patch(&name, subresource, &body).await?;
    if let Some(known) = nodes.entries().get_mut(&name).filter(|known| known.version == version)
        && let Some(node) = written.and_then(FakeNode::read)
    {
        *known = node;
    }
    Ok(())
}

/// Each node has its own second in the period, so that the writes are spread evenly.
pub async fn send_heartbeats(client: &kube::Client, nodes: &Store<FakeNode>) {
    let (mut seconds, mut writer) = (interval(Duration::from_secs(1)), Writer::default());
    seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for second in (0..HEARTBEAT_SECONDS).cycle() {
        seconds.tick().await;
        let is_due = |node: &FakeNode| node.uid.bytes().map(u64::from).sum::<u64>() % HEARTBEAT_SECONDS == second;
        let mut writes = Vec::new();
        for (name, node) in nodes.entries().iter().filter(|(_, node)| is_due(node)) {
            writes.push(renew_lease(client, name.clone(), node.uid.clone()));
        }
        writer.run(WRITES_AT_ONCE / 4, writes).await;
    }
}

async fn renew_lease(client: &kube::Client, name: String, uid: String) -> Result<(), CloudError> {
    let renewed = format!("{:.6}", jiff::Timestamp::now());
    let spec = json!({"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": renewed});
    let leases =
        Collection::new(client, &resource("coordination.k8s.io", "v1", "Lease", "leases"), Some("kube-node-lease"));
    if leases.patch::<IgnoredAny>(&name, None, &json!({"spec": spec})).await?.is_none() {
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid});
        let lease = json!({"metadata": {"name": name, "ownerReferences": [owner]}, "spec": spec});
        leases.create(&lease).await?;
    }
    Ok(())
}
