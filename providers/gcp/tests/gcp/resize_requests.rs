//! Groups that get all of a growth at once, or none of it.

use std::time::Duration;

use plimsoll_doubles::gcp::{self as double, Group};
use plimsoll_doubles::server::Fault;
use plimsoll_model::{CloudErrorKind, InstanceState};
use serde_json::json;

use crate::models;
use crate::rig::{Rig, by_prefix, connect_with_lag, start};

#[tokio::test]
async fn a_growth_is_one_request_that_is_cancelled_when_its_instances_are_given_up() {
    for regional in [false, true] {
        let rig = Rig::new([("gpus", Group { regional, ..Group::default() }.flex_start())]).await;
        let key = rig.key("gpus");
        rig.double.fail("insertRequest", [Fault::LoseReply]);
        rig.provider.grow(&key, 0, 3).await.unwrap();
        let (_, running) = rig.settled("gpus");

        rig.edit("gpus", |group| group.launch_failure = Some("ZONE_RESOURCE_POOL_EXHAUSTED"));
        rig.provider.grow(&key, 3, 7).await.unwrap();
        rig.provider.grow(&key, 7, 9).await.unwrap();
        assert_eq!(rig.settled("gpus"), (9, running.clone()));
        let waiting = rig.listed("gpus").await.instances.into_iter().filter(|own| own.state == InstanceState::Creating);
        let doomed: Vec<_> = waiting.take(2).map(|own| own.id).chain([running[0].clone()]).collect();
        rig.provider.delete(&key, &doomed).await.unwrap();
        assert_eq!((rig.listed("gpus").await.target, rig.settled("gpus")), (4, (4, running[1..].to_vec())));

        let states = rig.edit("gpus", |group| Vec::from_iter(group.requests.iter().map(|own| own.state)));
        assert_eq!((states, rig.double.calls("createInstances")), (vec!["CANCELLED", "ACCEPTED"], 0));
        models::check(&rig.double);
    }
}

#[tokio::test]
async fn only_a_group_that_is_set_up_for_requests_gets_them() {
    let (mut repaired, mut standard, mut reserved) = [(); 3].map(|()| Group::default().flex_start()).into();
    repaired.overrides = json!({});
    standard.template["scheduling"] = json!({"provisioningModel": "STANDARD"});
    reserved.template["scheduling"] = json!({"provisioningModel": "RESERVATION_BOUND"});
    let rig = Rig::new([("repaired", repaired), ("standard", standard), ("reserved", reserved)]).await;
    for (name, requests) in [("repaired", 0), ("standard", 0), ("reserved", 1)] {
        rig.provider.grow(&rig.key(name), 0, 2).await.unwrap();
        assert_eq!(rig.edit(name, |group| (group.target(), group.requests.len())), (2, requests), "{name}");
    }
}

#[tokio::test]
async fn a_request_that_is_not_listed_is_not_repeated_and_one_that_has_failed_is_reported_once() {
    let double = start([("gpus", Group::default().flex_start())]).await;
    let provider = connect_with_lag(&double, by_prefix("."), double::config(&double).as_bytes(), Duration::ZERO).await;
    let rig = Rig { provider: provider.unwrap(), double };
    rig.listed_when("gpus", |_| true).await;
    let key = rig.key("gpus");
    rig.provider.grow(&key, 0, 2).await.unwrap();
    rig.edit("gpus", |group| group.machines.clear());
    assert_eq!(rig.provider.grow(&key, 0, 2).await.unwrap_err().kind, CloudErrorKind::Conflict);

    rig.edit("gpus", |group| group.fail_requests("QUOTA_EXCEEDED"));
    assert_eq!(rig.provider.grow(&key, 0, 2).await.unwrap_err().kind, CloudErrorKind::Quota);
    rig.provider.grow(&key, 0, 2).await.unwrap();
    assert_eq!((rig.settled("gpus").0, rig.double.calls("insertRequest")), (2, 2));
    models::check(&rig.double);
}
