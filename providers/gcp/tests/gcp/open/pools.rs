use std::time::Duration;

use plimsoll_doubles::gcp::{Group, OTHER_ZONE, Project, ZONE};
use plimsoll_doubles::server::Fault;
use plimsoll_model::CapacityType::OnDemand;
use plimsoll_model::{CloudGroup, InstanceState, Order};
use plimsoll_provider::contract::{LaunchBackend, OpenGroup, order};
use plimsoll_provider::pools::MOST_POOLS;
use serde_json::json;

use super::{Cluster, key};
use crate::models;
use crate::rig::{LONG_LAG, assert_mentions};

fn running(listed: &CloudGroup) -> usize {
    listed.instances.iter().filter(|instance| instance.state == InstanceState::Running).count()
}

/// Lists often enough for the leader to have done all that it would.
async fn idle(group: &OpenGroup<'_>) {
    let left = std::cell::Cell::new(5);
    group.listed_when("some listings", |_| left.replace(left.get() - 1) == 0).await;
}

#[tokio::test]
async fn five_empty_pools_are_kept_and_none_once_the_group_is_gone() {
    let cluster = Cluster::new(Duration::ZERO).await;
    let mut group = OpenGroup::new(&cluster, "any").await;
    let types = ["c3-standard-4", "e2-medium", "n2-highcpu-8", "n2-standard-4"];
    let orders: Vec<Order> =
        types.iter().flat_map(|it| [ZONE, OTHER_ZONE].map(|zone| order(&key(it, zone, OnDemand), 1))).collect();
    group.launch(&orders).await.unwrap();
    let mut machines = group.listed_when("eight machines", |listed| running(listed) == 8).await.instances;
    let last = machines.pop().unwrap();
    group.launcher().terminate(&group.name, &Vec::from_iter(machines.into_iter().map(|it| it.id))).await.unwrap();
    group.listed_when("two pools to go", |_| cluster.pools().len() == 6).await;
    idle(&group).await;
    assert_eq!((cluster.pools().len(), cluster.double.calls("deletePool")), (6, 2));

    group.groups.clear();
    let left = group.listed_when("the empty pools to go", |_| cluster.pools().len() == 1).await;
    idle(&group).await;
    assert_eq!((left.instances, cluster.double.calls("deletePool")), (vec![last], 7));
    models::check(&cluster.double);
}

#[tokio::test]
async fn a_pool_that_only_seems_empty_is_not_deleted() {
    for lag in [LONG_LAG, Duration::ZERO] {
        let cluster = Cluster::new(lag).await;
        let mut group = OpenGroup::new(&cluster, "any").await;
        group.launch(&[order(&cluster.offerings()[0], 1)]).await.unwrap();
        let machines = Vec::from_iter(group.settled([1, 0]).await.into_keys());
        let name = cluster.pools().pop_first().unwrap().0;
        if lag.is_zero() {
            // Someone adds a machine between the listing and the deletion.
            group.launcher().terminate(&group.name, &machines).await.unwrap();
            group.settled([0, 0]).await;
            let refill = |project: &mut Project| project.groups.values_mut().for_each(|group| group.resize(1));
            cluster.double.fail("get", [Fault::Race(refill)]);
        } else {
            let mut project = cluster.double.state();
            let read = &mut project.groups.get_mut(&name).unwrap().false_read;
            (read.zero_target, read.no_instances) = (true, true);
        }
        group.spec.labels = group.spec.labels.with("example.com/team", "other");
        group.groups.insert(group.name.clone(), group.spec.clone());
        group.listed_when("the race", |_| cluster.double.unmet_faults() == 0).await;
        idle(&group).await;
        assert_eq!((cluster.double.calls("deletePool"), cluster.machines(&group.name).await.len()), (0, 1));
    }
}

#[tokio::test]
async fn a_failed_pool_whose_zone_does_not_answer_is_not_taken_for_empty() {
    let cluster = Cluster::new(Duration::ZERO).await;
    let group = OpenGroup::new(&cluster, "any").await;
    group.launch(&[order(&cluster.offerings()[0], 1)]).await.unwrap();
    group.settled([1, 0]).await;
    let name = cluster.pools().pop_first().unwrap().0;
    cluster.double.state().groups.get_mut(&name).unwrap().pool.as_mut().unwrap()["status"] = "ERROR".into();
    cluster.double.state().unreachable.insert(format!("zones/{ZONE}"));
    let listed = group.launcher().list(&group.groups).await.unwrap().remove(&group.name).unwrap();
    assert_mentions(&listed.unwrap_err().message, &["does not list", &name]);

    cluster.double.state().unreachable.clear();
    idle(&group).await;
    assert_eq!((running(&group.listed().await), cluster.double.calls("deletePool")), (1, 0));
}

