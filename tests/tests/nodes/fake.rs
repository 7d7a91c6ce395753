//! The fake provider by itself.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use plimsoll_model::{InstanceId, Name};
use plimsoll_provider::Provider;
use plimsoll_provider::contract::{self, Backend, Fault};
use plimsoll_tests::{ControlPlane, wait_for, wait_until};
use serde_json::{Value, json};

use crate::cluster::*;

#[tokio::test]
async fn the_fake_provider_keeps_the_contract_and_plays_the_kubelet() {
    let plane = ControlPlane::api_server_alone().await;
    plane.apply(&plimsoll_objects::crds()).await;
    wait_until("the CRD is served", async || plane.try_get(GROUPS).await.is_some()).await;
    let provider = plimsoll_fake::connect(plane.config(), false).await.unwrap();
    let cloud = Cloud { plane, provider };
    contract::check(&cloud).await;
    launches_can_come_to_nothing(&cloud).await;
    tokio::select! {
        () = cloud.provider.lead() => unreachable!("the kubelet stopped"),
        () = only_fake_nodes_boot_and_run_pods(&cloud) => {}
    }
}

async fn launches_can_come_to_nothing(Cloud { plane, provider }: &Cloud) {
    for (name, key, value, instances) in [("mute", "never-register", "true", 2), ("dry", "stock-out", "silent", 0)] {
        plane.create(GROUPS, &group(name, json!({format!("fake.plimsoll.dev/{key}"): value}))).await;
        provider.grow(&name.into(), 0, 2).await.unwrap();
        let listed = provider.list().await.unwrap().remove(&Name::from(name)).unwrap().unwrap();
        assert_eq!((listed.target, listed.instances.len()), (2, instances));
        assert!(!node_names(plane).await.iter().any(|node| node.starts_with(name)));
    }
}

async fn only_fake_nodes_boot_and_run_pods(Cloud { plane, provider }: &Cloud) {
    let mut real = node("late", "real");
    real["spec"]["providerID"] = json!("kind://docker/kind/real");
    let real = plane.create(NODES, &real).await;
    let behaviour = json!({"fake.plimsoll.dev/boot-time": "2s", "fake.plimsoll.dev/startup-taint": "example.com/wait"});
    plane.create(GROUPS, &group("late", behaviour)).await;
    provider.grow(&"late".into(), 0, 1).await.unwrap();
    let fake = node_names(plane).await.into_iter().find(|name| name.starts_with("late-")).unwrap();
    for host in ["real", &fake] {
        let spec = json!({"nodeName": host, "containers": [{"name": "main", "image": "none"}]});
        plane.create(PODS, &json!({"metadata": {"name": host}, "spec": spec})).await;
    }

    assert_eq!(node_of(&running(plane, 1).await[0]), fake);
    let path = format!("{NODES}/{fake}");
    wait_until("the taints are lifted", async || plane.get(&path).await["spec"]["taints"].is_null()).await;
    plane.delete(PODS).await;
    let left = wait_for("one pod ends", async || Some(plane.pods().await).filter(|pods| pods.len() == 1)).await;
    assert_eq!(node_of(&left[0]), "real");
    let heartbeats = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
    wait_until("a heart beats", async || !plane.list(heartbeats).await.is_empty()).await;
    assert_eq!(plane.get(&format!("{NODES}/real")).await, real);
}

struct Cloud {
    plane: ControlPlane,
    provider: Arc<dyn Provider>,
}

#[async_trait]
impl Backend for Cloud {
    fn provider(&self) -> &dyn Provider {
        &*self.provider
    }

    async fn add_group(&self, name: &str) -> Name {
        self.plane.create(GROUPS, &group(name, json!({}))).await;
        name.into()
    }

    async fn settle(&self, group: &Name) {
        annotate(&self.plane, &format!("{GROUPS}/{group}"), "fake.plimsoll.dev/fail-calls", Value::Null).await;
    }

    async fn truth(&self, group: &Name) -> (u32, BTreeSet<InstanceId>) {
        let nodes = self.plane.list(&format!("{NODES}?labelSelector=plimsoll.dev/node-group%3D{group}")).await;
        let ids = nodes.iter().map(|node| InstanceId::new(node["spec"]["providerID"].as_str().unwrap()));
        (nodes.len() as u32, ids.collect())
    }

    async fn resize(&self, group: &Name, target: u32) {
        for index in self.truth(group).await.0..target {
            self.plane.create(NODES, &node(group, &format!("{group}-{index}"))).await;
        }
    }

    async fn inject(&self, group: &Name, fault: Fault) {
        let (key, value) = match fault {
            Fault::StockOut => ("stock-out", "true"),
            Fault::Quota => ("quota", "2"),
            Fault::LostReply => ("fail-calls", "lost-reply"),
        };
        annotate(&self.plane, &format!("{GROUPS}/{group}"), &format!("fake.plimsoll.dev/{key}"), value).await;
    }

    fn has_tags(&self) -> bool {
        false
    }
}
