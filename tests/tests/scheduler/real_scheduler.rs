//! Runs the real kube-scheduler on a stored cluster.
//!
//! An extender is handed exactly the nodes that passed every filter, and notes them. The scheduler starts only once
//! the cluster is stored, so its caches cannot lag.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::extract::Path;
use futures::{StreamExt, stream};
use http::Method;
use plimsoll_model::{Cluster, Kind, KubernetesVersion, Name};
use plimsoll_objects::api_of;
use plimsoll_tests::{ControlPlane, PlaneOptions, Process, wait_until};
use serde_json::{Map, Value, json};
use tokio::net::TcpListener;

use plimsoll_random_clusters::{fixtures, read};

/// In the order in which they can be created: a generic ephemeral volume's claim names its pod's uid.
const KINDS: [Kind; 13] = [
    Kind::Node,
    Kind::CsiNode,
    Kind::PersistentVolume,
    Kind::VolumeAttachment,
    Kind::ReplicaSet,
    Kind::PodDisruptionBudget,
    Kind::DeviceClass,
    Kind::DeviceTaintRule,
    Kind::ResourceSlice,
    Kind::ResourceClaimTemplate,
    Kind::Pod,
    Kind::PersistentVolumeClaim,
    Kind::ResourceClaim,
];

/// A pod's name and the nodes that passed the filters for it, sorted. An attempt that found none is not seen.
pub type Attempt = (String, Vec<Name>);

pub struct RealScheduler {
    pub version: KubernetesVersion,
    plane: ControlPlane,
    extender: String,
    attempts: Arc<Mutex<Vec<Attempt>>>,
    fixtures: Vec<Value>,
}

#[derive(Default)]
pub struct Options {
    /// Unless this is set, the extender refuses every node, so that nothing is ever bound.
    pub binds: bool,
    /// Fields of a KubeSchedulerConfiguration.
    pub config: Map<String, Value>,
    pub flags: Vec<&'static str>,
    /// A scheduler that starts may see a nominated pod before its ResourceClaims, and then holds no room for it until it
    /// has tried it. With this, the other pods are gated until then.
    pub tries_nominees_first: bool,
}

pub struct Answer {
    pub attempts: Vec<Attempt>,
    /// The fixtures and the cluster as the API server held them before the scheduler started.
    pub stored: Vec<Value>,
    /// The pods once the scheduler had judged them all, by name.
    pub pods: BTreeMap<String, Value>,
    pub log: String,
    version: KubernetesVersion,
}

impl Answer {
    /// The objects as a cluster of the server's version.
    pub fn read<'a>(&self, objects: impl IntoIterator<Item = &'a Value>) -> Cluster {
        let mut cluster = read(objects);
        cluster.version = self.version;
        cluster
    }
}

impl RealScheduler {
    /// `more` are objects that every cluster has beside the usual fixtures.
    pub async fn start(more: &[Value]) -> Self {
        Self::start_with(more, &[]).await
    }

    /// The flags are the API server's.
    pub async fn start_with(more: &[Value], flags: &[&str]) -> Self {
        // Nothing would lift its finalizers.
        let flags = flags.iter().chain(&["--disable-admission-plugins=StorageObjectInUseProtection"]);
        let plane = ControlPlane::start_with(PlaneOptions {
            controllers: Vec::new(),
            scheduler: false,
            api_server_flags: flags.map(ToString::to_string).collect(),
            ..PlaneOptions::default()
        })
        .await;
        let attempts = Arc::default();
        let extender = serve_extender(Arc::clone(&attempts)).await;
        let mut real = Self { version: plane.version().await, plane, extender, attempts, fixtures: Vec::new() };
        for fixture in more.iter().chain(&fixtures()) {
            real.fixtures.push(real.plane.create(&collection(fixture), fixture).await);
        }
        real.wait_for_admission().await;
        real
    }

    pub async fn ask(&self, objects: &[Value], options: Options) -> Answer {
        let (mut stored, gates) = (self.fixtures.clone(), options.tries_nominees_first);
        let is_gated = |object: &Value| {
            let is_placed = object["spec"]["nodeName"].is_string() || object["status"]["nominatedNodeName"].is_string();
            gates && object["kind"] == "Pod" && !is_placed
        };
        for kind in KINDS {
            let mut wanted: Vec<_> = objects.iter().filter(|object| object["kind"] == kind.as_str()).cloned().collect();
            for pod in wanted.iter_mut().filter(|object| is_gated(object)) {
                pod["spec"]["schedulingGates"] = json!([{"name": "example.com/nominees"}]);
            }
            let created: Vec<_> =
                stream::iter(&wanted).map(|object| self.store(object, &stored)).buffered(4).collect().await;
            stored.extend(created);
        }
        let mut scheduler = self.spawn(options);
        self.wait_for_verdicts(&mut scheduler).await;
        if gates {
            stream::iter(stored.iter_mut().filter(|object| is_gated(object)))
                .for_each_concurrent(4, |pod| self.lift_gate(pod))
                .await;
            self.wait_for_verdicts(&mut scheduler).await;
        }
        scheduler.kill();
        let pods = self.plane.list("/api/v1/pods").await;
        self.clear(objects).await;
        Answer {
            version: self.version,
            attempts: std::mem::take(&mut self.attempts.lock().unwrap()),
            stored,
            pods: pods.into_iter().map(|pod| (pod["metadata"]["name"].as_str().unwrap().into(), pod)).collect(),
            log: scheduler.logs(),
        }
    }

