//! Load that needs no outside data, written as Kubernetes objects so that the `plimsoll` binary can read it too.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use fastrand::Rng;
use plimsoll_model::keys;
use serde_json::{Value, json};

const DAY: u32 = 86_400;
const SPAN: u32 = 2 * DAY;
const STEP: u32 = 300;

/// A workload's name and pod spec, and its replicas from each second on.
struct App(String, Value, Vec<(u32, u32)>);

/// - `shop` and `platform`: two days of 12 services with about 80 pods, and of 80 with about 1,200.
/// - `training`: two days of about 1,100 jobs, most with GPUs, whose lengths have a long tail.
/// - `launch`: 150 services with about 3,000 pods, all pending.
pub fn objects(name: &str, seed: u64) -> Option<Vec<u8>> {
    let random = &mut Rng::with_seed(seed);
    let (groups, apps) = match name {
        "shop" => (general_groups(), services(random, 12, 80.0)),
        "platform" => (general_groups(), services(random, 80, 1200.0)),
        "launch" => (general_groups(), services(random, 150, 3000.0)),
        "training" => ([general_groups(), gpu_groups()].concat(), jobs(random)),
        _ => return None,
    };
    let load = |App(name, _, steps): &App| {
        let steps = steps.iter().map(|(at, replicas)| json!({"at": format!("{at}s"), "replicas": replicas}));
        json!({"workload": name, "steps": steps.collect::<Value>()})
    };
    let scenario = json!({
        "apiVersion": "plimsoll.dev/v1alpha1", "kind": "Scenario", "metadata": {"name": name},
        "spec": {"duration": format!("{SPAN}s"), "load": apps.iter().map(load).collect::<Value>()},
    });
    let mut agent = pod_spec(150, 300, 0);
    agent["tolerations"] = json!([{"operator": "Exists"}]);
    let deployments = apps.iter().map(|App(name, spec, steps)| workload("Deployment", name, spec, Some(steps[0].1)));
    let items = groups.into_iter().chain(deployments).chain([workload("DaemonSet", "agent", &agent, None), scenario]);
    Some(json!({"apiVersion": "v1", "kind": "List", "items": items.collect::<Value>()}).to_string().into_bytes())
}

/// The prices are AWS's for c6i, m6i and r6i in us-east-1.
fn general_groups() -> Vec<Value> {
    let mut groups = Vec::new();
    for (family, gib_per_core, per_core) in [("compute", 2, 0.0425), ("general", 4, 0.048), ("memory", 8, 0.063)] {
        for (cores, zone) in [4, 8, 16, 32].into_iter().flat_map(|cores| ["a", "b", "c"].map(|zone| (cores, zone))) {
            groups.push(group(family, zone, [cores, cores * gib_per_core, 0], per_core * f64::from(cores)));
        }
    }
    groups
}

/// The prices are AWS's for g5.
fn gpu_groups() -> Vec<Value> {
    let shapes = [(4, 1, 1.006), (8, 1, 1.212), (16, 1, 1.624), (32, 1, 2.448), (48, 4, 5.672), (192, 8, 16.288)];
    shapes.map(|(cores, gpus, price)| group("gpu", "a", [cores, 4 * cores, gpus], price)).into()
}

/// The system keeps about as much of a machine as EKS reserves.
fn group(family: &str, zone: &str, [cores, gib, gpus]: [u32; 3], price: f64) -> Value {
    let (cpu, memory) = (format!("{}m", cores * 1000 - 70 - cores * 5 / 2), format!("{}Mi", gib * 947 - 1000));
    let mut template =
        json!({"labels": {keys::ZONE: zone}, "allocatable": {"cpu": cpu, "memory": memory, "pods": "110"}});
    if gpus > 0 {
        template["allocatable"][keys::NVIDIA_GPU] = gpus.to_string().into();
        template["taints"] = json!([{"key": keys::NVIDIA_GPU, "effect": "NoSchedule"}]);
    }
    let metadata = json!({"name": format!("{family}-{cores}-{zone}"), "annotations": {"plimsoll.dev/price": format!("{price:.4}")}});
    json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "NodeGroup", "metadata": metadata, "spec": {"template": template}})
}