#[tokio::test]
async fn at_the_limit_only_existing_pools_are_offered_until_one_can_make_room() {
    let cluster = Cluster::new(Duration::ZERO).await;
    let others =
        (2..MOST_POOLS).map(|number| (format!("other-{number}"), Group { pool: Some(json!({})), ..Group::default() }));
    cluster.double.state().groups.extend(others);
    let (group, [first, second]) = (OpenGroup::new(&cluster, "any").await, cluster.offerings());
    group.launch(&[order(&first, 1), order(&second, 1)]).await.unwrap();
    assert_mentions(&group.failure().await.error.message, &["95 in use"]);
    group.launcher().cancel(&group.name, &[order(&second, 1)]).await.unwrap();
    let machines = Vec::from_iter(group.settled([1, 0]).await.into_keys());
    let types = group.listed().await.open.unwrap().types;
    let offered = types.iter().flat_map(|it| it.offerings.iter().map(|offering| it.key_of(offering)));
    assert_eq!((Vec::from_iter(offered), cluster.double.calls("createPool")), (vec![first], 1));

    group.launcher().terminate(&group.name, &machines).await.unwrap();
    group.listed_when("the machine to go", |listed| listed.instances.is_empty()).await;
    group.launch(&[order(&second, 1)]).await.unwrap();
    let is_done = |listed: &CloudGroup| {
        assert!(cluster.double.state().groups.len() <= MOST_POOLS);
        running(listed) == 1
    };
    group.listed_when("the other machine", is_done).await;
}

#[tokio::test]
async fn a_change_to_the_original_outdates_the_machines_and_new_ones_get_a_new_pool() {
    let cluster = Cluster::new(Duration::ZERO).await;
    let (group, [first, _]) = (OpenGroup::new(&cluster, "any").await, cluster.offerings());
    group.launch(&[order(&first, 1)]).await.unwrap();
    let old = Vec::from_iter(group.settled([1, 0]).await.into_keys());
    cluster.edit_original(|pool| {
        pool["config"]["labels"]["more"] = "true".into();
        pool["config"]["machineType"] = "n2-highcpu-8".into();
        pool["config"]["kubeletConfig"] = json!({"cpuCfsQuotaPeriod": ""});
    });
    assert_eq!(group.listed().await.outdated, []);

    cluster.edit_original(|pool| pool["config"]["diskSizeGb"] = 200.into());
    group.launch(&[order(&first, 1)]).await.unwrap();
    group.settled([2, 0]).await;
    assert_eq!((group.listed().await.outdated, cluster.pools().len()), (old.clone(), 2));
    group.launcher().terminate(&group.name, &old).await.unwrap();
    group.listed_when("the old pool to go", |_| cluster.pools().len() == 1).await;
    assert_eq!(cluster.pools().pop_first().unwrap().1["config"]["diskSizeGb"], 200);
}

#[tokio::test]
async fn a_newer_version_outdates_the_machines_unless_gke_upgrades_them() {
    for is_automatic in [true, false] {
        let cluster = Cluster::new(LONG_LAG).await;
        cluster.edit_original(|pool| pool["management"]["autoUpgrade"] = is_automatic.into());
        let (group, [first, _]) = (OpenGroup::new(&cluster, "any").await, cluster.offerings());
        group.launch(&[order(&first, 1)]).await.unwrap();
        group.settled([1, 0]).await;
        cluster
            .edit_original(|pool| (pool["version"], pool["status"]) = ("1.33.10-gke.1".into(), "RECONCILING".into()));
        assert_eq!(group.listed().await.outdated, []);
        cluster.edit_original(|pool| pool["status"] = "RUNNING".into());
        assert_eq!(group.listed().await.outdated.is_empty(), is_automatic);

        let name = cluster.pools().pop_first().unwrap().0;
        cluster.double.state().groups.get_mut(&name).unwrap().pool.as_mut().unwrap()["version"] = "1.34.0-gke.1".into();
        group.launch(&[order(&first, 1)]).await.unwrap();
        assert_eq!((group.listed().await.outdated, cluster.pools().len()), (vec![], 1));
    }
}

#[tokio::test]
async fn a_new_pool_has_the_control_planes_patch_and_never_a_newer_minor_version() {
    for (control_plane, expected) in [("1.33.9-gke.2", "1.33.9-gke.2"), ("1.34.1-gke.3", "1.33.4-gke.100")] {
        let cluster = Cluster::new(LONG_LAG).await;
        cluster.double.state().control_plane = Some(control_plane);
        let group = OpenGroup::new(&cluster, "any").await;
        group.launch(&[order(&cluster.offerings()[0], 1)]).await.unwrap();
        group.settled([1, 0]).await;
        assert_eq!(cluster.pools().pop_first().unwrap().1["version"], expected);
        assert_eq!(group.listed().await.outdated, []);
    }
}

#[tokio::test]
async fn a_copy_has_what_the_owner_chose_and_nothing_that_gke_worked_out() {
    let cluster = Cluster::new(LONG_LAG).await;
    let reserve = |effective: &str| {
        let reserved = json!({"cpuReservedMillicore": "500", "effectiveMemoryReservedMib": effective});
        cluster.edit_original(|pool| pool["config"]["kubeletConfig"]["reservedResourcesConfig"] = reserved);
    };
    reserve("2600");
    cluster.edit_original(|pool| {
        pool["config"]["diskType"] = "hyperdisk-balanced".into();
        pool["config"]["bootDisk"] = json!({"diskType": "hyperdisk-balanced", "provisionedIops": "9000"});
        pool["upgradeSettings"] =
            json!({"strategy": "BLUE_GREEN", "blueGreenSettings": {"autoscaledRolloutPolicy": {}}});
    });
    let group = OpenGroup::new(&cluster, "any").await;
    group.launch(&[order(&cluster.offerings()[1], 1)]).await.unwrap();
    group.settled([0, 1]).await;
    assert_eq!(cluster.pools().pop_first().unwrap().1["config"]["bootDisk"]["provisionedIops"], "9000");
    reserve("3600");
    let listed = group.listed().await;
    assert_eq!((listed.outdated, listed.open.unwrap().types[0].node.allocatable.cpu), (vec![], 3500));
    models::check(&cluster.double);
}
