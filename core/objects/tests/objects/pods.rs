use std::time::Duration;

use plimsoll_model::*;
use plimsoll_objects::translate;
use serde_json::{Value, json};

use crate::sample;

fn pod(json: &Value) -> Pod {
    match translate(Kind::Pod, &json.to_string()).object {
        Object::Pod(pod) => pod,
        other => panic!("{other:?}"),
    }
}

fn with_spec(spec: Value) -> Pod {
    pod(&json!({"metadata": {"name": "p", "labels": {"app": "web", "hash": "1"}}, "spec": spec}))
}

#[test]
fn a_running_pod_is_charged_for_its_sidecar_and_its_resize() {
    let json = sample(Kind::Pod);
    assert_eq!(translate(Kind::Pod, &json.to_string()).version, "7");
    let pod = pod(&json);
    assert_eq!(pod.spec.requests, Resources::new(800, 1 << 30));
    assert_eq!((&pod.placement, pod.phase, pod.ready), (&Placement::Bound("node-1".into()), Phase::Running, true));
    assert_eq!(pod.spec.host_ports, [HostPort { port: 8080, protocol: "TCP".into(), ip: None }]);
    assert_eq!(*pod.volumes, [PodVolume::Claim("data".into())]);
    assert_eq!((pod.policy.local_storage.as_deref(), pod.policy.grace_period), (Some("logs"), Duration::from_secs(45)));
}

#[test]
fn a_malformed_pod_keeps_its_name_node_and_version() {
    for (field, value, message) in [
        ("resources", json!({"requests": {"memory": "1GB"}}), "resources.requests.memory: \"1GB\" is not a quantity"),
        ("ports", json!({"hostPort": 1}), "ports: invalid type: map, expected a sequence"),
    ] {
        let mut json = sample(Kind::Pod);
        json["spec"]["containers"][0][field] = value;
        let translated = translate(Kind::Pod, &json.to_string());
        let Object::Malformed(bad) = translated.object else { panic!() };
        assert_eq!(
            (bad.key.to_string().as_str(), bad.node, &*translated.version),
            ("shop/web-abc", Some("node-1".into()), "7")
        );
        assert!(bad.message.starts_with(&format!("spec.containers[0].{message}")), "{}", bad.message);
    }
}

#[test]
fn placement_follows_the_node_then_gates_then_the_scheduler() {
    let refused = json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]);
    let failed = json!([{"type": "PodScheduled", "status": "False", "reason": "SchedulerError"}]);
    for (spec, status, placement) in [
        (json!({}), json!({"conditions": failed}), Placement::Unjudged),
        (json!({}), json!({"conditions": refused}), Placement::Unschedulable),
        (json!({}), json!({"conditions": refused, "nominatedNodeName": "n"}), Placement::Nominated("n".into())),
        (json!({"schedulingGates": [{"name": "g"}]}), json!({"conditions": refused}), Placement::Gated),
        (json!({"nodeName": "m"}), json!({"nominatedNodeName": "n"}), Placement::Bound("m".into())),
    ] {
        assert_eq!(pod(&json!({"spec": spec, "status": status})).placement, placement);
    }
}

#[test]
fn a_daemonsets_pods_share_a_spec_and_are_nominated_to_their_nodes() {
    let [first, second] = ["a", "b"].map(|node| {
        let pin = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        pod(&json!({
            "metadata": {"ownerReferences": [{"kind": "DaemonSet", "name": "logs", "controller": true}]},
            "spec": {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [pin]}}}},
        }))
    });
    assert_eq!((&first.spec, &first.spec.node_affinity), (&second.spec, &None));
    assert_eq!((second.placement, second.policy.role), (Placement::Nominated("b".into()), Role::Daemon));
}

#[test]
fn label_keys_are_merged_once_and_only_where_the_scheduler_would_see_them() {
    let term = json!({
        "topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchExpressions": [{"key": "hash", "operator": "In", "values": ["1"]}]},
        "matchLabelKeys": ["hash", "app", "absent"], "mismatchLabelKeys": ["tenant"],
    });
    let mut json = json!({
        "metadata": {"labels": {"app": "web", "hash": "1", "tenant": "t"}},
        "spec": {
            "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
            "topologySpreadConstraints": [term],
        },
    });
    let selectors = |json: &Value| {
        let spec = pod(json).spec;
        [&spec.affinity[0].selector, &spec.spread[0].selector].map(|selector| selector.as_ref().unwrap().to_string())
    };
    assert_eq!(selectors(&json), ["hash=1,app=web,tenant notin (t)", "hash=1,app=web"]);
    json["metadata"]["resourceVersion"] = json!("1");
    assert_eq!(selectors(&json), ["hash=1", "hash=1,app=web"]);
}

