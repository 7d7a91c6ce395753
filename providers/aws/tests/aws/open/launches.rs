use std::time::Duration;

use plimsoll_doubles::aws::{Failure, Fault, Group};
use plimsoll_model::CloudErrorKind::{self, Denied, Quota, Rejected, StockOut};
use plimsoll_model::{FailureScope, InstanceId, InstanceState, Order};
use serde_json::json;

use super::{GROUP, LONG, in_three_zones, order};
use crate::rig::Rig;

#[tokio::test]
async fn an_instance_has_every_tag_from_the_start_and_none_of_another_manager() {
    let theirs =
        ["eks:nodegroup-name", "karpenter.sh/nodepool", "aws:cloudformation:stack-name", "plimsoll.dev/priority"];
    let group = theirs.iter().fold(in_three_zones().tagged("cost-centre", "7"), |group, key| group.tagged(key, "x"));
    let rig = Rig::copying(group, LONG).await;
    rig.launch(&[order("m5.large/c/spot", 1)]).await.unwrap();
    let mut instance = rig.instances().remove(0);
    assert!(instance.spot && instance.zone == "eu-west-1c" && instance.tags.remove("plimsoll.dev/order").is_some());
    let expected = [
        ("cost-centre", "7"),
        ("kubernetes.io/cluster/demo", "owned"),
        ("plimsoll.dev/capacity-type", "spot"),
        ("plimsoll.dev/cluster", "demo"),
        ("plimsoll.dev/launched-from", "lt-67656e6572616c:1:ami-0a1"),
        ("plimsoll.dev/node-group", GROUP),
    ];
    assert_eq!(instance.tags, expected.map(|(key, value)| (key.into(), value.into())).into());
    assert_eq!(rig.calls("CreateTags"), 0);
}

#[tokio::test]
async fn a_subnet_in_the_template_is_the_only_one() {
    let template = json!({"networkInterfaceSet": [{"subnetId": "subnet-eu-west-1b"}]});
    let rig = Rig::copying(Group { template, ..in_three_zones() }, LONG).await;
    assert_eq!(rig.launch(&[order("m5.large/a/spot", 1)]).await.unwrap_err().kind, Rejected);
    rig.launch(&[order("m5.large/b/spot", 1)]).await.unwrap();
    assert_eq!(rig.instances()[0].zone, "eu-west-1b");
}

#[tokio::test]
async fn what_a_fleet_leaves_out_is_a_shortfall_until_it_is_cancelled() {
    let rig = Rig::copying(Group::default(), LONG).await;
    let cases = [
        ("InsufficientInstanceCapacity", StockOut, FailureScope::Offering),
        ("VcpuLimitExceeded", Quota, FailureScope::Quota),
        ("InsufficientFreeAddressesInSubnet", Quota, FailureScope::Zone),
        ("AuthFailure.ServiceLinkedRoleCreationNotPermitted", Denied, FailureScope::CapacityType),
        ("UnauthorizedOperation", Denied, FailureScope::Group),
        ("Unsupported", Rejected, FailureScope::Offering),
    ];
    for (made, (code, kind, scope)) in (1..).zip(cases) {
        rig.double.account().shortages.insert("m5.large".into(), (code, 1));
        rig.launch(&[order("m5.large/a/spot", 4)]).await.unwrap();
        for left in [3, 2, 1] {
            let group = rig.open_group().await;
            let shortfall = group.open.unwrap().shortfalls.remove(0);
            let failure = shortfall.failure.unwrap();
            assert_eq!(
                (group.target, shortfall.count, failure.error.kind, failure.scope),
                (made + left, left, kind, scope)
            );
            rig.launcher().cancel(&GROUP.into(), &[order("m5.large/a/spot", 1)]).await.unwrap();
        }
        assert_eq!(rig.open().await.shortfalls, []);
    }
    rig.check_against_models();
}

#[tokio::test]
async fn a_refusal_is_an_error_only_if_nothing_was_made() {
    let rig = Rig::copying(Group::default(), LONG).await;
    let denial = || Fault::Refuse(Failure::new(403, "UnauthorizedOperation", "No."));
    rig.fail("CreateFleet", [denial(), denial(), denial()]);
    let orders = || [order("m5.large/a/spot", 1), order("m5.xlarge/a/spot", 1)];
    assert_eq!(rig.launch(&orders()).await.unwrap_err().kind, Denied);
    assert_eq!(rig.open_group().await.target, 0);
    rig.launch(&orders()).await.unwrap();
    let group = rig.open_group().await;
    assert_eq!((group.target, group.instances.len()), (2, 1));
}

#[tokio::test]
async fn an_order_whose_answers_are_all_lost_waits_for_its_instances() {
    let rig = Rig::copying(Group::default(), LONG).await;
    rig.double.account().lagging_reads = 1;
    rig.fail("CreateFleet", [Fault::LoseReply, Fault::Refuse(Failure::new(403, "UnauthorizedOperation", "No."))]);
    rig.launch(&[order("m5.large/a/spot", 2)]).await.unwrap();
    let shortfall = rig.open().await.shortfalls.remove(0);
    assert_eq!((shortfall.count, shortfall.failure), (2, None));
    let group = rig.open_group().await;
    assert_eq!((group.target, group.instances.len(), rig.instances().len()), (2, 2, 2));
}

