use plimsoll_doubles::gcp::{Group, Project, refusal};
use plimsoll_doubles::server::{Fault, Reply};
use plimsoll_model::{CloudErrorKind, InstanceId, InstanceState};
use serde_json::json;

use crate::models;
use crate::rig::{Rig, assert_mentions};

#[tokio::test]
async fn an_overdue_launch_that_succeeds_as_it_is_given_up_costs_no_busy_node() {
    let rig = Rig::new([("web", Group::default().running(6))]).await;
    let (key, (_, busy)) = (rig.key("web"), rig.settled("web"));
    rig.provider.grow(&key, 6, 7).await.unwrap();
    rig.provider.withdraw(&key, 7, 6).await.unwrap();
    let listed = rig.listed("web").await;
    let overdue = listed.instances.iter().find(|instance| instance.state == InstanceState::Creating).unwrap();
    rig.double.fail(
        "deleteInstances",
        [Fault::Race(|project: &mut Project| project.groups.values_mut().for_each(Group::settle))],
    );
    rig.provider.delete(&key, std::slice::from_ref(&overdue.id)).await.unwrap();
    assert_eq!(rig.settled("web"), (6, busy));
    assert_eq!((rig.double.unmet_faults(), rig.double.calls("unknown")), (0, 0));
}

#[tokio::test]
async fn machines_that_never_register_go_by_name_whatever_the_case_of_their_ids() {
    let rig = Rig::new([("web", Group::default().running(8))]).await;
    let (_, all) = rig.settled("web");
    let strays: Vec<_> = all[5..].iter().map(|id| InstanceId::new(&id.as_str().to_uppercase())).collect();
    rig.provider.delete(&rig.key("web"), &strays).await.unwrap();
    assert_eq!(rig.settled("web"), (5, all[..5].to_vec()));
}

#[tokio::test]
async fn growth_after_deletions_that_timed_out_starts_from_the_true_size() {
    let rig = Rig::new([("web", Group::default().running(86))]).await;
    let (key, (_, all)) = (rig.key("web"), rig.settled("web"));
    rig.double.fail("deleteInstances", [(); 2].map(|()| Fault::Answer(refusal(504, "backendError"))));
    assert_eq!(rig.provider.delete(&key, &all[..38]).await.unwrap_err().kind, CloudErrorKind::Uncertain);
    assert_eq!(rig.listed("web").await.target, 86);
    assert_eq!(rig.provider.grow(&key, 48, 53).await.unwrap_err().kind, CloudErrorKind::Conflict);

    rig.double.fail("get", [Fault::Answer(refusal(503, "backendError"))]);
    rig.provider.grow(&key, 86, 91).await.unwrap_err();
    assert_eq!(rig.double.calls("createInstances"), 0, "it wrote without reading the size");

    rig.provider.grow(&key, 86, 91).await.unwrap();
    let (target, now) = rig.settled("web");
    assert!(target == 91 && all.iter().all(|id| now.contains(id)));
}

#[tokio::test]
async fn growth_in_doubt_is_not_repeated_while_reads_lag() {
    let rig = Rig::new([("web", Group::default().running(1))]).await;
    rig.double.state().lag.reads = 10;
    rig.double.fail("createInstances", [Fault::LoseReply, Fault::Answer(refusal(403, "rateLimitExceeded"))]);
    assert_eq!(rig.provider.grow(&rig.key("web"), 1, 4).await.unwrap_err().kind, CloudErrorKind::Uncertain);
    assert_eq!(rig.provider.grow(&rig.key("web"), 1, 4).await.unwrap_err().kind, CloudErrorKind::Conflict);
    assert_eq!(rig.settled("web").0, 4);
}

#[tokio::test]
async fn a_failed_operation_is_a_failed_write() {
    use CloudErrorKind::*;
    let rig = Rig::new([("web", Group::default())]).await;
    let cases = [
        (403, "QUOTA_EXCEEDED", Quota),
        (503, "ZONE_RESOURCE_POOL_EXHAUSTED", StockOut),
        (403, "RESOURCE_OPERATION_RATE_EXCEEDED", Throttled(None)),
        (400, "RESOURCE_NOT_READY", Conflict),
        (400, "INVALID_USAGE", Rejected),
        (503, "INTERNAL_ERROR", Uncertain),
    ];
    for (status, code, kind) in cases {
        rig.double.state().failing_operation = Some((status, code));
        let error = rig.provider.grow(&rig.key("web"), 0, 1).await.unwrap_err();
        assert!(error.kind == kind && error.message.contains(code), "{error:?}");
        assert_eq!(rig.listed("web").await.target, 0);
    }
    models::check(&rig.double);
}

#[tokio::test]
async fn an_operation_is_followed_to_its_end() {
    let rig = Rig::new([("web", Group::default())]).await;
    let early = Reply::new(200, json!({"status": "RUNNING"}));
    rig.double.fail("wait", [Fault::Answer(early), Fault::Answer(refusal(503, "backendError"))]);
    rig.provider.grow(&rig.key("web"), 0, 1).await.unwrap();
    assert_eq!(rig.double.calls("wait"), 3);

    rig.double.state().denied.insert("wait");
    let error = rig.provider.grow(&rig.key("web"), 1, 2).await.unwrap_err();
    assert_eq!(error.kind, CloudErrorKind::Uncertain);
    assert_mentions(&error.message, &["grant compute.zoneOperations.get"]);
}

#[tokio::test]
async fn large_changes_go_a_thousand_at_a_time_and_queued_instances_by_name() {
    let rig = Rig::new([("web", Group::default())]).await;
    rig.provider.grow(&rig.key("web"), 0, 1002).await.unwrap();
    rig.edit("web", |group| group.machines[0].queued = true);
    let all: Vec<_> = rig.listed("web").await.instances.into_iter().map(|instance| instance.id).collect();
    assert_eq!(all.iter().collect::<std::collections::BTreeSet<_>>().len(), 1002);
    rig.provider.delete(&rig.key("web"), &all).await.unwrap();
    assert_eq!((rig.double.calls("createInstances"), rig.double.calls("deleteInstances")), (2, 3));
    assert_eq!(rig.settled("web").0, 0);
}

#[tokio::test]
async fn a_deletion_that_stops_half_way_is_in_doubt_even_if_the_target_reads_as_zero() {
    let rig = Rig::new([("web", Group::default().running(2))]).await;
    let (_, all) = rig.settled("web");
    rig.edit("web", |group| (group.machines[0].queued, group.false_read.zero_target) = (true, true));
    rig.double.fail("deleteInstances", [Fault::None, Fault::Answer(refusal(403, "forbidden"))]);
    assert_eq!(rig.provider.delete(&rig.key("web"), &all).await.unwrap_err().kind, CloudErrorKind::Uncertain);
    assert_eq!(rig.settled("web").0, 1);
}