#[test]
fn each_opt_out_protects() {
    let started = Time::from_seconds(0);
    let cases = [
        ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false", Some(None)),
        ("cluster-autoscaler.kubernetes.io/safe-to-evict", "False", Some(None)),
        ("cluster-autoscaler.kubernetes.io/safe-to-evict", "on-completion", Some(None)),
        ("cluster-autoscaler.kubernetes.io/safe-to-evict", "true", None),
        ("karpenter.sh/do-not-disrupt", "true", Some(None)),
        ("karpenter.sh/do-not-disrupt", "2 days", Some(None)),
        ("karpenter.sh/do-not-disrupt", "30m", Some(Some(started + Duration::from_mins(30)))),
        ("karpenter.sh/do-not-disrupt", "false", None),
        ("plimsoll.dev/busy", "true", Some(None)),
        ("plimsoll.dev/busy", "false", None),
    ];
    for (key, value, until) in cases {
        let pod =
            pod(&json!({"metadata": {"annotations": {key: value}}, "status": {"startTime": started.to_string()}}));
        assert_eq!(pod.policy.protection.as_ref().map(|protection| protection.until), until, "{key}={value}");
    }
}

#[test]
fn local_storage_leaves_out_memory_and_what_is_declared_safe() {
    let pod = pod(&json!({
        "metadata": {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "a,b"}},
        "spec": {"volumes": [
            {"name": "b", "hostPath": {}}, {"name": "shm", "emptyDir": {"medium": "Memory"}}, {"name": "c", "emptyDir": {}},
        ]},
    }));
    assert_eq!(pod.policy.local_storage.as_deref(), Some("c"));
}

#[test]
fn host_network_opens_the_ports_of_containers_and_sidecars() {
    let container = |port: u16, restart: &str| json!({"restartPolicy": restart, "ports": [{"containerPort": port}]});
    let pod = with_spec(json!({
        "hostNetwork": true, "initContainers": [container(1, ""), container(2, "Always")], "containers": [container(3, "")],
    }));
    assert_eq!(pod.spec.host_ports.iter().map(|port| port.port).collect::<Vec<_>>(), [2, 3]);
}

#[test]
fn what_is_not_modelled_is_named() {
    assert_eq!(
        with_spec(json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}]})).spec.claims,
        [PodClaim::Templated { entry: "gpu".into(), template: "one".into() }]
    );
    assert!(
        with_spec(json!({"tolerations": [{"key": "sla", "operator": "Gt", "value": "9"}]})).spec.unmodelled.is_some()
    );
}

#[test]
fn an_eviction_for_memory_says_what_each_container_used() {
    let at = Time::from_seconds(90);
    let read = |resource: &str, details: &str| {
        let message = format!("The node was low on resource: {resource}. {details}");
        let conditions = json!([{"type": "DisruptionTarget", "status": "True", "lastTransitionTime": at.to_string()}]);
        pod(&json!({"status": {"phase": "Failed", "message": message, "conditions": conditions}}))
            .memory_eviction()
            .cloned()
    };
    let details = "Threshold quantity: 100Mi, available: 9Mi. \
        Pod p was using 9Gi, request is 1Gi, has larger consumption of memory. \
        Container a was using 2048Ki, request is 1Mi, has larger consumption of memory. \
        Container b was using 4097, request is 0, has larger consumption of memory. ";
    assert_eq!(
        read("memory", details),
        Some(MemoryEviction { at, used: vec![("a".into(), 2 << 20), ("b".into(), 4097)] })
    );
    assert_eq!([read("ephemeral-storage", details), read("memory", "Container a was using much, ")], [None, None]);
}

#[test]
fn incidents_are_oom_kills_and_unfinished_resizes() {
    let [start, end] = [60, 90].map(Time::from_seconds);
    let death = |reason| json!({"terminated": {"reason": reason, "startedAt": start.to_string(), "finishedAt": end.to_string()}});
    let statuses = json!([{"name": "a", "lastState": death("OOMKilled")}, {"name": "b", "state": death("Error")}]);
    let incidents = pod(&json!({"status": {"containerStatuses": statuses}})).incidents.unwrap();
    assert_eq!(incidents.oom_kills, [OomKill { container: "a".into(), started: start, at: end }]);
    assert_eq!(pod(&sample(Kind::Pod)).incidents, None);

    for (condition, reason, state) in [
        ("PodResizePending", "Deferred", ResizeState::Deferred),
        ("PodResizePending", "Infeasible", ResizeState::Infeasible),
        ("PodResizeInProgress", "", ResizeState::InProgress),
        ("PodResizeInProgress", "Error", ResizeState::Failed),
    ] {
        let condition =
            json!({"type": condition, "status": "True", "reason": reason, "lastTransitionTime": end.to_string()});
        assert_eq!(pod(&json!({"status": {"conditions": [condition]}})).incidents.unwrap().resize, Some((state, end)));
    }
}

