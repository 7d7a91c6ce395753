//! Files as people have them.

use std::fs;
use std::path::Path;

use plimsoll_model::{ObjectKey, Resources};
use plimsoll_objects::{Input, add_manifest_pods};
use serde_json::{Value, json};

use crate::{CLUSTER, read, samples};

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec: {containers: [{name: main}]}\n";

#[test]
fn every_way_of_saving_the_same_objects_gives_the_same_cluster() {
    let objects: Vec<Value> = samples().into_iter().map(|(_, object)| object).collect();
    let list = json!({"apiVersion": "v1", "items": objects, "kind": "List"});
    let each: Vec<String> = objects.iter().map(Value::to_string).collect();
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect();
    let helm = CLUSTER.replace("---\n", "---\n# Source: chart/templates/empty.yaml\n---\n\n---\n");
    let name = "web of pod shop/web ====";
    let logs = format!(
        "==== START logs for container {name}\n{{\"kind\": \"Pod\"}}\n---\nno end==== END logs for container {name}\n"
    );
    let forms: [(&str, Vec<u8>); 19] = [
        ("byte-order mark", format!("\u{feff}{CLUSTER}").into()),
        ("CRLF", CLUSTER.replace('\n', "\r\n").into()),
        ("UTF-16LE", utf16(&CLUSTER.replace('\n', "\r\n"), u16::to_le_bytes)),
        ("UTF-16BE JSON", utf16(&format!("{list:#}"), u16::to_be_bytes)),
        ("a Latin-1 comment", [b"# caf\xe9\n", CLUSTER.as_bytes()].concat()),
        ("Helm", format!("Pulled: example.com/chart:1\nDigest: sha256:0\n---\n{helm}...\n").into()),
        ("a JSON list", list.to_string().into()),
        ("a YAML list", serde_saphyr::to_string(&list).unwrap().into()),
        ("a list in a list", json!({"kind": "List", "items": [list, null]}).to_string().into()),
        ("an array", json!(objects).to_string().into()),
        ("JSON lines", each.join("\n").into()),
        ("JSON documents", each.join("\n---\n").into()),
        ("unknown kinds", format!("{CLUSTER}---\napiVersion: longhorn.io/v1\nkind: Node\n---\nkind: Service\n").into()),
        ("joined, each with its mark", CLUSTER.replace("---\n", "---\n\u{feff}").into()),
        ("joined, the mark first", CLUSTER.replace("---\n", "\u{feff}---\n").into()),
        ("a key said twice", CLUSTER.replace("  replicas: 2\n", "  replicas: 2\n  replicas: 2\n").into()),
        ("cluster-info dump", (each.join(&format!("\n{logs}{logs}")) + "\n" + &logs).replace('\n', "\r\n").into()),
        ("cluster-info dump -o yaml", CLUSTER.replace("\n---\n", &format!("\n{logs}---\n")).into()),
        ("twice", format!("{CLUSTER}---\n{CLUSTER}").into()),
    ];
    let expected = read(CLUSTER).cluster;
    for (form, bytes) in forms {
        let input = Input::from_bytes(form, &bytes, &[]).unwrap();
        assert_eq!(input.cluster, expected, "{form}");
        assert_eq!(input.warnings.len(), usize::from(form == "Helm"), "{form}: {:?}", input.warnings);
    }
}

