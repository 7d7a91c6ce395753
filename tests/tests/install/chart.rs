//! The Helm chart, through real Helm.

use std::collections::BTreeSet;

use plimsoll_tests::{Plimsoll, wait_until};

use super::*;

const CHART: &str = "deploy/helm/plimsoll";
const EVERY_FEATURE: &str =
    "--set hpa=own,vpa=apply,podScalers=true,podDeletionCost=true,consolidation=true,webhook.namespaceSelector=team";

fn helm(kubeconfig: &Path, line: &str) -> Result<String, String> {
    let home = tempfile::tempdir().unwrap();
    let mut command = Command::new("helm");
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", home.path());
    outcome(command.env("KUBECONFIG", kubeconfig).args(line.split_whitespace()))
}

fn render(values: &str) -> Result<String, String> {
    helm(Path::new("/nonexistent"), &format!("template plimsoll {CHART} {values}"))
}

fn objects(values: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(&render(values).unwrap()).unwrap()
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().unwrap().iter().map(|item| item.as_str().unwrap())
}

fn arguments(deployment: &Value) -> Vec<&str> {
    strings(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]).collect()
}

fn examples() -> impl Iterator<Item = String> {
    ["aws", "azure", "clusterapi", "externalgrpc", "gcp", "kind"]
        .into_iter()
        .map(|name| format!("-f {CHART}/examples/{name}.yaml"))
}

/// Each as `verb resource`.
fn rights(values: &str) -> BTreeSet<String> {
    let objects = objects(&format!("--set cloudProvider=aws {values}"));
    let rules = objects.iter().filter_map(|object| object["rules"].as_array()).flatten();
    let pairs = rules.flat_map(|rule| {
        strings(&rule["verbs"]).flat_map(|verb| strings(&rule["resources"]).map(move |name| format!("{verb} {name}")))
    });
    pairs.collect()
}

#[test]
fn the_cloud_is_the_one_required_value_and_a_slip_is_refused() {
    helm(Path::new("/nonexistent"), &format!("lint --strict {CHART} --set cloudProvider=aws")).unwrap();
    assert_says(&render("").unwrap_err(), &["cloudProvider"]);
    assert_says(&render("--set cloudProvider=aws,dryrun=true").unwrap_err(), &["dryrun"]);
    assert_says(&render("--set cloudProvider=aws,extraArgs.surge=true").unwrap_err(), &["extraArgs.surge"]);
}

#[test]
fn it_renders_the_same_every_time() {
    let values = format!("--set cloudProvider=aws,serviceMonitor.enabled=true {EVERY_FEATURE}");
    let first = render(&values).unwrap();
    assert_says(&first, &["kind: ServiceMonitor", "name: plimsoll-webhook", "kind: CustomResourceDefinition"]);
    assert_eq!(first, render(&values).unwrap());
}

#[test]
fn rights_grow_only_with_the_features() {
    let is_write = |right: &&String| !["get ", "list ", "watch "].iter().any(|verb| right.starts_with(verb));
    let dry = rights(&format!("--set dryRun=true {EVERY_FEATURE}"));
    assert_eq!(dry.iter().find(is_write), None);

    let plain = rights("");
    assert_eq!(plain.iter().find(|right| right.contains("secrets") || is_write(right) && right.contains('*')), None);
    let added = |values| Vec::from_iter(rights(values).difference(&plain).cloned());
    assert_eq!(Vec::from_iter(plain.difference(&rights("--set surge=false"))), ["update deployments"]);
    assert_eq!(Vec::from_iter(plain.difference(&rights("--set attrition=false"))), ["patch pods"]);
    assert_eq!(rights("--set attrition=false,podDeletionCost=true"), plain);
    assert_eq!(added("--set consolidation=true"), [""; 0]);
}

