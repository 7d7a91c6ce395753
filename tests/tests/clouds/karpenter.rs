//! Taking over from Karpenter, under Kubernetes' own garbage collector.

use std::path::Path;

use plimsoll_doubles::aws::{Double, Group, Instance};
use plimsoll_tests::paths::{LEASES, NODES};
use plimsoll_tests::{ControlPlane, PlaneOptions, plimsoll_command, wait_until};
use serde_json::{Value, json};

const POOLS: &str = "/apis/karpenter.sh/v1/nodepools";
const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";
const CLASSES: &str = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/kube-system/deployments";
const CRDS: [(&str, &str, &str); 3] = [
    ("NodePool", "nodepools", "karpenter.sh"),
    ("NodeClaim", "nodeclaims", "karpenter.sh"),
    ("EC2NodeClass", "ec2nodeclasses", "karpenter.k8s.aws"),
];
const FINALIZER: &str = "karpenter.sh/termination";
const CLOUD: &str = "--cloud-provider=aws --cluster-name=demo --nodes=0:5:system";
const ZONE: &str = "eu-west-1a";

struct Rig {
    plane: ControlPlane,
    double: Double,
}

impl Rig {
    /// A NodePool with no nodes yet, and no Karpenter.
    async fn start() -> Self {
        let controllers = vec!["garbage-collector-controller", "pod-garbage-collector-controller"];
        let options = PlaneOptions { controllers, scheduler: false, ..PlaneOptions::default() };
        let (plane, double) = (ControlPlane::start_with(options).await, Double::start().await.unwrap());
        double.account().groups.insert("system".into(), Group::default());
        for (kind, plural, group) in CRDS {
            let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}]);
            let spec = json!({"group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural}, "versions": versions});
            let crd = json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec});
            plane.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd).await;
        }
        plane.install_crds().await;
        let metadata = json!({"name": "default", "finalizers": ["karpenter.k8s.aws/termination"]});
        let spec = json!({"userData": "hunter2"});
        let class =
            json!({"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": metadata, "spec": spec});
        plane.create(CLASSES, &class).await;
        let template = json!({
            "metadata": {"labels": {"team": "shop", "public": "no", "build": "1e3"}},
            "spec": {
                "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
                "requirements": [{"key": "karpenter.k8s.aws/instance-cpu", "operator": "Gte", "values": ["4"]}],
                "taints": [{"key": "shop", "effect": "NoSchedule"}],
            },
        });
        plane.create(POOLS, &object("NodePool", json!({"name": "web"}), json!({"template": template}))).await;
        Self { plane, double }
    }

    /// An instance and its NodeClaim, as Karpenter leaves them. Returns the claim.
    async fn launch(&self, name: &str) -> Value {
        let tags = [
            ("kubernetes.io/cluster/demo", "owned"),
            ("eks:eks-cluster-name", "demo"),
            ("karpenter.sh/nodeclaim", name),
            ("karpenter.sh/nodepool", "web"),
            ("karpenter.k8s.aws/ec2nodeclass", "default"),
        ];
        let instance = Instance::running("m5.xlarge", ZONE, &tags);
        let status = json!({"status": {"providerID": instance.provider_id()}});
        self.double.account().instances.push(instance);
        let labels = json!({
            "karpenter.sh/nodepool": "web",
            "karpenter.sh/capacity-type": "on-demand",
            "kubernetes.io/arch": "amd64",
            "node.kubernetes.io/instance-type": "m5.xlarge",
            "topology.kubernetes.io/zone": ZONE,
            "team": "shop",
        });
        let owners = owned_by(&self.plane.get(&format!("{POOLS}/web")).await);
        let metadata = json!({"name": name, "labels": labels, "finalizers": [FINALIZER], "ownerReferences": owners});
        self.plane.create(CLAIMS, &object("NodeClaim", metadata, json!({}))).await;
        self.plane.patch(&format!("{CLAIMS}/{name}/status"), &status).await
    }

    /// The same with a registered Node, which runs a pod that cannot be moved.
    async fn add_node(&self, name: &str, taints: Value) {
        let claim = self.launch(name).await;
        let (labels, finalizers) = (&claim["metadata"]["labels"], [FINALIZER, "example.com/other"]);
        let node = json!({
            "metadata": {"name": name, "labels": labels, "finalizers": finalizers, "ownerReferences": owned_by(&claim)},
            "spec": {"providerID": claim["status"]["providerID"], "taints": taints},
            "status": {"capacity": {"cpu": "4", "memory": "16Gi", "pods": "58"}},
        });
        self.plane.create(NODES, &node).await;
        let spec = json!({"nodeName": name, "containers": [{"name": "app", "image": "app"}]});
        self.plane.create("/api/v1/namespaces/default/pods", &json!({"metadata": {"name": name}, "spec": spec})).await;
    }

    /// Standard output if the command succeeds, else standard error.
    async fn run_as(&self, kubeconfig: &Path, line: &str) -> Result<String, String> {
        let mut command = tokio::process::Command::from(plimsoll_command());
        command.args(line.split(' ')).arg("--kubeconfig").arg(kubeconfig).envs(self.double.environment());
        let output = command.output().await.unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        if output.status.success() { Ok(stdout) } else { Err(stderr) }
    }

    async fn run(&self, line: &str) -> Result<String, String> {
        self.run_as(self.plane.kubeconfig(), line).await
    }

    async fn import(&self) {
        self.plane.apply(&self.run("import karpenter --like system").await.unwrap()).await;
    }

    async fn state(&self) -> (Vec<Value>, Vec<Value>, Vec<String>) {
        let tags = self.double.account().instances.iter().map(|it| format!("{:?}", it.tags)).collect();
        (self.plane.nodes().await, self.plane.list(CLAIMS).await, tags)
    }

    async fn refuses(&self, flags: &str, why: &str) {
        let before = self.state().await;
        let error = self.run(&format!("import karpenter --adopt {flags}")).await.unwrap_err();
        assert!(error.contains("nothing was changed") && error.contains(why), "{error}");
        assert_eq!(self.state().await, before);
    }

    /// Adopts as someone who may read everything and write only this, which stops the work at a known step.
    async fn adopt_with_only(&self, user: &str, rules: Value) -> String {
        let mut rules = rules.as_array().unwrap().clone();
        rules.push(json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}));
        let kubeconfig = self.plane.account_with(user, rules.into()).await;
        let error = self.run_as(&kubeconfig, &format!("import karpenter --adopt {CLOUD}")).await.unwrap_err();
        self.check_that_nothing_would_be_collected().await;
        error
    }

    async fn check_that_nothing_would_be_collected(&self) {
        let (nodes, claims, _) = self.state().await;
        let has_claim = |field: &str, value: &Value| claims.iter().any(|claim| claim.pointer(field) == Some(value));
        for instance in
            self.double.account().instances.iter().filter(|it| it.tags.contains_key("karpenter.sh/nodepool"))
        {
            assert!(
                has_claim("/status/providerID", &json!(instance.provider_id())),
                "Karpenter would end {instance:?}"
            );
        }
        for owner in nodes.iter().filter_map(|node| node.pointer("/metadata/ownerReferences/0/uid")) {
            assert!(has_claim("/metadata/uid", owner), "a Node has outlived its owner");
        }
    }
}