#[test]
fn a_typed_list_gives_its_items_their_kind() {
    let input = read(r#"{"kind": "NodeList", "apiVersion": "v1", "items": [{"metadata": {"name": "a"}}]}"#);
    assert_eq!((input.cluster.nodes.len(), input.warnings), (1, vec![]));
}

#[test]
fn anchors_merge_keys_nulls_and_unquoted_values_are_read() {
    let input = read(
        "kind: Pod
metadata:
  name: 007
  annotations:
  labels: &labels {version: &version 1.10, hash: 12e3, country: no, flag: True, code: 0x1F, app: a, app: b}
spec:
  hostNetwork: yes
  tolerations: ~
  nodeSelector: {<<: *labels, app: c, other: *version}
  containers:
    - &base {name: one, ports: null, resources: {requests: {cpu: 0.5, memory: 1e9}}}
    - {<<: *base, name: two}
    - {resources: {requests: {cpu: 2}}, <<: *base, name: three}",
    );
    let pod = &input.cluster.pods[&ObjectKey::new("default", "007")];
    assert_eq!(pod.spec.requests, Resources::new(3000, 2_000_000_000));
    assert_eq!(
        pod.spec.node_selector.to_string(),
        "app=c,code=0x1F,country=no,flag=True,hash=12e3,other=1.10,version=1.10"
    );
    assert_eq!(pod.labels.get("app").unwrap(), "b");
}

#[test]
fn doubtful_input_is_read_with_a_warning() {
    for (text, warning) in [
        (
            format!("{POD}---\n{}", POD.replace("main", "other")),
            "it is defined twice; the later one, in test.yaml, counts",
        ),
        ("apiVersion: policy/v1beta1\nkind: PodDisruptionBudget\nmetadata: {name: a}".into(), "read as policy/v1"),
        (
            format!("{POD}spec: {{containers: [{{name: other}}]}}"),
            "the last value counts, as with kubectl: `spec` at line 5",
        ),
        (
            "apiVersion: policy/v1\nkind: PodDisruptionBuget\nmetadata: {name: a}".into(),
            "did you mean PodDisruptionBudget?",
        ),
        ("# nothing yet\n".into(), "it holds no objects"),
    ] {
        let warnings = read(&text).warnings;
        assert!(matches!(warnings.as_slice(), [only] if only.message.ends_with(warning)), "{warnings:?}");
    }
}

#[test]
fn a_misspelt_field_of_one_of_our_own_kinds_is_warned_of() {
    for (kind, spec, field) in [
        ("NodeGroup", "{requirements: [], template: {lables: {a: b}}}", "spec.template.lables.a"),
        ("Commitment", "{discount: 28%, spendPerHr: 5}", "spec.spendPerHr"),
        ("PodScaler", "{maxReplicas: 9, minReplica: 3, forecast: false, vertical: {}}", "spec.minReplica"),
    ] {
        let text = format!("apiVersion: plimsoll.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: a}}\nspec: {spec}");
        let warnings = Input::from_bytes("test.yaml", text.as_bytes(), &["PodScaler"]).unwrap().warnings;
        let messages: Vec<_> = warnings.into_iter().map(|warning| warning.message).collect();
        assert_eq!(messages, [format!("skipped what is not in the kind's schema: {field}")]);
    }
}

#[test]
fn a_kept_kind_in_the_wrong_case_is_refused() {
    let read = Input::from_bytes("s.yaml", b"apiVersion: plimsoll.dev/v1alpha1\nkind: scenario", &["Scenario"]);
    assert!(read.unwrap_err().to_string().ends_with("did you mean Scenario?"));
}

#[test]
fn kept_documents_name_their_file_and_field_in_errors() {
    let text =
        "apiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nmetadata: {name: web}\nspec: {maxReplicas: many}";
    let input = Input::from_bytes("hpa.yaml", text.as_bytes(), &["HorizontalPodAutoscaler"]).unwrap();
    #[derive(Debug, serde::Deserialize)]
    struct Autoscaler {
        spec: std::collections::BTreeMap<String, u32>,
    }
    assert_eq!(
        input.documents[0].parse::<Autoscaler>().map(|autoscaler| autoscaler.spec).unwrap_err().to_string(),
        "hpa.yaml: HorizontalPodAutoscaler/default/web: spec.maxReplicas: invalid type: string \"many\", expected u32"
    );
}

#[test]
fn a_directory_gives_the_manifests_in_it() {
    let dir = tempfile::tempdir().unwrap();
    let paths = [dir.path().to_owned()];
    assert!(Input::read(&paths, &[]).unwrap_err().to_string().contains("no .yaml, .yml or .json file"));
    fs::create_dir(dir.path().join("overlay.yaml")).unwrap();
    for (file, text) in [("a.yaml", POD), ("B.YML", &POD.replace("web", "db")), ("README.md", "{"), ("._a.yaml", "\0")]
    {
        fs::write(dir.path().join(file), text).unwrap();
    }
    assert_eq!(Input::read(&paths, &[]).unwrap().cluster.pods.len(), 2);
    assert!(
        Input::read(&[dir.path().join("absent.yaml")], &[])
            .unwrap_err()
            .to_string()
            .contains("absent.yaml: No such file")
    );
}

#[test]
fn a_support_bundle_is_read_to_its_depth_with_one_summary() {
    let (dir, empty) = (tempfile::tempdir().unwrap(), r#"{"kind": "PodList", "apiVersion": "v1", "items": []}"#);
    let pods =
        r#"{"kind": "PodList", "items": [{"metadata": {"name": "db"}, "spec": {"containers": [{"name": "a"}]}}]}"#;
    for (file, text) in [
        ("nodes.json", r#"{"kind": "NodeList", "items": [{"metadata": {"name": "a"}}]}"#),
        (
            "definitions.json",
            r#"{"metadata": {}, "items": [{"metadata": {"name": "a"}, "spec": {"names": {"kind": "A"}}}]}"#,
        ),
        ("pods-errors.json", r#"["pods is forbidden"]"#),
        ("pods/default.json", pods),
        ("pods/empty.json", empty),
        ("pods/null.json", &empty.replace("[]", "null")),
        ("jobs/default.json", "[]"),
        ("pods/logs/web/app.json", "{cut"),
        ("pods/logs/web/logs.txt", "kind: {"),
        ("overlay/web.yaml", &POD.replace("main", "other")),
        ("web.yaml", POD),
        (".git/web.yaml", "kind: {"),
    ] {
        let path = dir.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    std::os::unix::fs::symlink(dir.path(), dir.path().join("pods/circle")).unwrap();
    let Input { cluster, warnings, .. } = Input::read(&[dir.path().into()], &[]).unwrap();
    assert_eq!((cluster.nodes.len(), cluster.pods.len()), (1, 2));
    assert_eq!(cluster.pods[&ObjectKey::new("default", "web")].resources.containers[0].name, "main");
    assert_eq!(
        warnings.iter().map(|warning| &warning.message).skip(1).collect::<Vec<_>>(),
        [
            "skipped 3 files with no objects, and what is no Kubernetes object in 3 files: pods/logs/web/app.json, definitions.json, pods-errors.json"
        ]
    );
    fs::write(dir.path().join("pods/typo.yaml"), POD.replace("kind: Pod\n", "")).unwrap();
    assert!(Input::read(&[dir.path().into()], &[]).unwrap_err().to_string().contains("kind: is required"));
}

#[test]
fn a_file_that_only_mentions_a_kind_is_skipped_and_a_faulty_manifest_is_not() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("web.yaml"), POD).unwrap();
    let read = |text: &str| {
        fs::write(dir.path().join("other.json"), text).unwrap();
        Input::read(&[dir.path().into()], &[])
    };
    for text in [
        r#"["no matches for kind \"CronJob\" in apiVersion batch/v1beta1"]"#,
        r#"[{"name": "pods", "kind": "Pod"}]"#,
        r#"[{"name": "cronjobs", "kind": "CronJob"}]"#,
        r#"{"kind": {"Pod": 3}}"#,
        r#"{"level": "info", "kind": "slow request"} {"level": "info", "kind": "Pod"}"#,
        r#"{"level": "info", "kind": "Po"#,
    ] {
        let Input { cluster, warnings, .. } = read(text).unwrap();
        let messages: Vec<_> = warnings.iter().map(|warning| warning.message.as_str()).collect();
        let expected = vec!["skipped what is no Kubernetes object in 1 file: other.json"];
        assert_eq!((cluster.pods.len(), messages), (1, expected), "{text}");
    }
    for text in [
        r#"{"apiVersion": "v1", "kind": "Namespace", "name": "shop"}"#,
        r#"[{"kind": "Pod", "spec": {"containers": [{"name": "a"}]}}]"#,
        r#"{"kind": "PodList", "items": ["web"]}"#,
        r#"{"kind": "Pod", "metadata": {"name": "#,
    ] {
        assert!(read(text).unwrap_err().to_string().contains("other.json"), "{text}");
    }
}

#[test]
fn a_large_yaml_list_reads_as_its_json_does() {
    let note = "x".repeat(10_000);
    let node = |at| json!({"kind": "Node", "metadata": {"name": format!("n{at}"), "annotations": {"note": note}}});
    let expected = read(&json!({"kind": "List", "items": (0..90).map(node).collect::<Vec<_>>()}).to_string()).cluster;
    let list = |note: &dyn Fn(u32) -> String| {
        let item =
            |at| format!("- kind: Node\n  metadata:\n    name: n{at}\n    annotations: {{note: {}}}\n", note(at));
        format!("apiVersion: v1\nitems:\n{}kind: List\n", (0..90).map(item).collect::<String>())
    };
    let plain = list(&|_| note.clone());
    let aliased = list(&|at| if at < 89 { format!("&note {note}") } else { "*note".into() });
    for text in [plain.replace('\n', "\r\n"), format!("kind: Service\n---\n{plain}"), aliased, plain.clone()] {
        assert!(read(&text).cluster == expected, "{text:.60}");
    }
    assert!(crate::refusal(&plain.replace("name: n80", "name: n80: x")).contains("at line 325"));
}

#[test]
fn priorities_hold_with_quotes_and_without() {
    for priorities in
        ["9: [a]\n10: [b]", "'10': [b]\n\"9\": [a]", r#"{"9": ["a"], "10": ["b"]}"#, "9: [c]\n9: [a]\n10: [b]"]
    {
        let name = "cluster-autoscaler-priority-expander";
        let input = read(
            &json!({"kind": "ConfigMap", "metadata": {"name": name}, "data": {"priorities": priorities}}).to_string(),
        );
        let read: Vec<_> = input.cluster.controls.into_values().flat_map(|controls| controls.priorities).collect();
        assert_eq!(read, [(9, vec!["a".into()]), (10, vec!["b".into()])], "{priorities}");
    }
}

#[test]
fn a_file_past_the_size_limit_is_refused_unread() {
    let sparse = tempfile::NamedTempFile::new().unwrap();
    sparse.as_file().set_len(33 << 30).unwrap();
    assert!(Input::read(&[sparse.path().into()], &[]).unwrap_err().to_string().contains("the limit of 32 GiB"));
}

#[test]
#[ignore = "needs PLIMSOLL_REFERENCE_DATA; tests/run includes it when that is set"]
fn public_manifests_and_nodes_are_read() {
    let root = std::env::var_os("PLIMSOLL_REFERENCE_DATA").expect("PLIMSOLL_REFERENCE_DATA is not set");
    for (file, nodes, pods) in [
        ("online-boutique.yaml", 0, 12),
        ("argo-cd-ha-workloads.yaml", 0, 14),
        ("kube-prometheus-workloads.yaml", 0, 6),
        ("gke-2019.yaml", 1, 0),
        ("aks-2020.yaml", 1, 0),
    ] {
        let mut input = Input::read(&[Path::new(&root).join("data").join(file)], &[]).unwrap();
        add_manifest_pods(&mut input.cluster).unwrap();
        assert_eq!(
            (input.cluster.nodes.len(), input.cluster.pods.len(), input.warnings),
            (nodes, pods, vec![]),
            "{file}"
        );
    }
}
