//! `recommend` on files. Its test on a real control plane and Prometheus is in `tests/tests/pods`.

use std::fmt::Write as _;

use super::*;

const SHOP: &str = "recommend -f examples/node-groups.yaml -f examples/recommend/workloads.yaml";
const USAGE: &str = "examples/recommend/usage.csv";

fn with_usage(line: &str, input: &str, usage: &str) -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, usage).unwrap();
    with_input(&format!("{line} --usage {}", file.path().display()), input)
}

#[test]
fn the_starved_come_first_and_a_short_history_shrinks_nothing() {
    let result = plimsoll(&format!("{SHOP} --usage {USAGE} -o json")).json();
    let rows =
        result["workloads"].as_array().unwrap().iter().map(|own| json!([own["name"], own["state"], own["changes"]]));
    let expected = json!([
        ["mailer", "starved", true],
        ["web", "oversized", true],
        ["search", "oversized", true],
        ["ledger", "too little history", false],
    ]);
    assert_eq!(rows.collect::<Value>(), expected);

    let only = plimsoll(&format!("{SHOP} --usage {USAGE} -o json --only shop/web")).json();
    let saving = |result: &Value| result["bill"]["savingPerHour"].as_f64().unwrap();
    assert!(only["workloads"].as_array().unwrap().len() == 1 && saving(&only) > 0.0, "{only}");
    plimsoll(&format!("{SHOP} --usage {USAGE} --only shpo"))
        .fails(2, &["no workload with pods is in the namespace shpo"]);
    for scope in ["web", "default/web"] {
        plimsoll(&format!("{SHOP} --usage {USAGE} --only {scope}")).fails(2, &["did you mean shop/web?"]);
    }
    plimsoll(SHOP).fails(1, &["no usage to go by", "--prometheus-url"]);
    plimsoll(&format!("recommend -f examples/recommend/workloads.yaml --usage {USAGE}")).says(&["There is no bill"]);
}

#[test]
fn one_sample_of_the_metrics_api_shrinks_nothing() {
    let containers = json!([{"name": "app", "usage": {"cpu": "10m", "memory": "10Mi"}}]);
    let metadata = json!({"name": "web-0", "namespace": "shop"});
    let sample = json!({"apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics", "metadata": metadata, "containers": containers});
    with_input(&format!("{SHOP} -f -"), &sample.to_string())
        .says(&["0 of 4 workloads", "nothing smaller is recommended"]);
}

#[test]
fn usage_that_matches_no_workload_is_not_called_a_short_history() {
    let text = with_usage(SHOP, "", "time,workload,cpu,memory\n2026-01-05 09:00,other,250m,512Mi\n").text();
    assert!(text.contains("No usage matches a workload") && !text.contains("less than a day"), "{text}");
}

#[test]
fn a_limit_that_must_grow_is_in_the_patch() {
    plimsoll(&format!("{SHOP} --usage {USAGE} -o patches")).says(&["453Mi, which -o patches sets", "memory: 453Mi"]);
}

#[test]
fn the_pod_scalers_that_it_prints_size_the_workloads_and_the_page_keeps_text_as_text() {
    let scalers = plimsoll(&format!("{SHOP} --usage {USAGE} -o podscalers")).text();
    let again = with_input(&format!("{SHOP} -f - --usage {USAGE}"), &scalers);
    again.says(&["0 of 4 workloads", "3 autoscaled"]);

    let page = tempfile::NamedTempFile::new().unwrap();
    let usage =
        std::fs::read_to_string(root().join(USAGE)).unwrap() + "2026-01-05T00:00:00Z,shop,<b>old</b>,app,1m,1Mi\n";
    with_usage(&format!("{SHOP} --report {}", page.path().display()), "", &usage).text();
    assert_holds(&std::fs::read_to_string(page).unwrap(), &["would save", "shop/Deployment/mailer", "&lt;b&gt;old"]);
}

#[test]
fn usage_is_read_in_any_stated_unit_and_refused_in_none() {
    let peaks = |usage: &str| {
        let result = with_usage(&format!("{SHOP} --only shop/web -o json"), "", usage).json();
        ["cpu", "memory"].map(|resource| result["workloads"][0]["containers"][0][resource]["peak"].as_f64().unwrap())
    };
    for usage in [
        "time,workload,cpu,memory\n2026-01-05 09:00,web,250m,512Mi\n",
        "Pod;Namespace;Time;CPU (cores);Memory (GiB)\r\nweb-5d4f8c7b9d-x2x7k;shop;25.01.2026 09:00;0,25;0,5\r\n",
        "ts,namespace,pod,container,cpu_millicores,cpu_request,memory\n1767603600,shop,web-0,app,250,1000,536870912\n",
        "Usage by pod\ntime,workload,cpu,memory\nUTC,,millicores,[MiB]\n2026-01-05 09:00,web,250,512\n",
        "Usage by pod,,,\ntime,workload,cpu,memory\n2026-01-05 09:00,web,250m,512Mi\n",
        "date,time,namespace,workload,cpu,mem_mi\n2026-01-05,09:00,shop,web,0.25,100\n2026-01-05,09:00,shop,web,0.1,512\n",
    ] {
        assert_eq!(peaks(usage), [0.25, f64::from(512 << 20)], "{usage}");
    }
    for (header, row, expected) in [
        ("time,workload,cpu,memory", "2026-01-05 09:00,web,250,512Mi", "seem not to be cores"),
        ("time,workload,cpu,memory", "2026-01-05 09:00,web,0.25,512", "seem not to be bytes"),
        ("time,workload,cpu,memory", "2026-01-05 09:00,web,0.25,512m", "line 2: \"512m\" is not an amount of memory"),
        ("time,workload,cpu %,memory", "2026-01-05 09:00,web,5,512Mi", "is a percentage"),
        ("time,app,cpu,memory", "2026-01-05 09:00,web,1,512Mi", "no column is titled pod or workload"),
        ("time,workload,cpu,memory", "01/05/2026 09:00,web,1,512Mi", "--date-order"),
    ] {
        with_usage(SHOP, "", &format!("{header}\n{row}\n")).fails(2, &[expected]);
    }
}

