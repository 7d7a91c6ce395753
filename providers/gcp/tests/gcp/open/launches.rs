use std::time::Duration;

use plimsoll_doubles::gcp::gke_refusal;
use plimsoll_doubles::server::Fault;
use plimsoll_model::{CloudErrorKind, FailureScope, InstanceState};
use plimsoll_provider::contract::{LaunchBackend, OpenGroup, order};
use serde_json::json;

use super::Cluster;
use crate::models;
use crate::rig::{LONG_LAG, assert_mentions};

#[tokio::test]
async fn a_pool_is_made_empty_and_marked_with_the_identity_of_the_original() {
    let cluster = Cluster::new(LONG_LAG).await;
    let group = OpenGroup::new(&cluster, "shop.web").await;
    group.launch(&[order(&cluster.offerings()[1], 2)]).await.unwrap();
    let shortfalls = group.listed().await.open.unwrap().shortfalls;
    assert_eq!(Vec::from_iter(shortfalls.into_iter().map(|it| (it.count, it.failure))), [(2, None)]);

    let pool = cluster.pools().pop_first().unwrap().1;
    let (config, tags) = (&pool["config"], &pool["config"]["resourceLabels"]);
    assert_eq!(
        json!([pool["initialNodeCount"], pool["version"], pool["networkConfig"]]),
        json!([0, "1.33.4-gke.100", {"podRange": "pods"}])
    );
    assert_eq!(
        json!([tags["plimsoll-cluster"], tags["plimsoll-group"], tags["owner"]]),
        json!(["demo", "shop_web", "shop"])
    );
    assert_eq!(config["serviceAccount"], "nodes@demo-project.iam.gserviceaccount.com");
    assert!(!config.to_string().contains("original"), "{config}");
    group.settled([0, 2]).await;
}

#[tokio::test]
async fn a_crash_at_any_point_buys_no_machine_twice() {
    for calls_before in ["createPool", "createInstances"] {
        let cluster = Cluster::new(LONG_LAG).await;
        cluster.double.state().lag.reads = 2;
        let (group, orders) = (OpenGroup::new(&cluster, "any").await, [order(&cluster.offerings()[0], 3)]);
        cluster.double.fail("createPool", [Fault::LoseReply]);
        group.launch(&orders).await.unwrap();
        group.listed_when(calls_before, |_| cluster.double.calls(calls_before) > 0).await;
        drop(group);

        let group = OpenGroup::new(&cluster, "any").await;
        group.launch(&orders).await.unwrap();
        group.settled([3, 0]).await;
        group.launch(&orders).await.unwrap();
        group.settled([3, 0]).await;
        assert_eq!((cluster.pools().len(), cluster.double.unmet_faults()), (1, 0));
    }
}

#[tokio::test]
async fn an_order_outwaits_an_upgrade_unless_it_is_cancelled() {
    let cluster = Cluster::new(LONG_LAG).await;
    let (group, [first, second]) = (OpenGroup::new(&cluster, "any").await, cluster.offerings());
    cluster.double.state().is_upgrading = true;
    group.launch(&[order(&first, 3), order(&second, 1)]).await.unwrap();
    let listed = group.listed_when("more tries", |_| cluster.double.calls("createPool") > 4).await;
    assert!(listed.target == 4 && listed.open.unwrap().shortfalls.iter().all(|it| it.failure.is_none()));
    group.launcher().cancel(&group.name, &[order(&first, 1), order(&second, 1)]).await.unwrap();
    cluster.double.state().is_upgrading = false;
    group.settled([2, 0]).await;
    assert_eq!(cluster.pools().len(), 1);
}

#[tokio::test]
async fn each_failure_reaches_as_far_as_its_cause() {
    let cluster = Cluster::new(Duration::ZERO).await;
    let (group, [first, _]) = (OpenGroup::new(&cluster, "any").await, cluster.offerings());
    let outcome = async || {
        group.launch(&[order(&first, 2)]).await.unwrap();
        let failure = group.failure().await;
        group.launcher().cancel(&group.name, &[order(&first, 2)]).await.unwrap();
        group.listed_when("nothing to be left", |listed| listed.target == 0 && listed.instances.is_empty()).await;
        (failure.error.kind, failure.scope)
    };
    cluster.double.fail("createPool", [Fault::Answer(gke_refusal(403, "PERMISSION_DENIED", "No."))]);
    assert_eq!(outcome().await, (CloudErrorKind::Denied, FailureScope::Group));
    cluster.double.fail("createPool", [Fault::Answer(gke_refusal(400, "INVALID_ARGUMENT", "Not that type."))]);
    assert_eq!(outcome().await, (CloudErrorKind::Rejected, FailureScope::Offering));
    for message in [
        "Node version \"1.32.1-gke.1\" is unsupported.",
        "Cannot find pod range with enough available IPs for nodepool",
        "Cluster byte size limit reached",
    ] {
        cluster.double.fail("createPool", [Fault::Answer(gke_refusal(400, "INVALID_ARGUMENT", message))]);
        assert_eq!(outcome().await, (CloudErrorKind::Rejected, FailureScope::Group));
    }
    cluster.double.state().failing_pools = Some("GCE_STOCKOUT");
    assert_eq!(outcome().await, (CloudErrorKind::StockOut, FailureScope::Offering));
    cluster.double.state().failing_pools = None;
    group.listed_when("the failed pool to go", |_| cluster.pools().is_empty()).await;

    let cases = [
        ("QUOTA_EXCEEDED", (CloudErrorKind::Quota, FailureScope::Quota)),
        ("IP_SPACE_EXHAUSTED", (CloudErrorKind::Rejected, FailureScope::Group)),
    ];
    for (code, expected) in cases {
        cluster.double.state().failing_types.insert(first.instance_type.to_string(), code);
        assert_eq!(outcome().await, expected);
    }
    models::check(&cluster.double);
}

#[tokio::test]
async fn a_pool_that_gke_autoscales_is_left_alone() {
    let cluster = Cluster::new(Duration::ZERO).await;
    let (group, [first, _]) = (OpenGroup::new(&cluster, "any").await, cluster.offerings());
    group.launch(&[order(&first, 1)]).await.unwrap();
    let machines = Vec::from_iter(group.settled([1, 0]).await.into_keys());
    drop(group);
    let name = cluster.pools().pop_first().unwrap().0;
    cluster.double.state().groups.get_mut(&name).unwrap().pool.as_mut().unwrap()["autoscaling"]["enabled"] =
        true.into();

    let group = OpenGroup::new(&cluster, "any").await;
    assert_mentions(&group.launcher().terminate(&group.name, &machines).await.unwrap_err().message, &["autoscaler"]);
    let listed = group.listed().await;
    assert_eq!((listed.protected, &listed.instances[0].state), (machines, &InstanceState::Running));
}
