//! Kubernetes Events. They are sent one at a time at a gentle pace, and dropped rather than waited for.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1;
use plimsoll_model::autoscaling::ScalingKind;
use plimsoll_model::{Kind, Name, ObjectKey};
use plimsoll_objects::{api_of, scaling_api};
use prometheus_client::metrics::counter::Counter;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::api::{Api, Collection};
use crate::logging::WarnOnce;

/// At most twenty Events are sent a second, so that a burst does not slow the scheduler.
const PAUSE: Duration = Duration::from_millis(50);
/// A server that answers slowly is busy, and is left alone for this many times as long, up to a limit.
const YIELDING: (u32, Duration) = (10, Duration::from_millis(500));
const QUEUE_LENGTH: usize = 1000;
const LONGEST_MESSAGE: usize = 1024;
/// This is just short of the five minutes after which the engine repeats a notice.
pub const USUAL_QUIET: Duration = Duration::from_secs(290);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum About {
    Cluster(Kind),
    Scaling(ScalingKind),
}

/// An Event without its message.
#[derive(Clone)]
pub struct Topic {
    pub kind: About,
    pub key: ObjectKey,
    /// `kubectl describe` looks Events up by it.
    pub uid: Option<Name>,
    pub reason: &'static str,
    pub is_warning: bool,
}

impl About {
    fn api(self) -> (plimsoll_objects::Api, &'static str) {
        match self {
            Self::Cluster(kind) => (api_of(kind), kind.as_str()),
            Self::Scaling(kind) => (scaling_api(kind), kind.as_str()),
        }
    }
}

impl Topic {
    /// The model keeps the uids of pods and nodes only. The many Events on the status ConfigMap do without.
    async fn look_up_uid(&mut self, api: &Api) {
        if self.uid.is_none() && !matches!(self.kind, About::Cluster(Kind::Pod | Kind::Node | Kind::ConfigMap)) {
            let collection = Collection::served_at(self.kind.api().0, Some(&self.key.namespace));
            let object = api.find(&collection.object(&self.key.name)).await.ok().flatten().unwrap_or_default();
            self.uid = object["metadata"]["uid"].as_str().map(Name::from);
        }
    }
}

struct Event {
    topic: Topic,
    message: String,
    at: jiff::Timestamp,
}

pub struct Events {
    /// What was done to groups and nodes goes before the many Events that explain pods and inaction.
    urgent: mpsc::Sender<Event>,
    bulk: mpsc::Sender<Event>,
    queues: tokio::sync::Mutex<[mpsc::Receiver<Event>; 2]>,
    /// Maps the hash of each recent Event to the time until which it is not repeated.
    quiet: Option<Mutex<HashMap<u64, Instant>>>,
    pub dropped: Counter,
    is_off: bool,
}

impl Events {
    pub fn new(keeps_duplicates: bool) -> Self {
        let [(urgent, first), (bulk, second)] = [(); 2].map(|()| mpsc::channel(QUEUE_LENGTH));
        let quiet = (!keeps_duplicates).then(Mutex::default);
        Self { urgent, bulk, queues: [first, second].into(), quiet, dropped: Counter::default(), is_off: false }
    }

    /// A dry run records no Event.
    pub fn off() -> Self {
        Self { is_off: true, ..Self::new(true) }
    }

    pub fn record(&self, topic: Topic, message: &str) {
        let queue = if topic.kind == About::Cluster(Kind::Pod) { &self.bulk } else { &self.urgent };
        self.enqueue(queue, topic, message, USUAL_QUIET, || message.to_owned());
    }

    /// Records a lasting state. Within `quiet`, another message is sent only if its `gist` differs.
    pub fn explain(&self, topic: Topic, gist: &str, quiet: Duration, message: impl FnOnce() -> String) {
        self.enqueue(&self.bulk, topic, gist, quiet, message);
    }

    fn enqueue(
        &self,
        queue: &mpsc::Sender<Event>,
        topic: Topic,
        gist: &str,
        quiet: Duration,
        message: impl FnOnce() -> String,
    ) {
        if self.is_off || self.is_repeat(&topic, gist, quiet) {
            return;
        }
        match queue.try_reserve() {
            Ok(place) => place.send(Event { topic, message: message(), at: jiff::Timestamp::now() }),
            Err(_) => drop(self.dropped.inc()),
        }
    }

    fn is_repeat(&self, topic: &Topic, gist: &str, quiet: Duration) -> bool {
        let Some(said) = &self.quiet else { return false };
        let (mut said, now) = (said.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        // A `Name` hashes by its address, which another may have once it is freed.
        let Topic { kind, key, uid, reason, .. } = topic;
        let hash = said.hasher().hash_one((kind, &*key.namespace, &*key.name, uid.as_deref(), reason, gist));
        if said.get(&hash).is_some_and(|until| now < *until) {
            return true;
        }
        if said.len() == said.capacity() {
            said.retain(|_, until| now < *until);
        }
        said.insert(hash, now + quiet);
        false
    }

    pub async fn send_all(&self, api: &Api) {
        let [urgent, bulk] = &mut *self.queues.lock().await;
        let warning = WarnOnce::default();
        loop {
            let mut event = tokio::select! {
                biased;
                Some(event) = urgent.recv() => event,
                Some(event) = bulk.recv() => event,
                else => return,
            };
            event.topic.look_up_uid(api).await;
            let namespace = Some(event.topic.key.namespace.as_str()).filter(|it| !it.is_empty()).unwrap_or("default");
            let began = Instant::now();
            let sent = api.create(&Collection::typed::<v1::Event>(Some(namespace)), &event.to_json()).await;
            warning.about(sent, |failure| format!("Events are not being recorded: {failure}")).ok();
            tokio::time::sleep((began.elapsed() * YIELDING.0).clamp(PAUSE, YIELDING.1)).await;
        }
    }
}

impl Event {
    fn to_json(&self) -> Value {
        let Topic { kind, key, uid, reason, is_warning } = &self.topic;
        let (api, kind) = kind.api();
        let at = format!("{:.0}", self.at);
        let stem = key.name[..key.name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
        json!({
            "metadata": {"name": format!("{stem}.{:016x}", fastrand::u64(..))},
            "involvedObject": {
                "apiVersion": api.api_version(),
                "kind": kind,
                "namespace": key.namespace,
                "name": key.name,
                "uid": uid,
            },
            "type": if *is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": self.message[..self.message.floor_char_boundary(LONGEST_MESSAGE)],
            "source": {"component": "cluster-autoscaler"},
            "reportingComponent": "cluster-autoscaler",
            "firstTimestamp": at,
            "lastTimestamp": at,
            "count": 1,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn about(kind: Kind, name: usize) -> Topic {
        Topic {
            kind: About::Cluster(kind),
            key: ObjectKey::new("default", name.to_string()),
            uid: None,
            reason: "Test",
            is_warning: false,
        }
    }

    #[test]
    fn a_burst_of_pods_is_cut_short_and_crowds_out_no_node() {
        let events = Events::new(false);
        for pod in (0..3000).chain(0..3000) {
            events.record(about(Kind::Pod, pod), "waits");
        }
        for message in ["drains", "drains", "is gone"] {
            events.record(about(Kind::Node, 0), message);
        }
        let [urgent, bulk] = &*events.queues.try_lock().unwrap();
        assert_eq!((urgent.len(), bulk.len(), events.dropped.get()), (2, 1000, 2000));
    }
}