#[tokio::test]
async fn an_order_that_never_arrived_fails_in_the_end() {
    let rig = Rig::copying(Group::default(), Duration::from_millis(50)).await;
    rig.fail("CreateFleet", [(); 3].map(|()| Fault::Refuse(Failure::new(503, "Unavailable", "Later."))));
    rig.launch(&[order("m5.large/a/spot", 2)]).await.unwrap();
    let group = rig.open_when(|group| group.open.as_ref().unwrap().shortfalls[0].failure.is_some()).await;
    assert_eq!((group.target, group.instances), (2, vec![]));
}

#[tokio::test]
async fn an_order_that_is_repeated_after_a_restart_buys_nothing() {
    let (mut rig, orders) = (Rig::copying(Group::default(), LONG).await, [order("m5.large/a/spot", 2)]);
    for version in ["1", "1", "2"] {
        rig.edit(super::LIKE, |group| group.version = version);
        rig.restart(LONG);
        rig.launch(&orders).await.unwrap();
        assert_eq!((rig.open_group().await.target, rig.instances().len()), (2, 2));
    }
}

#[tokio::test]
async fn a_repeated_order_shows_a_new_leader_the_instances_that_ec2_does_not_list_yet() {
    let (mut rig, orders) = (Rig::copying(Group::default(), LONG).await, [order("m5.large/a/spot", 2)]);
    rig.double.account().lagging_reads = 2;
    rig.launch(&orders).await.unwrap();
    rig.restart(LONG);
    assert_eq!(rig.open_group().await.target, 0);
    rig.launch(&orders).await.unwrap();
    assert_eq!((rig.open_group().await.target, rig.instances().len()), (2, 2));
}

#[tokio::test]
async fn ec2s_own_changes_show_in_the_states() {
    let rig = Rig::copying(Group::default(), LONG).await;
    rig.launch(&[order("m5.large/a/spot", 4)]).await.unwrap();
    let changes = [
        ("stopped", "Client.UserInitiatedShutdown"),
        ("shutting-down", "Server.SpotInstanceTermination"),
        ("terminated", "Server.SpotInstanceTermination"),
        ("terminated", "Client.InvalidKMSKey.InvalidState"),
    ];
    for (instance, (state, reason)) in rig.double.account().instances.iter_mut().zip(changes) {
        (instance.state, instance.reason) = (state, Some(reason));
    }
    let mut instances = rig.open_group().await.instances;
    let failed = instances.pop().unwrap();
    assert!(matches!(&failed.state, InstanceState::Failed(error) if error.message.contains("KMS")), "{failed:?}");
    assert_eq!(Vec::from_iter(instances.into_iter().map(|it| it.state)), vec![InstanceState::Preempted; 2]);
    rig.launcher().terminate(&GROUP.into(), &[failed.id]).await.unwrap();
    assert_eq!(rig.open_group().await.instances.len(), 2);
}

#[tokio::test]
async fn one_bad_instance_keeps_no_other_from_being_terminated() {
    let mut rig = Rig::copying(Group::default(), LONG).await;
    rig.launch(&[order("m5.large/a/spot", 4)]).await.unwrap();
    rig.restart(LONG);
    let ids: Vec<_> = rig.instances().iter().map(|instance| InstanceId::new(&instance.provider_id())).collect();
    rig.double.account().instances[1].protected = true;
    rig.fail("TerminateInstances", [Fault::Race(|account| drop(account.instances.remove(0)))]);
    let error = rig.launcher().terminate(&GROUP.into(), &ids).await.unwrap_err();
    assert!(error.kind == CloudErrorKind::Uncertain && error.message.contains("3 of 4"), "{error}");
    assert_eq!(Vec::from_iter(rig.instances().iter().map(|it| it.is_staying())), [true, false, false]);
}

#[tokio::test]
async fn the_check_changes_nothing_and_names_each_missing_permission() {
    let rig = Rig::copying(Group::default(), LONG).await;
    rig.launch(&[order("m5.large/a/spot", 1)]).await.unwrap();
    let failures = async || {
        let tried = rig.launcher().check(&GROUP.into(), &super::spec()).await;
        Vec::from_iter(tried.into_iter().filter_map(|(_, result)| result.err()))
    };
    assert_eq!(failures().await, []);
    for operation in ["CreateFleet", "RunInstances", "TerminateInstances", "DescribeInstances"] {
        rig.double.account().denied = [operation].into();
        let failures = failures().await;
        assert!(failures.len() == 1 && failures[0].message.contains(&format!("allow ec2:{operation}")), "{failures:?}");
    }
    assert_eq!(Vec::from_iter(rig.instances().iter().map(|it| it.state)), ["pending"]);
    rig.check_against_models();
}

#[tokio::test]
async fn a_fleet_that_cannot_reach_its_minimum_launches_nothing() {
    for offering in ["m5.large/a/spot", "m5.large/a/on-demand"] {
        let rig = Rig::copying(Group::default(), LONG).await;
        rig.double.account().shortages.insert("m5.large".into(), ("InsufficientInstanceCapacity", 3));
        rig.launch(&[Order { minimum: 4, ..order(offering, 5) }]).await.unwrap();
        let failure = rig.open_group().await.open.unwrap().shortfalls.remove(0).failure.unwrap();
        assert_eq!((rig.instances().len(), failure.error.kind, failure.scope), (0, StockOut, FailureScope::Offering));

        rig.launch(&[Order { minimum: 3, ..order(offering, 5) }]).await.unwrap();
        assert_eq!(rig.instances().len(), 3);
    }
}
