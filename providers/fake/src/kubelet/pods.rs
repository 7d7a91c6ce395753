//! Starts and resizes the pods that are bound to fake nodes, and ends those that are deleted.

use std::time::Duration;

use plimsoll_model::{CloudError, Kind, Time, parse_duration};
use serde::Deserialize;
use serde_json::{Value, json};

use super::nodes::FakeNode;
use super::object::{Condition, Object, is_ready};
use super::{Store, TICK, Writer, now};
use crate::api::{Collection, resource_of};
use crate::node::stamp;

/// These annotations say how long a pod takes to become ready once it is bound, and to stop once it is deleted.
const START_TIME: &str = "fake.plimsoll.dev/start-time";
const STOP_TIME: &str = "fake.plimsoll.dev/stop-time";
/// The limit is low because these writes compete with the scheduler's.
const WRITES_AT_ONCE: usize = 4;
/// Deletions do not wait for a long queue of starts.
const LARGEST_ROUND: usize = 100;
/// While the scheduler is binding many pods, their starts are delayed so that they do not compete with it.
const SMALLEST_BURST: usize = 50;
const LONGEST_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    #[serde(default)]
    node_name: String,
    containers: Vec<Container>,
}

#[derive(Clone, Debug, Deserialize)]
struct Container {
    name: String,
    #[serde(default)]
    image: String,
    #[serde(default)]
    resources: Value,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    phase: String,
    conditions: Vec<Condition>,
    container_statuses: Vec<Value>,
}

/// The work that a pod is waiting for. A running pod needs nothing, and is not remembered.
#[derive(Clone)]
pub struct Task {
    namespace: String,
    name: String,
    uid: String,
    version: String,
    node: String,
    due: Time,
    work: Work,
}

#[derive(Clone)]
enum Work {
    Start(Vec<Container>),
    /// It holds the containers' new statuses.
    Resize(Vec<Value>),
    End,
}

impl Task {
    pub fn read(pod: Object<Spec, Status>) -> Option<Self> {
        let (metadata, status) = (pod.metadata, pod.status.unwrap_or_default());
        let annotations = metadata.annotations.unwrap_or_default();
        let time = |key| annotations.get(key).and_then(|text| parse_duration(text).ok()).unwrap_or_default();
        let (due, work) = match (metadata.deletion_timestamp, metadata.deletion_grace_period_seconds) {
            (Some(_), Some(0) | None) if metadata.finalizers.as_ref().is_some_and(|all| !all.is_empty()) => {
                return None;
            }
            // The API server marks a pod and then removes it, and a request that is cut short does only the first.
            (Some(_), Some(0) | None) => (now(), Work::End),
            (Some(deadline), Some(grace)) => {
                let deadline = Time::from_seconds(deadline.0.as_second());
                let deleted = deadline - Duration::from_secs(grace.unsigned_abs());
                (deadline.min(deleted + time(STOP_TIME)), Work::End)
            }
            (None, _) if matches!(status.phase.as_str(), "Succeeded" | "Failed") => return None,
            (None, _) if is_ready(&status.conditions) => {
                (now(), Work::Resize(resized(&pod.spec, status.container_statuses)?))
            }
            (None, _) => (now() + time(START_TIME), Work::Start(pod.spec.containers)),
        };
        Some(Self {
            namespace: metadata.namespace?,
            name: metadata.name?,
            uid: metadata.uid?,
            version: metadata.resource_version?,
            node: pod.spec.node_name,
            due,
            work,
        })
    }
}

/// Returns `None` if every container has what its spec asks for. A resize always succeeds, even on a full node.
fn resized(spec: &Spec, mut statuses: Vec<Value>) -> Option<Vec<Value>> {
    let mut has_changed = false;
    for status in &mut statuses {
        let container = spec.containers.iter().find(|container| status["name"] == container.name)?;
        let held = status.get_mut("resources")?;
        has_changed |= std::mem::replace(held, container.resources.clone()) != container.resources;
    }
    has_changed.then_some(statuses)
}

pub async fn sync(client: &kube::Client, pods: &Store<Task>, nodes: &Store<FakeNode>) {
    let mut writer = Writer::default();
    loop {
        let before = pods.entries().len();
        tokio::time::sleep(TICK).await;
        let is_burst = pods.entries().len() > before.max(SMALLEST_BURST);
        let mut writes = Vec::new();
        for key in due_tasks(pods, nodes, if is_burst { LONGEST_DELAY } else { Duration::ZERO }) {
            writes.push(perform(client, pods, key));
        }
        writer.run(WRITES_AT_ONCE, writes).await;
    }
}

fn due_tasks(pods: &Store<Task>, nodes: &Store<FakeNode>, start_delay: Duration) -> Vec<String> {
    let (pods, nodes, now) = (pods.entries(), nodes.entries(), now());
    let is_due = |task: &Task| {
        let due = if matches!(task.work, Work::Start(_)) { task.due + start_delay } else { task.due };
        due <= now && nodes.get(&task.node).is_some_and(|node| node.is_ready)
    };
    let mut due: Vec<_> = pods.iter().filter(|(_, task)| is_due(task)).collect();
    due.sort_unstable_by_key(|(_, task)| (!matches!(task.work, Work::End), task.due));
    due.into_iter().take(LARGEST_ROUND).map(|(key, _)| key.clone()).collect()
}

async fn perform(client: &kube::Client, pods: &Store<Task>, key: String) -> Result<(), CloudError> {
    let Some(task) = pods.entries().get(&key).filter(|task| task.due <= now()).cloned() else { return Ok(()) };
    let api = Collection::new(client, &resource_of(Kind::Pod), Some(&task.namespace));
    let status = match &task.work {
        Work::Resize(statuses) => Some(json!({"containerStatuses": statuses})),
        Work::Start(containers) => Some(running(containers)),
        Work::End => None,
    };
    match status {
        Some(status) => {
            api.patch(&task.name, Some("status"), &json!({"metadata": {"uid": task.uid}, "status": status})).await?
        }
        None => api.delete(&task.name, Some(&task.uid)).await?,
    };

    let mut pods = pods.entries();
    if pods.get(&key).is_some_and(|latest| latest.version == task.version) {
        pods.remove(&key);
    }
    Ok(())
}

fn running(containers: &[Container]) -> Value {
    let now = stamp(now());
    let conditions = ["Initialized", "ContainersReady", "Ready"]
        .map(|condition| json!({"type": condition, "status": "True", "lastTransitionTime": now}));
    let states = containers.iter().map(|Container { name, image, resources }| {
        let state = json!({"running": {"startedAt": now}});
        json!({"name": name, "image": image, "ready": true, "started": true, "state": state, "resources": resources})
    });
    json!({"phase": "Running", "startTime": now, "conditions": conditions, "containerStatuses": Value::from_iter(states)})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_with_no_grace_left_is_ended_unless_a_finalizer_holds_it() {
        let is_ended = |finalizers: Value| {
            let metadata = json!({
                "namespace": "default", "name": "web", "uid": "1", "resourceVersion": "1", "finalizers": finalizers,
                "deletionTimestamp": "2026-01-01T00:00:00Z", "deletionGracePeriodSeconds": 0,
            });
            let pod = json!({"metadata": metadata, "spec": {"nodeName": "node", "containers": []}});
            Task::read(serde_json::from_value(pod).unwrap()).is_some_and(|task| matches!(task.work, Work::End))
        };
        assert_eq!([Value::Null, json!([]), json!(["example.com/hold"])].map(is_ended), [true, true, false]);
    }
}