fn object(kind: &str, metadata: Value, spec: Value) -> Value {
    json!({"apiVersion": "karpenter.sh/v1", "kind": kind, "metadata": metadata, "spec": spec})
}

fn owned_by(owner: &Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "blockOwnerDeletion": true}])
}

fn workload(name: &str, spec: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": spec});
    json!({"metadata": {"name": name}, "spec": {"selector": {"matchLabels": {"app": name}}, "template": template}})
}

fn uids(objects: &[Value]) -> Vec<&Value> {
    let staying = objects.iter().filter(|it| it["metadata"]["deletionTimestamp"].is_null());
    staying.map(|it| &it["metadata"]["uid"]).collect()
}

#[tokio::test]
async fn adoption_can_stop_after_each_step_and_then_karpenters_objects_go_without_a_node_or_a_pod() {
    let rig = Rig::start().await;
    let (plane, own_taint) = (&rig.plane, json!({"key": "shop", "effect": "NoSchedule"}));
    rig.add_node("plain", json!([own_taint])).await;
    rig.add_node("disrupted", json!([own_taint, {"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}])).await;
    rig.add_node("unregistered", json!([{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}])).await;
    rig.launch("booting").await;
    // Its finalizer holds a claim that was deleted while Karpenter was stopped.
    plane.delete(&format!("{CLAIMS}/disrupted")).await;
    let (nodes, pods) = (plane.nodes().await, plane.pods().await);

    let snapshot = rig.run(&format!("snapshot {CLOUD} --like system")).await.unwrap();
    assert!(
        snapshot.contains("\"NodePool\"") && snapshot.contains("\"InstanceType\"") && !snapshot.contains("hunter2")
    );
    let check_plan = async |flags: &str| {
        let plan: Value = serde_json::from_str(&rig.run(&format!("plan -o json{flags}")).await.unwrap()).unwrap();
        assert_eq!((plan["kept"].as_array().unwrap().len(), &plan["remove"]), (3, &json!([])), "{plan:#}");
    };
    check_plan("").await;
    check_plan(&format!(" {CLOUD} --like system")).await;
    rig.import().await;
    check_plan(&format!(" {CLOUD}")).await;

    let (adopt, before) = (format!("import karpenter --adopt {CLOUD}"), rig.state().await);
    assert!(rig.run(&format!("{adopt} --dry-run")).await.unwrap().contains("3 nodes would be adopted"));
    assert_eq!(rig.state().await, before);

    for call in ["CreateTags", "DeleteTags"] {
        rig.double.account().denied.insert(call);
        assert!(rig.run(&adopt).await.unwrap_err().contains("retag 3 instances"));
        rig.check_that_nothing_would_be_collected().await;
        rig.double.account().denied.clear();
    }
    let update = |resources: &[&str]| json!([{"apiGroups": ["*"], "resources": resources, "verbs": ["update"]}]);
    assert!(rig.adopt_with_only("reader", json!([])).await.contains("owner reference"));
    assert!(rig.adopt_with_only("nodes", update(&["nodes"])).await.contains("cannot update resource \"nodeclaims\""));
    assert!(rig.adopt_with_only("claims", update(&["nodes", "nodeclaims"])).await.contains("cannot delete"));
    rig.run(&adopt).await.unwrap();
    assert_eq!(rig.run(&adopt).await.unwrap(), "No node is left to adopt.\n");
    assert_eq!(plane.list(CLAIMS).await.len(), 0);

    // This shows that the garbage collector is at work, and would have taken the others.
    let owners = owned_by(&plane.get(&format!("{POOLS}/web")).await);
    plane.create(NODES, &json!({"metadata": {"name": "witness", "ownerReferences": owners}})).await;
    plane.delete(&format!("{POOLS}/web")).await;
    wait_until("the witness is collected", async || plane.try_get(&format!("{NODES}/witness")).await.is_none()).await;
    for (_, plural, group) in CRDS {
        plane.kubectl(&["delete", "crd", &format!("{plural}.{group}"), "--timeout=120s"]).await;
    }
    let adopted = plane.nodes().await;
    assert_eq!((uids(&adopted), uids(&plane.pods().await)), (uids(&nodes), uids(&pods)));
    for node in &adopted {
        let Value::Object(metadata) = &node["metadata"] else { panic!("{node}") };
        assert!(!metadata.contains_key("ownerReferences") && metadata["finalizers"] == json!(["example.com/other"]));
        assert_eq!(node["spec"]["taints"], json!([own_taint]));
        let labels =
            ["plimsoll.dev/node-group", "plimsoll.dev/capacity-type", "plimsoll.dev/instance-cpu", "public", "build"];
        assert_eq!(labels.map(|key| metadata["labels"][key].clone()), ["web", "on-demand", "4", "no", "1e3"]);
    }
    assert!(
        rig.double
            .account()
            .instances
            .iter()
            .all(|it| it.is_staying() && !it.tags.contains_key("karpenter.sh/nodepool"))
    );

    // With no pod to hold them, the nodes go for being empty, and for nothing else.
    for pod in ["plain", "disrupted", "unregistered"] {
        plane.delete(&format!("/api/v1/namespaces/default/pods/{pod}?gracePeriodSeconds=0")).await;
    }
    let tomorrow = format!("plan {CLOUD} --now={}", jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24));
    let plan = rig.run(&tomorrow).await.unwrap();
    assert!(plan.contains("unregistered") && plan.contains("empty") && !plan.contains("drift"), "{plan}");
    plane.patch(&format!("{NODES}/plain"), &json!({"metadata": {"labels": {"build": null}}})).await;
    let plan = rig.run(&tomorrow).await.unwrap();
    assert!(plan.contains("drift"), "{plan}");
}

#[tokio::test]
async fn adoption_changes_nothing_while_karpenter_may_act_or_a_pod_would_be_lost() {
    let rig = Rig::start().await;
    let plane = &rig.plane;
    rig.add_node("plain", json!([])).await;
    rig.refuses(CLOUD, "Node plain has no group to go to").await;
    rig.import().await;
    rig.refuses("--cloud-provider=fake --fake-allow-cloud-nodes", "").await;

    let spec = json!({"containers": [{"name": "controller", "image": "example.com/karpenter/controller:1.8.0"}]});
    plane.create(DEPLOYMENTS, &workload("scaler", spec.clone())).await;
    rig.refuses(CLOUD, "scale deployment/scaler --replicas=0").await;
    plane.patch(&format!("{DEPLOYMENTS}/scaler"), &json!({"spec": {"replicas": 0}})).await;

    let now = format!("{:.6}", jiff::Timestamp::now());
    let held = json!({"holderIdentity": "one", "leaseDurationSeconds": 3600, "renewTime": now});
    plane.create(LEASES, &json!({"metadata": {"name": "karpenter-leader-election"}, "spec": held})).await;
    rig.refuses(CLOUD, "still holds Lease kube-system/karpenter-leader-election").await;
    let lapsed = json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}});
    plane.patch(&format!("{LEASES}/karpenter-leader-election"), &lapsed).await;

    plane.create("/api/v1/namespaces/kube-system/pods", &json!({"metadata": {"name": "standby"}, "spec": spec})).await;
    rig.refuses(CLOUD, "Pod kube-system/standby runs Karpenter").await;
    plane.delete("/api/v1/namespaces/kube-system/pods/standby").await;

    let terms = json!([{"matchExpressions": [{"key": "public", "operator": "DoesNotExist"}]}]);
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    let agent = workload("agent", json!({"affinity": affinity, "containers": [{"name": "agent", "image": "agent"}]}));
    let sets = "/apis/apps/v1/namespaces/default/daemonsets";
    let mut owners = owned_by(&plane.create(sets, &agent).await);
    owners[0]["controller"] = json!(true);
    plane.patch("/api/v1/namespaces/default/pods/plain", &json!({"metadata": {"ownerReferences": owners}})).await;
    rig.refuses(CLOUD, "DaemonSet default/agent would delete its pod").await;
    plane.patch(&format!("{sets}/agent"), &json!({"spec": {"template": {"spec": {"affinity": null}}}})).await;

    rig.add_node("leaving", json!([])).await;
    plane.delete(&format!("{NODES}/leaving")).await;
    let error = rig.run(&format!("import karpenter --adopt {CLOUD}")).await.unwrap_err();
    assert!(error.contains("being deleted: leaving;"), "{error}");
    let (nodes, claims, _) = rig.state().await;
    assert_eq!((&nodes[0]["metadata"]["finalizers"][0], claims.len()), (&json!(FINALIZER), 1));
    assert_eq!(nodes[1]["metadata"]["labels"]["plimsoll.dev/node-group"], "web");
}
