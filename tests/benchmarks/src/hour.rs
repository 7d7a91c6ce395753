//! One hour of a scenario, sped up, in the in-memory world and on a real control plane.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::days::{Days, Step};
use crate::workload::{Workload, output_of, reference_tool};

const HOUR: Duration = Duration::from_hours(1);
const SPEED: u32 = 10;
const BOOT: &str = "9s";
/// The default waits, at that speed.
const FLAGS: [&str; 6] = [
    "--scan-interval=1s",
    "--scale-down-unneeded-time=1m",
    "--scale-down-delay-after-add=1m",
    "--scale-down-delay-type-local",
    "--unremovable-node-recheck-timeout=30s",
    "--node-delete-delay-after-taint=500ms",
];
/// The scheduler's ties alone move the cost of one hour by several percent, so the world plays it many times.
const SEEDS: u32 = 20;
const BETWEEN_SAMPLES: Duration = Duration::from_secs(1);

pub struct Hour {
    /// The Deployments have the replicas with which the hour begins. There is no node.
    objects: Vec<Value>,
    steps: Vec<Step>,
    directory: tempfile::TempDir,
}

impl Hour {
    /// Takes the hour in which the most pods come and go.
    pub fn of(workload: &Workload) -> Result<Self> {
        let (all, mut replicas, mut changes) = (Days::of(workload)?.steps, BTreeMap::new(), BTreeMap::<_, u32>::new());
        for (at, app, count) in &all {
            let before = replicas.insert(app, *count).unwrap_or(*count);
            *changes.entry(at.as_secs() / HOUR.as_secs()).or_default() += before.abs_diff(*count);
        }
        let (number, _) = changes.into_iter().max_by_key(|(_, pods)| *pods).context("the Scenario has no steps")?;
        let begin = HOUR * number.try_into()?;
        let mut list: Value = serde_json::from_slice(&workload.text)?;
        let mut objects: Vec<Value> = serde_json::from_value(list["items"].take())?;
        objects.retain(|object| object["kind"] != "Scenario");
        for object in &mut objects {
            let first = all.iter().rfind(|(at, app, _)| *at <= begin && object["metadata"]["name"] == **app);
            if object["kind"] == "NodeGroup" {
                object["metadata"]["annotations"]["fake.plimsoll.dev/boot-time"] = BOOT.into();
            } else if let Some((.., count)) = first {
                object["spec"]["replicas"] = (*count).into();
            }
        }
        let within = all.into_iter().filter(|(at, ..)| begin < *at && *at < begin + HOUR);
        let steps = within.map(|(at, app, count)| ((at - begin) / SPEED, app, count)).collect();
        Ok(Self { objects, steps, directory: tempfile::tempdir()? })
    }

    /// Returns the mean cost by the hour.
    pub fn in_the_world(&self, binary: &Path) -> Result<f64> {
        Ok((0..SEEDS).map(|seed| self.simulate(binary, seed)).sum::<Result<f64>>()? / f64::from(SEEDS))
    }