    async fn wait_for_verdicts(&self, scheduler: &mut Process) {
        wait_until("a verdict on every unbound pod", async || {
            assert!(scheduler.is_running(), "kube-scheduler exited");
            let pods = self.plane.list("/api/v1/pods?fieldSelector=spec.nodeName%3D").await;
            pods.iter().filter(|pod| pod["spec"]["schedulingGates"].is_null()).all(|pod| {
                let condition = &pod["status"]["conditions"][0];
                condition["type"] == "PodScheduled" && condition["reason"] != "SchedulingGated"
            })
        })
        .await;
    }

    /// Lifts it on the server and in this copy.
    async fn lift_gate(&self, pod: &mut Value) {
        let path = format!("{}/{}", collection(pod), pod["metadata"]["name"].as_str().unwrap());
        *pod = self.plane.patch(&path, &json!({"spec": {"schedulingGates": null}})).await;
        pod["status"]["conditions"] = json!([]);
    }

    fn spawn(&self, options: Options) -> Process {
        let mut config = Value::Object(options.config);
        config["extenders"] = json!([{
            "urlPrefix": self.extender,
            "filterVerb": if options.binds { "accept" } else { "refuse" },
            "nodeCacheCapable": true,
            "httpTimeout": "120s",
        }]);
        self.plane.spawn_scheduler(config, &options.flags)
    }

    /// Admission reads the fixtures from caches of its own.
    async fn wait_for_admission(&self) {
        let spec = json!({"runtimeClassName": "sandbox", "containers": [{"name": "main", "image": "pause"}]});
        let pod = json!({"metadata": {"name": "trial"}, "spec": spec});
        wait_until("admission knows the fixtures", async || {
            let trial = self.plane.call(Method::POST, "/api/v1/namespaces/blue/pods?dryRun=All", Some(&pod)).await;
            trial.is_ok_and(|pod| {
                pod["spec"]["priority"] == 10 && pod["spec"]["containers"][0]["resources"] != json!({})
            })
        })
        .await;
    }

    /// Creates the object, and then gives it what cannot be stated at creation.
    async fn store(&self, wanted: &Value, earlier: &[Value]) -> Value {
        let mut object = wanted.clone();
        let is_terminating = object["metadata"].as_object_mut().unwrap().remove("deletionTimestamp").is_some();
        if let Some(owner) = object.pointer_mut("/metadata/ownerReferences/0").filter(|owner| owner["kind"] == "Pod") {
            let pod = earlier.iter().find(|pod| pod["metadata"]["name"] == owner["name"]).unwrap();
            owner["uid"] = pod["metadata"]["uid"].clone();
        }
        let mut stored = self.plane.create(&collection(wanted), &object).await;
        let path = format!("{}/{}", collection(wanted), wanted["metadata"]["name"].as_str().unwrap());
        if wanted["status"].is_object() && wanted["kind"] != "Node" {
            stored = self.plane.patch(&format!("{path}/status"), &json!({"status": wanted["status"]})).await;
        }
        if is_terminating {
            stored = self.plane.call(Method::DELETE, &path, None).await.unwrap();
        }
        stored
    }

    async fn clear(&self, objects: &[Value]) {
        for path in objects.iter().map(collection).collect::<BTreeSet<_>>() {
            self.plane.delete(&format!("{path}?gracePeriodSeconds=0")).await;
        }
    }
}

/// Returns its address.
async fn serve_extender(attempts: Arc<Mutex<Vec<Attempt>>>) -> String {
    let filter = move |Path(verb): Path<String>, Json(mut call): Json<Value>| async move {
        let mut nodes: Vec<Name> = serde_json::from_value(call["NodeNames"].take()).unwrap();
        nodes.sort();
        attempts.lock().unwrap().push((call["Pod"]["metadata"]["name"].as_str().unwrap().into(), nodes.clone()));
        Json(json!({"NodeNames": if verb == "accept" { nodes } else { Vec::new() }}))
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/{verb}", axum::routing::post(filter))).into_future(),
    );
    address
}

fn collection(object: &Value) -> String {
    let api = api_of(Kind::named(object["kind"].as_str().unwrap()).unwrap());
    let stated = object["apiVersion"].as_str().map_or_else(|| api.api_version(), String::from);
    api.path(object["metadata"]["namespace"].as_str()).replacen(&api.api_version(), &stated, 1)
}