struct Service {
    replicas: u32,
    /// In millicores and MiB.
    requests: [u64; 2],
}

fn deployment(name: &str, replicas: u32, requests: &Value) -> Value {
    let containers = json!([{"name": "app", "image": "app", "resources": {"requests": requests}}]);
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": containers}});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

/// Three groups, and as many nodes of the first as hold the services' pods in turn.
fn running(services: &[Service]) -> Vec<Value> {
    let room = |cores: u64, gibibytes: u64| json!({"cpu": cores, "memory": format!("{gibibytes}Gi"), "pods": "58"});
    let group = |(name, cores, gibibytes, price): (&str, u64, u64, &str)| {
        let metadata =
            json!({"name": name, "annotations": {"plimsoll.dev/price": price, "plimsoll.dev/max-size": "500"}});
        let spec = json!({"template": {"allocatable": room(cores, gibibytes)}});
        json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "NodeGroup", "metadata": metadata, "spec": spec})
    };
    let groups = [("general", 8, 30, "0.384"), ("compute", 8, 14, "0.34"), ("small", 4, 14, "0.192")];
    let (mut objects, mut free) = (Vec::from(groups.map(group)), Vec::<[u64; 2]>::new());
    for (number, Service { replicas, requests: [cpu, memory] }) in services.iter().enumerate() {
        let name = format!("service-{number}");
        let own = deployment(&name, *replicas, &json!({"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi")}));
        for replica in 0..*replicas {
            let at = free.iter().position(|left| left[0] >= *cpu && left[1] >= *memory).unwrap_or(free.len());
            if at == free.len() {
                free.push([8000, 30 << 10]);
                let mut node = node(&format!("node-{at}"), json!({"plimsoll.dev/node-group": "general"}));
                node["status"]["allocatable"] = room(8, 30);
                objects.push(node);
            }
            free[at] = [free[at][0] - cpu, free[at][1] - memory];
            let mut pod = pod(&format!("{name}-{replica}"), "1", Some(&format!("node-{at}")));
            pod["metadata"]["ownerReferences"][0]["name"] = json!(name);
            pod["metadata"]["labels"] = json!({"app": name});
            pod["spec"]["containers"] = own["spec"]["template"]["spec"]["containers"].clone();
            objects.push(pod);
        }
        objects.push(own);
    }
    objects
}

/// The cost of an hour once `simulate` has had six hours.
fn simulated(mut objects: Vec<Value>) -> f64 {
    let spec = json!({"duration": "6h", "flags": ["--consolidation"]});
    objects.push(
        json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "Scenario", "metadata": {"name": "x"}, "spec": spec}),
    );
    let run = with_input("simulate - -o json", &list(objects)).json()["runs"][0].take();
    assert_eq!(run["pendingAtEnd"], 0);
    run["costPerHourAtEnd"].as_f64().unwrap()
}

#[test]
fn the_saving_that_is_promised_is_within_5_percent_of_the_simulated_one() {
    for seed in 0..3 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut services, mut usage) = (Vec::new(), "hours,workload,cpu (millicores),memory (MiB)\n".to_owned());
        for number in 0..50 {
            let requests = [250 * random.u64(1..=10), 512 * random.u64(1..=12)];
            // One in ten is starved.
            let most = if number % 10 == 0 { 140 } else { 60 };
            let [cpu, memory] = requests.map(|request| request * random.u64(most - 45..most) / 100);
            for hour in 0..48 {
                writeln!(usage, "{hour},service-{number},{},{memory}", cpu * random.u64(60..=100) / 100).unwrap();
            }
            services.push(Service { replicas: random.u32(2..=10), requests });
        }
        let before = running(&services);
        let result = with_usage("recommend -f - -o json", &list(before.clone()), &usage).json();

        // A rollout replaces the pods, and the scheduler spreads the new ones over the nodes that there are.
        let mut after: Vec<_> =
            before.iter().filter(|own| own["kind"] != "Pod" && own["kind"] != "Deployment").cloned().collect();
        after.extend(result["workloads"].as_array().unwrap().iter().map(|own| {
            let (name, replicas) = (own["name"].as_str().unwrap(), own["pods"].as_u64().unwrap() as u32);
            deployment(name, replicas, &own["containers"][0]["recommended"]["requests"])
        }));
        let (promised, real) =
            (result["bill"]["savingPerHour"].as_f64().unwrap(), simulated(before) - simulated(after));
        println!("seed {seed}: promised {promised:.3}, simulated {real:.3}, of {}", result["bill"]);
        assert!(
            real > 1.0 && (promised / real - 1.0).abs() <= 0.05,
            "seed {seed}: promised {promised}, simulated {real}"
        );
    }
}