fn pod_spec(millicores: u32, mib: u32, gpus: u32) -> Value {
    let requests = json!({"cpu": format!("{millicores}m"), "memory": format!("{mib}Mi")});
    let mut spec = json!({"containers": [{"name": "main", "image": "app", "resources": {"requests": requests}}]});
    if gpus > 0 {
        spec["containers"][0]["resources"]["limits"] = json!({keys::NVIDIA_GPU: gpus.to_string()});
        spec["tolerations"] = json!([{"key": keys::NVIDIA_GPU, "operator": "Exists"}]);
    }
    spec
}

fn workload(kind: &str, name: &str, spec: &Value, replicas: Option<u32>) -> Value {
    let (labels, metadata) = (json!({"app": name}), json!({"name": name, "namespace": "default"}));
    let mut spec =
        json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}});
    replicas.into_iter().for_each(|count| spec["replicas"] = count.into());
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec})
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn normal(random: &mut Rng) -> f64 {
    (0..12).map(|_| random.f64()).sum::<f64>() - 6.0
}

/// Each service follows the day to its own degree, with noise that lasts for about half an hour.
fn services(random: &mut Rng, count: usize, pods: f64) -> Vec<App> {
    let weights: Vec<_> = (0..count).map(|_| normal(random).exp()).collect();
    let service = |(number, weight): (usize, &f64)| {
        let (name, mean) = (format!("service-{number}"), pods * weight / weights.iter().sum::<f64>());
        let millicores = pick(random, &[100, 100, 250, 250, 500, 500, 1000, 1000, 2000, 4000]);
        let mut spec = pod_spec(millicores, millicores * pick(random, &[1, 2, 2, 4, 4, 8]), 0);
        let (swing, peak, offset) = (0.7 * random.f64(), 0.5 + 0.2 * random.f64(), random.u32(1..STEP));
        let (jitter, mut noise) = (0.01 + 0.06 * random.f64(), 0.0);
        let replicas = |step: u32| {
            noise = 0.85 * noise + jitter * normal(random);
            let daily = 1.0 + swing * (TAU * (f64::from(step * STEP) / f64::from(DAY) - peak)).cos();
            ((step * STEP).saturating_sub(offset), (mean * daily * noise.exp()).round().max(2.0) as u32)
        };
        let mut steps: Vec<_> = (0..SPAN / STEP).map(replicas).collect();
        steps.dedup_by_key(|(_, replicas)| *replicas);
        let own = json!({"matchLabels": {"app": name}});
        match random.u32(..20) {
            0..5 => {
                let spread = json!({"maxSkew": 1, "topologyKey": keys::ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": own});
                spec["topologySpreadConstraints"] = json!([spread]);
            }
            5..9 if mean < 5.0 => {
                let apart = json!([{"topologyKey": keys::HOSTNAME, "labelSelector": own}]);
                spec["affinity"] =
                    json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}});
            }
            _ => {}
        }
        App(name, spec, steps)
    };
    weights.iter().enumerate().map(service).collect()
}

/// Half the jobs end within a quarter of an hour. Those of one size count as replicas of one workload.
fn jobs(random: &mut Rng) -> Vec<App> {
    let sizes = [
        (3, 6, 1),
        (3, 6, 1),
        (6, 24, 1),
        (11, 46, 1),
        (11, 46, 1),
        (14, 30, 1),
        (40, 160, 4),
        (12, 56, 0),
        (28, 48, 0),
    ];
    let mut changes = BTreeMap::<_, BTreeMap<u32, i32>>::new();
    for _ in 0..1100 {
        let (begin, length) = (random.u32(..SPAN), 900.0 * (1.9 * normal(random)).exp());
        let of_size = changes.entry(pick(random, &sizes)).or_insert_with(|| [(0, 0)].into());
        *of_size.entry(begin).or_default() += 1;
        *of_size.entry(begin.saturating_add(60 + length.min(f64::from(SPAN)) as u32)).or_default() -= 1;
    }
    let app = |((cores, gib, gpus), changes): ((u32, u32, u32), BTreeMap<u32, i32>)| {
        let steps = changes.range(..SPAN).scan(0, |running: &mut u32, (at, change)| {
            *running = running.saturating_add_signed(*change);
            Some((*at, *running))
        });
        App(format!("job-{cores}-{gib}-{gpus}"), pod_spec(cores * 1000, gib * 1024, gpus), steps.collect())
    };
    changes.into_iter().map(app).collect()
}
