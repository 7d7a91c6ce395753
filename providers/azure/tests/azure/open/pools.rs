use std::time::Duration;

use plimsoll_doubles::azure::{Launch, aks_refusal};
use plimsoll_doubles::server::Fault;
use plimsoll_model::{CapacityType, CloudErrorKind, FailureScope};
use plimsoll_provider::contract::{LaunchBackend, OpenGroup, order};
use serde_json::json;

use super::{Cluster, key};
use crate::models;
use crate::rig::LONG_LAG;

#[tokio::test]
async fn a_pool_is_made_empty_and_marked_with_the_network_of_the_original() {
    let cluster = Cluster::new(LONG_LAG).await;
    let group = OpenGroup::new(&cluster, "any").await;
    group.launch(&[order(&cluster.offerings()[0], 2)]).await.unwrap();
    let mut pool = cluster.sets().remove(0).pool.unwrap();
    assert!(pool["tags"].as_object_mut().unwrap().remove("plimsoll-revision").is_some());
    assert_eq!(pool["tags"], json!({"owner": "shop", "plimsoll-cluster": "demo", "plimsoll-group": "any"}));
    let fields = ["count", "orchestratorVersion", "vnetSubnetID", "scaleSetEvictionPolicy", "nodeTaints"];
    let expected =
        json!([0, "1.33.4", "/subscriptions/any/subnets/nodes", "Delete", ["example.com/dedicated=shop:NoSchedule"]]);
    assert_eq!(json!(fields.map(|field| &pool[field])), expected);
}

#[tokio::test]
async fn an_order_that_aks_has_taken_outlasts_a_crash_and_is_not_repeated() {
    let cluster = Cluster::new(LONG_LAG).await;
    let (group, orders) = (OpenGroup::new(&cluster, "any").await, [order(&cluster.offerings()[0], 3)]);
    cluster.double.fail("createPool", [Fault::LoseReply]);
    group.launch(&orders).await.unwrap();
    drop(group);
    cluster.settle().await;

    for _ in 0..2 {
        let group = OpenGroup::new(&cluster, "any").await;
        group.launch(&orders).await.unwrap();
        assert_eq!((group.ordered().await, cluster.sets()[0].capacity), ([3, 0], 0), "AKS has yet to touch the set");
    }
    let group = OpenGroup::new(&cluster, "any").await;
    group.settled([3, 0]).await;
    group.launch(&orders).await.unwrap();
    assert_eq!(["createPool", "scalePool"].map(|call| cluster.double.calls(call)), [1, 1]);
}

#[tokio::test]
async fn orders_that_come_while_a_pool_scales_share_its_next_write() {
    let cluster = Cluster::new(LONG_LAG).await;
    let (group, [first, _]) = (OpenGroup::new(&cluster, "any").await, cluster.offerings());
    group.launch(&[order(&first, 1)]).await.unwrap();
    group.settled([1, 0]).await;
    for _ in 0..3 {
        group.launch(&[order(&first, 1)]).await.unwrap();
    }
    assert_eq!(group.ordered().await, [4, 0]);
    group.settled([4, 0]).await;
    assert_eq!(cluster.double.calls("scalePool"), 3);
}