    fn simulate(&self, binary: &Path, seed: u32) -> Result<f64> {
        let (time, mut loads) = (|at: Duration| format!("{}ms", at.as_millis()), BTreeMap::<_, Vec<_>>::new());
        for (at, app, count) in &self.steps {
            loads.entry(app).or_default().push(json!({"at": time(*at), "replicas": count}));
        }
        let load: Value = loads.iter().map(|(app, steps)| json!({"workload": app, "steps": steps})).collect();
        let (metadata, spec) =
            (json!({"name": "hour"}), json!({"duration": time(HOUR / SPEED), "load": load, "seed": seed}));
        let scenario =
            json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "Scenario", "metadata": metadata, "spec": spec});
        let file = self.write(&[&self.objects[..], &[scenario]].concat())?;
        let output = output_of(Command::new(binary).args(["simulate", "-o", "json"]).arg(file).args(FLAGS))?;
        let cost = serde_json::from_slice::<Value>(&output)?["runs"][0]["cost"].as_f64();
        Ok(cost.context("the simulation gave no cost")? * f64::from(SPEED))
    }

    /// Returns the same, from the Nodes that the API server lists.
    pub fn under_kube_scheduler(&self, binary: &Path) -> Result<f64> {
        let mut plane = ControlPlane::start(self.directory.path().join("plane"))?;
        let crds = self.directory.path().join("crds.yaml");
        std::fs::write(&crds, output_of(Command::new(binary).arg("crds"))?)?;
        output_of(plane.kubectl("create -f").arg(crds))?;
        output_of(&mut plane.kubectl("wait --for=condition=Established crd --all"))?;
        output_of(plane.kubectl("create -f").arg(self.write(&self.objects)?))?;
        // In the world, the first plan sees all of the first pods.
        for app in self.objects.iter().filter(|object| object["kind"] == "Deployment") {
            let name = app["metadata"]["name"].as_str().context("a Deployment has no name")?;
            if let Some(count @ 1..) = app["spec"]["replicas"].as_u64() {
                output_of(
                    &mut plane.kubectl(&format!("wait deployment/{name} --for=jsonpath=.status.replicas={count}")),
                )?;
            }
        }
        plane.run_plimsoll(binary)?;

        let (began, mut steps) = (Instant::now(), self.steps.iter().peekable());
        let (mut counted, mut sum) = (Duration::ZERO, 0.0);
        while counted < HOUR / SPEED {
            while let Some((_, app, count)) = steps.next_if(|(at, ..)| *at <= began.elapsed()) {
                output_of(&mut plane.kubectl(&format!("scale deployment/{app} --replicas={count}")))?;
            }
            let nodes: Value = serde_json::from_slice(&output_of(&mut plane.kubectl("get --raw /api/v1/nodes"))?)?;
            let prices = nodes["items"].as_array().into_iter().flatten().map(|node| self.price_of(node));
            let now = began.elapsed().min(HOUR / SPEED);
            sum += prices.sum::<Option<f64>>().context("a node has no price")? * (now - counted).as_secs_f64();
            counted = now;
            std::thread::sleep(BETWEEN_SAMPLES);
        }
        Ok(sum / counted.as_secs_f64())
    }

    fn price_of(&self, node: &Value) -> Option<f64> {
        let group = &node["metadata"]["labels"]["plimsoll.dev/node-group"];
        let metadata = self.objects.iter().map(|object| &object["metadata"]).find(|own| own["name"] == *group)?;
        metadata["annotations"]["plimsoll.dev/price"].as_str()?.parse().ok()
    }

    fn write(&self, objects: &[Value]) -> Result<PathBuf> {
        let file = self.directory.path().join("objects.json");
        std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())?;
        Ok(file)
    }
}

struct ControlPlane {
    tool: PathBuf,
    state: PathBuf,
    plimsoll: Option<Child>,
}

impl ControlPlane {
    fn start(state: PathBuf) -> Result<Self> {
        let tool = reference_tool("control-plane").context("--real needs PLIMSOLL_REFERENCE_DATA")?;
        // It takes three ports, below those that the kernel gives out.
        let (plane, port) = (Self { tool, state, plimsoll: None }, 21_000 + std::process::id() % 3000 * 3);
        output_of(Command::new(&plane.tool).env("CONTROLLERS", "*").arg("up").arg(&plane.state).arg(port.to_string()))?;
        Ok(plane)
    }

    fn command(&self, program: &Path, line: &str) -> Command {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", self.state.join("kubeconfig")).args(line.split_whitespace());
        command
    }

    fn kubectl(&self, line: &str) -> Command {
        self.command(Path::new("kubectl"), line)
    }

    fn run_plimsoll(&mut self, binary: &Path) -> Result<()> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut run = self.command(binary, &format!("run --cloud-provider=fake --address={address}"));
        self.plimsoll = Some(run.args(FLAGS).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
        Ok(())
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        if let Some(plimsoll) = &mut self.plimsoll {
            _ = plimsoll.kill().and_then(|()| plimsoll.wait());
        }
        _ = Command::new(&self.tool).arg("down").arg(&self.state).status();
    }
}