#[test]
fn text_that_looks_like_a_number_or_a_switch_stays_text() {
    for text in ["123", "true", "1e3", "null"] {
        let keys = ["serviceAccount.name", "priorityClassName", "image.pullSecrets[0]", "podLabels.a", "env.A"];
        let values = keys.map(|key| format!("{key}={text}")).join(",");
        let objects = objects(&format!("-n {text} --set cloudProvider=aws --set-string {values}"));
        let of_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
        let (pod, subject) = (&of_kind("Deployment")["spec"]["template"], &of_kind("RoleBinding")["subjects"][0]);
        for value in [
            &of_kind("ServiceAccount")["metadata"]["name"],
            &subject["name"],
            &subject["namespace"],
            &pod["metadata"]["labels"]["a"],
            &pod["spec"]["serviceAccountName"],
            &pod["spec"]["priorityClassName"],
            &pod["spec"]["imagePullSecrets"][0]["name"],
            &pod["spec"]["containers"][0]["env"][0]["value"],
        ] {
            assert_eq!(value, text);
        }
    }
}

#[test]
fn the_webhook_alone_brings_its_service_and_its_rights_and_no_others() {
    let with = render("--set cloudProvider=gcp,webhook.enabled=true").unwrap();
    assert_says(&with, &["--webhook=true", "--webhook-address=:10250", "plimsoll-webhook", "mutatingwebhook"]);
    assert!(!with.contains("pods/resize") && !render("--set cloudProvider=gcp").unwrap().contains("mutatingwebhook"));
}

#[test]
fn rights_over_cluster_api_are_granted_only_where_its_objects_are() {
    let role = |values: &str| {
        let mut objects = objects(&format!("--set cloudProvider=clusterapi {values}")).into_iter();
        objects.find(|object| object["rules"].to_string().contains("machinedeployments"))
    };
    assert_eq!(role("").unwrap()["kind"], "ClusterRole");
    let narrow = role("--set clusterNamespace=fleet,dryRun=true,env.CAPI_GROUP=example.com").unwrap();
    assert_eq!([&narrow["kind"], &narrow["metadata"]["namespace"]], ["Role", "fleet"]);
    assert_eq!(narrow["rules"][0]["apiGroups"][0], "example.com");
    assert!(!narrow["rules"].to_string().contains("update"));

    let example = format!("-f {CHART}/examples/clusterapi.yaml");
    assert_eq!(role(&example), None);
    let flags =
        ["clusterapi:namespace=my-namespace,clusterName=my-cluster", "--cloud-config=/etc/plimsoll/cloud-config"];
    let volume =
        ["secretName: \"management-kubeconfig\"", "key: \"value\", path: cloud-config", "mountPath: /etc/plimsoll"];
    assert_says(&render(&example).unwrap(), &[&flags[..], &volume].concat());
    assert_says(&render(&format!("{example} --set cloudConfig=text")).unwrap_err(), &["not both"]);
}

#[test]
fn gke_gets_a_port_that_its_firewall_admits_and_a_quota_for_the_critical_class() {
    let values = format!("--set cloudProvider=gcp {EVERY_FEATURE}");
    let elsewhere = render(&format!("{values} -n scaling")).unwrap();
    assert_says(&elsewhere, &["containerPort: 10250", "--webhook-address=:10250", "--webhook-namespace-selector=team"]);
    assert_says(&elsewhere, &["kind: ResourceQuota", "values: [\"system-cluster-critical\"]", "path: /ready"]);
    let usual = render(&format!("{values} -n kube-system --set webhook.port=9443")).unwrap();
    assert_says(&usual, &["containerPort: 9443", "--webhook-address=:9443"]);
    assert!(!usual.contains("kind: ResourceQuota"));
}

#[test]
fn the_binary_takes_the_arguments_of_every_example() {
    for values in
        examples().chain([format!("--set cloudProvider=fake,extraArgs.max-nodes-total=1000000 {EVERY_FEATURE}")])
    {
        let objects = objects(&values);
        let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
        // `plan` takes the flags of `run`. The cloud is left out, since a build may lack it.
        let flags = arguments(deployment).into_iter().skip(1).filter(|flag| !flag.starts_with("--cloud-provider"));
        outcome(plimsoll_command().args(["plan", "-f", "examples/node-groups.yaml"]).args(flags)).unwrap();
    }
}

