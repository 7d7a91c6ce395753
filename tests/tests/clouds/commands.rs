//! The one-off commands on a cloud that has open groups.

use std::process::Command;

use plimsoll_doubles::aws::{self as double, Double, Group};
use plimsoll_tests::objects::open_group;
use plimsoll_tests::{ControlPlane, assert_says, plimsoll_command};
use serde_json::{Value, json};

/// Runs `line` with the flags and variables of `cloud`. Returns what it prints, or else its complaint.
pub fn ask(plane: &ControlPlane, cloud: &Command, line: &str) -> String {
    let mut command = plimsoll_command();
    command.args(line.split(' ')).args(cloud.get_args());
    command.envs(cloud.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.env("KUBECONFIG", plane.kubeconfig()).current_dir(plane.dir());
    let output = tokio::task::block_in_place(|| command.output().unwrap());
    String::from_utf8(if output.stdout.is_empty() { output.stderr } else { output.stdout }).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_catalogue_and_a_snapshot_plan_as_the_cloud_does_and_doctor_tries_a_launch() {
    let (plane, double) = (ControlPlane::api_server_alone().await, Double::start().await.unwrap());
    double.account().groups.insert("general".into(), Group::default());
    double.account().reserved_instances = vec![json!({
        "reservedInstancesId": "Bought_Early", "instanceType": "m5.xlarge", "instanceCount": 3,
        "instanceTenancy": "default", "productDescription": "Linux/UNIX", "duration": 31_536_000, "fixedPrice": 876.0,
    })];
    plane.install_crds().await;
    let mut cloud = plimsoll_command();
    cloud.arg("--cloud-provider=aws").arg(format!("--node-group-auto-discovery={}", double::DISCOVERY));
    cloud.envs(double.environment());
    let ask = |line: &str| ask(&plane, &cloud, line);
    let save = |file: &str, text: &str| std::fs::write(plane.dir().join(file), text).unwrap();
    assert_says(&ask("catalog"), &["pass --like GROUP"]);
    assert_says(&ask("catalog --like absent"), &["absent"]);
    let types = ask("catalog --like general");

    let mut group = open_group("any", json!({}), json!([]));
    group["spec"]["like"] = json!("general");
    group["spec"]["template"] = json!({"labels": {"team": "shop"}});
    let container = json!({"name": "app", "image": "app", "resources": {"requests": {"cpu": "6"}}});
    let spec = json!({"containers": [container], "nodeSelector": {"team": "shop"}});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "big"}, "spec": spec});
    let manifests = format!("{group}\n---\n{pod}\n");
    plane.apply(&json!({"apiVersion": "v1", "kind": "List", "items": [group, pod]}).to_string()).await;
    assert_eq!(ask("catalog"), types);

    save("files.yaml", &format!("{manifests}{types}"));
    save("snapshot.json", &ask("snapshot"));
    let [live, replayed, from_files] = ["", " -f snapshot.json", " -f files.yaml"].map(|source| {
        let printed = ask(&format!("plan -o json{source}"));
        let mut plan: Value = serde_json::from_str(&printed).expect(&printed);
        plan["millis"].take();
        plan
    });
    assert_eq!(live["add"][0]["instanceType"], "c5.2xlarge", "{live}");
    assert_eq!((&replayed, &from_files["add"]), (&live, &live["add"]));

    plane.apply(&ask("catalog --commitments")).await;
    assert_eq!(plane.list("/apis/plimsoll.dev/v1alpha1/commitments").await[0]["spec"]["cores"], 12);

    assert_says(&ask("doctor"), &["ok       any: create a fleet"]);
    double.account().denied.insert("CreateFleet");
    assert_says(&ask("doctor"), &["PROBLEM  any: create a fleet"]);
    group["metadata"]["name"] = json!("general");
    plane.apply(&group.to_string()).await;
    assert_says(&ask("doctor"), &["NodeGroup/general: the cloud has a group of this name"]);
    assert!(double.account().instances.is_empty());
}
