use futures::AsyncReadExt;
use plimsoll_grpc::example::{Plugin, Pool};
use plimsoll_grpc::proto::{Node, Template};
use plimsoll_tests::{ControlPlane, plimsoll_command, wait_until};
use prost::Message;
use serde_json::json;

use crate::driver::{self, Cloud};
use crate::kubelet::node_name;

const POOL: &str = "workers";

impl Cloud for Plugin {
    fn machines(&self) -> Vec<String> {
        self.pools()[POOL].instances.iter().map(|instance| instance.id.clone()).collect()
    }

    fn target(&self) -> u32 {
        self.pools()[POOL].target.unsigned_abs()
    }
}

#[tokio::test]
async fn a_plug_ins_group_grows_and_drains() {
    let (plane, plugin) = (ControlPlane::start().await, Plugin::default());
    plane.install_crds().await;
    let template = Template { node: Some(node_as_kubernetes_encodes_it(&plane).await), old_node: None };
    plugin.pools().insert(POOL.into(), Pool { template, ..Pool::new(POOL) });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = plane.dir().join("plugin.yaml");
    std::fs::write(&config, format!("address: {}\ngrpc_timeout: 1m\n", listener.local_addr().unwrap())).unwrap();
    tokio::spawn(plugin.clone().serve(listener, None));

    let mut command = plimsoll_command();
    command.args(["run", "--cloud-provider=externalgrpc", "--cloud-config"]).arg(config);
    let _plimsoll = driver::grows_then_drains(&plane, plane.kubeconfig(), &mut command, &plugin).await;

    let [deleted] = plugin.pools()[POOL].deleted.clone().try_into().unwrap();
    assert_eq!(deleted.name, node_name(&deleted.provider_id));
    wait_until("the group has a NodeGroup with a status", async || {
        let group = plane.try_get(&format!("/apis/plimsoll.dev/v1alpha1/nodegroups/{POOL}")).await;
        group.is_some_and(|group| group["status"].is_object())
    })
    .await;
}

/// A plug-in written in Go sends these very bytes, so the field numbers are checked against Kubernetes' own.
async fn node_as_kubernetes_encodes_it(plane: &ControlPlane) -> Node {
    #[derive(Message)]
    struct Envelope {
        #[prost(message, tag = 2)]
        node: Option<Node>,
    }

    let node = json!({
        "metadata": {"name": "template", "labels": {"pool": POOL}, "annotations": {"plimsoll.dev/priority": "7"}},
        "spec": {"taints": [{"key": "team", "value": "data", "effect": "PreferNoSchedule"}]},
        "status": {
            "capacity": {"cpu": "4", "memory": "16Gi", "pods": "58"},
            "allocatable": {"cpu": "3900m", "memory": "14Gi", "pods": "58"},
        },
    });
    let request = http::Request::post("/api/v1/nodes?dryRun=All").header("content-type", "application/json");
    let request = request.header("accept", "application/vnd.kubernetes.protobuf").body(node.to_string().into());
    let mut bytes = Vec::new();
    let reply = plane.client().request_stream(request.unwrap()).await.unwrap();
    Box::pin(reply).read_to_end(&mut bytes).await.unwrap();
    let node = Envelope::decode(bytes.strip_prefix(b"k8s\0").unwrap()).unwrap().node.unwrap();

    let Node { metadata: Some(metadata), spec: Some(spec), status: Some(status) } = &node else { panic!("{node:?}") };
    let (taint, cpus) = (&spec.taints[0], [&status.capacity["cpu"].text, &status.allocatable["cpu"].text]);
    assert_eq!([&metadata.labels["pool"], &metadata.annotations["plimsoll.dev/priority"]], [POOL, "7"]);
    assert_eq!([&taint.key, &taint.value, &taint.effect], ["team", "data", "PreferNoSchedule"]);
    assert_eq!(cpus, ["4", "3900m"]);
    node
}