#[tokio::test]
async fn a_release_scales_up_and_down_with_its_own_arguments_and_rights() {
    let plane = ControlPlane::start().await;
    let admin = plane.kubeconfig();
    let restricted = json!({"name": "scaling", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
    plane.create("/api/v1/namespaces", &json!({"metadata": restricted})).await;
    for values in examples() {
        let file = plane.dir().join("example.yaml");
        std::fs::write(&file, render(&format!("{values} {EVERY_FEATURE}")).unwrap()).unwrap();
        plane.kubectl(&["apply", "--server-side", "--dry-run=server", "-f", file.to_str().unwrap()]).await;
    }
    let quick =
        ["scale-down-unneeded-time", "scale-down-delay-after-add", "node-delete-delay-after-taint", "scan-interval"];
    let quick = quick.map(|flag| format!("extraArgs.{flag}=1s")).join(",");
    helm(admin, &format!("install plimsoll {CHART} -n scaling --set cloudProvider=fake,{quick}")).unwrap();
    let own_pods = async || plane.list("/api/v1/namespaces/scaling/pods").await.len();
    wait_until("two replicas that the restricted policy admits", async || own_pods().await == 2).await;
    plane.kubectl(&["wait", "--for=condition=Established", "--timeout=120s", "crd", "--all"]).await;
    plane.apply(&std::fs::read_to_string(root().join("examples/node-groups.yaml")).unwrap()).await;

    let installed = plane.get("/apis/apps/v1/namespaces/scaling/deployments/plimsoll").await;
    let arguments = arguments(&installed);
    let checkup = plimsoll(admin, &format!("doctor --service-account plimsoll {}", arguments[1..].join(" "))).unwrap();
    assert!(checkup.contains("scaling/plimsoll may drain nodes") && !checkup.contains("may not"), "{checkup}");

    let account = plane.service_account_kubeconfig("scaling", "plimsoll").await;
    let mut controller = Plimsoll::spawn(&account, plimsoll_command().args(&arguments));
    plane.create(DEPLOYMENTS, &deployment("web", 3, "3")).await;
    plane.create(PODS, &json!({"metadata": {"name": "huge"}, "spec": {"containers": containers("64")}})).await;
    let running = async || plane.pods().await.iter().filter(|pod| pod["status"]["phase"] == "Running").count();
    wait_until("three running pods", async || running().await == 3).await;
    assert_eq!(plane.nodes().await.len(), 3);
    let kept = r#"plimsoll_kept_nodes{reason="Utilized"}"#;
    wait_until("three busy nodes in the metrics", async || controller.metric(kept).await == Some(3.0)).await;
    monitoring::check_metrics(&controller.http("/metrics").await.unwrap().1);
    assert_eq!(controller.http("/health-check").await.unwrap().0, 200);
    assert_eq!(controller.http("/ready").await.unwrap().0, 200);

    wait_until("the pod's Event", async || {
        plane.events("NotTriggerScaleUp").await.iter().any(|event| event["involvedObject"]["name"] == "huge")
    })
    .await;
    let answer = plimsoll(admin, "explain pod/huge").unwrap();
    assert_says(&answer, &["ConfigMap/scaling/cluster-autoscaler-status: a running Plimsoll keeps its pause switch"]);
    let (own, reported) = answer.split_once("The running autoscaler last said").unwrap();
    assert!([own, reported].iter().all(|text| text.contains("it requests 64 and 3920m is free")), "{answer}");

    plane.patch(&format!("{DEPLOYMENTS}/web"), &json!({"spec": {"replicas": 1}})).await;
    wait_until("one node", async || plane.nodes().await.len() == 1).await;
    assert!(controller.terminate().await.success());
    let log = controller.logs();
    assert!(!log.contains("forbidden") && !log.contains("No right") && !log.contains("second Plimsoll"), "{log}");

    helm(admin, "uninstall plimsoll -n scaling").unwrap();
    assert_eq!(plane.list("/apis/plimsoll.dev/v1alpha1/nodegroups").await.len(), 3);
}