#[tokio::test]
async fn each_failure_reaches_as_far_as_its_cause_and_leaves_no_count_behind() {
    let cluster = Cluster::new(Duration::ZERO).await;
    let (group, [first, _]) = (OpenGroup::new(&cluster, "any").await, cluster.offerings());
    let outcome = async || {
        group.launch(&[order(&first, 2)]).await.unwrap();
        let failure = group.failure().await;
        group.launcher().cancel(&group.name, &[order(&first, 2)]).await.unwrap();
        group.listed_when("nothing to be left", |listed| listed.target == 0).await;
        assert_eq!(cluster.sets()[0].count, 0);
        (failure.error.kind, failure.scope)
    };
    let refusals = [
        (
            "ErrCode_InsufficientVCPUQuota",
            "Insufficient vcpu quota for family x.",
            CloudErrorKind::Quota,
            FailureScope::Quota,
        ),
        ("QuotaExceeded", "It exceeds the LowPriorityCores quota.", CloudErrorKind::Quota, FailureScope::CapacityType),
        ("AgentPoolK8sVersionNotSupported", "It is withdrawn.", CloudErrorKind::Rejected, FailureScope::Group),
        ("InsufficientSubnetSize", "There are too few addresses.", CloudErrorKind::Rejected, FailureScope::Group),
    ];
    for (code, message, kind, scope) in refusals {
        cluster.double.fail("scalePool", [Fault::Answer(aks_refusal(400, code, message))]);
        assert_eq!(outcome().await, (kind, scope));
    }
    for launch in [Launch::LeavesNoMachine, Launch::IsUndone] {
        cluster.double.state().failing_sizes.insert(first.instance_type.to_string(), launch("AllocationFailed"));
        assert_eq!(outcome().await, (CloudErrorKind::StockOut, FailureScope::Offering));
    }
    models::check(&cluster.double);
}

#[tokio::test]
async fn an_outdated_pool_is_deleted_once_it_is_empty_unless_aks_upgrades_it() {
    let cluster = Cluster::new(Duration::ZERO).await;
    let (group, [first, _]) = (OpenGroup::new(&cluster, "any").await, cluster.offerings());
    group.launch(&[order(&first, 1)]).await.unwrap();
    let old = Vec::from_iter(group.settled([1, 0]).await.into_keys());
    cluster.edit_original(&json!({"nodeImageVersion": "AKSUbuntu-2204gen2containerd-202611.02.0"}));
    assert_eq!(group.listed().await.outdated, old);
    cluster.double.state().upgrade_channel = Some("node-image");
    assert_eq!(group.listed().await.outdated, []);

    cluster.edit_original(&json!({"currentOrchestratorVersion": "1.34.0"}));
    group.launch(&[order(&first, 1)]).await.unwrap();
    group.settled([2, 0]).await;
    assert_eq!(group.listed().await.outdated, old);
    group.launcher().terminate(&group.name, &old).await.unwrap();
    group.listed_when("the old pool to go", |_| cluster.sets().len() == 1).await;
    assert_eq!(cluster.sets().remove(0).pool.unwrap()["orchestratorVersion"], "1.34.0");
    assert!(
        cluster.double.log().iter().any(|it| it.operation == "deletePool" && !it.request.header("if-match").is_empty())
    );
    models::check(&cluster.double);
}

#[tokio::test]
async fn a_new_pool_has_the_control_planes_patch_and_never_a_newer_minor_version() {
    for (control_plane, expected) in [("1.33.9", "1.33.9"), ("1.34.1", "1.33.4")] {
        let cluster = Cluster::new(LONG_LAG).await;
        cluster.double.state().control_plane = Some(control_plane);
        let group = OpenGroup::new(&cluster, "any").await;
        group.launch(&[order(&cluster.offerings()[0], 1)]).await.unwrap();
        group.settled([1, 0]).await;
        assert_eq!(cluster.sets().remove(0).pool.unwrap()["orchestratorVersion"], expected);
        assert_eq!(group.listed().await.outdated, []);
    }
}

#[tokio::test]
async fn only_an_original_with_gpus_decides_on_the_driver() {
    for (size, expected) in [("Standard_D4s_v5", json!(null)), ("Standard_NV6ads_A10_v5", json!({"driver": "None"}))] {
        let cluster = Cluster::new(LONG_LAG).await;
        cluster.edit_original(&json!({"vmSize": size, "gpuProfile": {"driver": "None"}}));
        let group = OpenGroup::new(&cluster, "any").await;
        group.launch(&[order(&key("Standard_NC4as_T4_v3", 1, CapacityType::OnDemand), 1)]).await.unwrap();
        assert_eq!(cluster.sets().remove(0).pool.unwrap()["gpuProfile"], expected);
    }
}
