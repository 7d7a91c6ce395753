//! The fake provider's open groups by themselves, and the objects and commands that go with them.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use http::Method;
use plimsoll_model::{InstanceId, InstanceState, Name, NodeClaimId, OfferingKey, OpenSpec, Order};
use plimsoll_provider::Provider;
use plimsoll_provider::contract::{self, Fault, LaunchBackend, Launched};
use plimsoll_tests::objects::{instance_type, open_group};
use plimsoll_tests::{ControlPlane, wait_until};
use serde_json::{Value, json};

use crate::cluster::*;

#[tokio::test]
async fn the_fake_launcher_keeps_the_contract() {
    let cloud = Cloud(ControlPlane::api_server_alone().await);
    let plane = &cloud.0;
    plane.install_crds().await;
    for (name, cpu) in [("small", "2"), ("large", "8")] {
        let mut of_type = instance_type(name, cpu, "8Gi", json!([{"zone": "a", "price": 0.1}]));
        of_type["spec"]["labels"] = json!({"kubernetes.io/arch": "amd64", "cores": cpu, "fast": "no"});
        plane.create(TYPES, &of_type).await;
    }
    contract::check_launcher(&cloud).await;
    let provider = cloud.start().await;
    tokio::select! {
        () = provider.lead() => unreachable!("the kubelet stopped"),
        () = drift_and_notices_show_in_the_listing(&cloud, &*provider) => {}
    }
    the_catalogue_can_be_applied_again(plane).await;
    the_crds_refuse_what_cannot_be_meant(plane).await;
}

async fn drift_and_notices_show_in_the_listing(cloud: &Cloud, provider: &dyn Provider) {
    let (plane, launcher, name, spec) =
        (&cloud.0, provider.launcher().unwrap(), Name::from("any"), OpenSpec::default());
    cloud.set_group(&name, Some(&spec)).await;
    let order = Order { offering: cloud.offerings()[0].clone(), count: 1, minimum: 0, token: NodeClaimId(1) };
    launcher.launch(&name, &spec, &[order]).await.unwrap();
    let groups = [(name.clone(), spec)].into();
    let list = async || launcher.list(&groups).await.unwrap().remove(&name).unwrap().unwrap();
    let ids = [list().await.instances.remove(0).id];
    let node = format!("{NODES}/{}", ids[0].short());

    plane.patch(&format!("{TYPES}/small"), &json!({"spec": {"allocatable": {"cpu": "3"}}})).await;
    annotate(plane, &node, "fake.plimsoll.dev/at-risk", "true").await;
    provider.urgent_news().await;
    let listed = list().await;
    assert_eq!([listed.outdated, listed.at_risk], [ids.clone(), ids]);
    annotate(plane, &node, "fake.plimsoll.dev/interrupt", "1h").await;
    provider.urgent_news().await;
    let listed = list().await;
    assert_eq!((listed.target, &listed.instances[0].state), (1, &InstanceState::Preempted));
    annotate(plane, &node, "fake.plimsoll.dev/interrupt", "1s").await;
    wait_until("the node is taken back", async || list().await.target == 0).await;
}

async fn the_catalogue_can_be_applied_again(plane: &ControlPlane) {
    let printed = ask(plane, "catalog");
    assert_says(&printed, &["name: small", "name: large", "price: 0.1"]);
    plane.delete(TYPES).await;
    assert_says(&ask(plane, "catalog"), &["there are no types", "InstanceType objects"]);
    plane.apply(&printed).await;
    assert_eq!(ask(plane, "catalog"), printed);
    assert_says(&ask(plane, "catalog --commitments"), &["no commitment"]);
}