#[test]
fn a_deletion_cost_is_ours_only_while_it_is_what_we_set() {
    let (theirs, ours) = ("controller.kubernetes.io/pod-deletion-cost", "plimsoll.dev/deletion-cost");
    for (annotations, cost) in [
        (json!({ours: "-5"}), DeletionCost::Unset),
        (json!({theirs: "-5"}), DeletionCost::Theirs),
        (json!({theirs: "-5", ours: "-5"}), DeletionCost::Ours(-5)),
        (json!({theirs: "7", ours: "-5"}), DeletionCost::Theirs),
    ] {
        assert_eq!(pod(&json!({"metadata": {"annotations": annotations}})).policy.deletion_cost, cost);
    }
}

#[test]
fn an_owner_of_another_api_group_is_not_taken_for_the_built_in_kind() {
    let owned_by = |api_version: &str, kind: &str| {
        let owner = json!({"apiVersion": api_version, "kind": kind, "name": "x", "controller": true});
        pod(&json!({"metadata": {"name": "p", "ownerReferences": [owner]}}))
    };
    let kind = |api_version, kind| Kind::named(&owned_by(api_version, kind).owner.unwrap().kind);
    assert_eq!((kind("batch/v1", "Job"), kind("", "Job")), (Some(Kind::Job), Some(Kind::Job)));
    assert_eq!(kind("batch.volcano.sh/v1alpha1", "Job"), Some(Kind::VolcanoJob));
    assert_eq!((kind("example.com/v1", "Job"), kind("apps.kruise.io/v1beta1", "StatefulSet")), (None, None));
    assert!(owned_by("apps.kruise.io/v1alpha1", "DaemonSet").is_node_local());
}

#[test]
fn a_pod_level_resize_is_charged_at_its_larger_end_unless_it_is_infeasible() {
    for (wanted, reason, charged) in [("1", "Deferred", 2000), ("3", "Deferred", 3000), ("3", "Infeasible", 2000)] {
        let conditions = [json!({"type": "PodResizePending", "status": "True", "reason": reason})];
        let status = json!({"conditions": conditions, "resources": {"requests": {"cpu": "2"}}});
        let spec = json!({"resources": {"requests": {"cpu": wanted}}, "containers": [{"name": "c"}]});
        assert_eq!(pod(&json!({"metadata": {"name": "p"}, "spec": spec, "status": status})).spec.requests.cpu, charged);
    }
}

#[test]
fn declared_features_are_not_modelled() {
    let rules = |action: &str| json!({"containers": [{"name": "c", "restartPolicyRules": [{"action": action}]}]});
    for (spec, is_modelled) in [(rules("RestartAllContainers"), false), (rules("Restart"), true)] {
        assert_eq!(with_spec(spec).spec.unmodelled.is_none(), is_modelled);
    }
}

#[test]
fn a_misspelt_protection_is_named_with_the_right_key() {
    let mistake = |kind, metadata: Value| match translate(kind, &json!({"metadata": metadata}).to_string()).object {
        Object::Pod(pod) => pod.policy.mistake.as_ref().map(Name::to_string),
        Object::Node(node) => node.mistake.as_ref().map(Name::to_string),
        Object::Workload(workload) => workload.mistake.as_ref().map(Name::to_string),
        other => panic!("{other:?}"),
    };
    let safe = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    for (kind, field, key, value, hint) in [
        (Kind::Node, "annotations", "plimsoll.dev/scale-down-disable", "true", "plimsoll.dev/scale-down-disabled?"),
        (
            Kind::Node,
            "labels",
            "plimsoll.dev/scale-down-disabled",
            "true",
            "annotation plimsoll.dev/scale-down-disabled?",
        ),
        (Kind::Pod, "annotations", "plimsoll.dev/bussy", "true", "plimsoll.dev/busy?"),
        (Kind::Pod, "annotations", "plimsoll.dev/safe-to-evict", "false", safe),
        (Kind::Pod, "annotations", "cluster-autoscaler.k8s.io/safe_to_evict", "false", safe),
        (Kind::Pod, "annotations", "karpenter.sh/do-not-evict", "true", "karpenter.sh/do-not-disrupt?"),
        (Kind::Pod, "annotations", safe, "no", "must be \"true\" or \"false\""),
        (Kind::Pod, "annotations", safe, "True", "must be \"true\" or \"false\""),
        (Kind::Pod, "annotations", "plimsoll.dev/busy", "on-completion", "must be \"true\" or \"false\""),
        (Kind::Deployment, "annotations", safe, "false", "spec.template.metadata"),
    ] {
        let found = mistake(kind, json!({"name": "x", field: {key: value}})).unwrap_or_default();
        assert!(found.contains(hint), "{key}: {found:?}");
    }
    for (kind, key) in [
        (Kind::Pod, safe),
        (Kind::Pod, "descheduler.alpha.kubernetes.io/evict"),
        (Kind::Node, "plimsoll.dev/cordoned"),
        (Kind::Pod, "plimsoll.dev/sized-by"),
    ] {
        assert_eq!(mistake(kind, json!({"name": "x", "annotations": {key: "true"}})), None);
    }
}
