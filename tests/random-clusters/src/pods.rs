//! Bound, nominated and pending pods.

use plimsoll_model::{Kind, keys};
use serde_json::{Value, json};

use super::constraints::{APPS, constrain};
use super::{NAMESPACES, Random, RandomCluster, Size};

impl RandomCluster {
    pub(super) fn add_pods(&mut self, size: &Size) {
        let bound = self.nodes.len() * self.random.number(1..=4);
        self.add_replicas(bound, size, Self::bind);
        let nominated = self.random.number(0..=3);
        self.add_replicas(nominated, size, |drawn, pod| pod["status"] = json!({"nominatedNodeName": drawn.any_node()}));
        self.add_replicas(size.pending, size, |_, _| ());
    }

    fn add_replicas(&mut self, mut count: usize, size: &Size, finish: impl Fn(&mut Self, &mut Value)) {
        while count > 0 {
            let (template, has_volumes) = (self.pod(size), self.random.uses("volumes") || self.random.chance(22));
            for _ in 0..self.random.number(size.replicas.clone()).min(count) {
                let mut pod = template.clone();
                pod["metadata"]["name"] = json!(self.name("pod"));
                finish(self, &mut pod);
                self.add(Kind::Pod, pod);
                if has_volumes {
                    self.add_volumes_to_last_pod();
                }
                count -= 1;
            }
        }
    }

    fn pod(&mut self, size: &Size) -> Value {
        let (owner, random) = (self.name("set"), &mut self.random);
        let app = random.pick(APPS);
        let mut labels = json!({"app": app});
        random.maybe(60, &mut labels, "tier", &["front", "back"]);
        random.maybe(70, &mut labels, "revision", &["1", "2"]);
        let namespace = if random.chance(60) { NAMESPACES[0] } else { random.pick(NAMESPACES) };
        // The LimitRange's defaults could lift the containers above what the pod states.
        let is_pod_level = namespace != "blue" && random.uses("pod-level resources") && random.chance(50);
        let mut spec = containers(random, is_pod_level);
        constrain(random, &mut spec, app, &self.nodes, size.preferences);
        random.maybe(40, &mut spec, "priorityClassName", &["low", "high"]);
        random.maybe(6, &mut spec, "runtimeClassName", &["sandbox"]);
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": owner, "controller": true});
        json!({"metadata": {"namespace": namespace, "labels": labels, "ownerReferences": [owner]}, "spec": spec})
    }

    fn bind(&mut self, pod: &mut Value) {
        pod["spec"]["nodeName"] = json!(self.any_node());
        let random = &mut self.random;
        if random.chance(4) {
            pod["status"] = json!({"phase": random.pick(["Succeeded", "Failed"])});
        } else if random.chance(8) {
            pod["metadata"]["deletionTimestamp"] = json!("2100-01-01T00:00:00Z");
        } else if random.uses("resizes") {
            let mut held = || json!({"cpu": random.pick(["250m", "1", "2"]), "memory": random.pick(["256Mi", "2Gi"])});
            let mut status =
                |name| json!([{"name": name, "resources": {"requests": held()}, "allocatedResources": held()}]);
            pod["status"] = json!({"phase": "Running", "containerStatuses": status("main-0")});
            if pod["spec"]["initContainers"].is_array() {
                pod["status"]["initContainerStatuses"] = status("init-0");
            }
            let reason = random.pick(["Deferred", "Infeasible"]);
            random.maybe(
                60,
                &mut pod["status"],
                "conditions",
                &[json!([{"type": "PodResizePending", "status": "True", "reason": reason}])],
            );
        }
    }
}

/// Pod-level amounts must cover the containers', which are then small.
fn containers(random: &mut Random, is_pod_level: bool) -> Value {
    let container = |random: &mut Random, name: String| json!({"name": name, "image": "pause", "resources": resources(random, is_pod_level)});
    let mut spec = json!({});
    spec["containers"] = (0..random.pick([1, 1, 2])).map(|at| container(random, format!("main-{at}"))).collect();
    if random.uses("init containers") {
        let init = |at| {
            let mut init = container(random, format!("init-{at}"));
            random.maybe(50, &mut init, "restartPolicy", &["Always"]);
            init
        };
        spec["initContainers"] = (0..2).map(init).collect();
    }
    if is_pod_level {
        let amounts =
            random.pick([json!({"cpu": "1"}), json!({"memory": "2Gi"}), json!({"cpu": "1500m", "memory": "1Gi"})]);
        spec["resources"][random.pick(["requests", "limits"])] = amounts;
    }
    if random.uses("host ports") {
        let number = random.pick([80, 80, 443]);
        let mut port = json!({"containerPort": number});
        random.maybe(30, &mut port, "protocol", &["TCP", "UDP", "SCTP"]);
        random.maybe(40, &mut port, "hostIP", &["0.0.0.0", "10.0.0.1", "10.0.0.2", "::"]);
        random.maybe(70, &mut port, "hostPort", &[number]);
        random.maybe(40, &mut spec, "hostNetwork", &[true]);
        let is_on_init = spec["initContainers"].is_array() && random.chance(60) && random.may_use("ports of sidecars");
        let list = if is_on_init { "initContainers" } else { "containers" };
        spec[list][0]["ports"] = json!([port]);
    }
    spec
}

fn resources(random: &mut Random, is_small: bool) -> Value {
    let cpu = ["0", "250m", ".25", "0.2501", "5e-1", "1", "1500m"];
    let memory = ["0", "256Mi", "268435456", "1G", "1Gi", "1.5Gi", "2e9"];
    let choices = if is_small { 3 } else { cpu.len() };
    let mut resources = json!({});
    for (resource, amounts) in [(keys::CPU, cpu), (keys::MEMORY, memory)] {
        if random.chance(75) {
            resources[random.pick(["requests", "requests", "limits"])][resource] =
                json!(random.pick(&amounts[..choices]));
        }
    }
    if random.chance(10) {
        resources["requests"][keys::EPHEMERAL_STORAGE] = json!(random.pick(["1Gi", "2Gi"]));
    }
    if random.uses("devices") && random.chance(50) {
        resources["limits"][keys::NVIDIA_GPU] = json!(random.pick(["0", "1", "2"]));
    }
    if random.chance(5) && resources["requests"][keys::CPU].is_string() {
        resources["limits"]["hugepages-2Mi"] = json!(random.pick(["2Mi", "4Mi"]));
    }
    resources
}