async fn the_crds_refuse_what_cannot_be_meant(plane: &ControlPlane) {
    let room = json!({"cpu": 2, "memory": "4Gi"});
    let requiring = |operator: &str| json!({"requirements": [{"key": "a", "operator": operator, "values": ["4"]}]});
    let offering = |offering: Value| json!({"allocatable": room, "offerings": [offering]});
    let cases = [
        ("NodeGroup", json!({"requirements": []}), true),
        ("NodeGroup", json!({"like": "web", "template": {"labels": {"team": "shop"}}}), true),
        ("NodeGroup", requiring("Gte"), true),
        ("NodeGroup", requiring("Near"), false),
        ("NodeGroup", json!({"requirements": [{"operator": "Exists"}]}), false),
        ("InstanceType", offering(json!({"capacityType": "spot", "price": 1, "interruptionsPerMonth": 0.1})), true),
        ("InstanceType", offering(json!({"capacityType": "cheap"})), false),
        ("InstanceType", offering(json!({"price": -1})), false),
        ("InstanceType", offering(json!({"prize": 1})), false),
        ("InstanceType", json!({"offerings": []}), false),
        ("Commitment", json!({"discount": "28%", "spendPerHour": 1.5}), true),
        ("Commitment", json!({"nodes": 4}), false),
        ("Commitment", json!({"discount": "28%", "cores": -4}), false),
    ];
    for (kind, spec, is_sound) in cases {
        let path = format!("/apis/plimsoll.dev/v1alpha1/{}s?dryRun=All&fieldValidation=Strict", kind.to_lowercase());
        let object =
            json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": kind, "metadata": {"name": "it"}, "spec": spec});
        match plane.call(Method::POST, &path, Some(&object)).await {
            Ok(stored) => assert!(is_sound && stored["spec"] == spec, "{object} was stored as {stored}"),
            Err(error) => assert!(!is_sound, "{object}: {error}"),
        }
    }
}

struct Cloud(ControlPlane);

#[async_trait]
impl LaunchBackend for Cloud {
    async fn start(&self) -> Arc<dyn Provider> {
        plimsoll_fake::connect(self.0.config(), false).await.unwrap()
    }

    fn like(&self) -> Option<Name> {
        None
    }

    fn offerings(&self) -> [OfferingKey; 2] {
        ["small", "large"].map(|name| OfferingKey {
            instance_type: name.into(),
            zone: "a".into(),
            ..Default::default()
        })
    }

    async fn set_group(&self, group: &Name, spec: Option<&OpenSpec>) {
        let path = format!("{GROUPS}/{group}");
        if spec.is_none() {
            self.0.delete(&path).await;
        } else if self.0.try_get(&path).await.is_none() {
            let lasting_taints = json!({"fake.plimsoll.dev/startup-taint-time": "1h"});
            self.0.create(GROUPS, &open_group(group, lasting_taints, json!([]))).await;
        }
    }

    async fn settle(&self) {}

    async fn machines(&self, group: &Name) -> BTreeMap<InstanceId, Launched> {
        let machine = |node: &Value| {
            let id = node["spec"]["providerID"].as_str().filter(|id| id.starts_with(&format!("fake://{group}/")))?;
            let labels = serde_json::from_value(node["metadata"]["labels"].clone()).unwrap();
            let mut taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
            taints.retain(|taint| taint["key"] != "node.kubernetes.io/not-ready");
            Some((InstanceId::new(id), Launched::of_node(labels, serde_json::from_value(taints.into()).unwrap())))
        };
        self.0.nodes().await.iter().filter_map(machine).collect()
    }

    async fn add_strangers(&self, group: &Name) -> Vec<InstanceId> {
        let mut strangers = Vec::new();
        for (name, id) in
            [("foreign", format!("docker://another/{group}/foreign")), ("bare", "fake://by-hand/bare".into())]
        {
            let mut stranger = node(group, name);
            stranger["spec"]["providerID"] = json!(id);
            self.0.create(NODES, &stranger).await;
            strangers.push(InstanceId::new(&id));
        }
        strangers
    }

    async fn is_running(&self, stranger: &InstanceId) -> bool {
        node_names(&self.0).await.contains(stranger.short())
    }

    async fn inject(&self, group: &Name, offering: &OfferingKey, fault: Option<Fault>) {
        let settings = [
            (Fault::StockOut, "sold-out", offering.to_string()),
            (Fault::Quota, "no-quota", offering.to_string()),
            (Fault::LostReply, "fail-calls", "lost-reply".into()),
        ];
        for (own, key, value) in settings {
            let value = (fault == Some(own)).then_some(value);
            annotate(&self.0, &format!("{GROUPS}/{group}"), &format!("fake.plimsoll.dev/{key}"), value).await;
        }
    }
}
