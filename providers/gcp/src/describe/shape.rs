//! From an instance template and its machine types to the node that they make.

use std::sync::Arc;
use std::time::Duration;

use google_cloud_compute_v1::model::MachineType;
use plimsoll_model::{CloudError, NodeTemplate};
use plimsoll_provider::{Lookup, Machine, Pending, rejected};
use tokio::time::Instant;

use super::hardware::Hardware;
use super::instance_template::InstanceTemplate;
use crate::api::Compute;
use crate::discovery::Found;
use crate::reference::{Scope, last_segment};

pub struct Shape {
    pub template: NodeTemplate,
    /// The type that the group prefers.
    pub likeliest: Hardware,
}

pub struct Shapes {
    /// The key is the project, the zone and the type's name.
    types: Lookup<(String, String, String), Hardware>,
}

impl Shapes {
    pub fn new(api: &Arc<Compute>) -> Self {
        let types = Lookup::new(api, Duration::from_hours(24), |api, key: (String, String, String)| async move {
            let (project, zone, name) = key;
            let source = match custom_type(&name) {
                Some(source) => source,
                None => api.machine_type(&project, &zone, &name).await?,
            };
            Ok(Hardware::new(name, &zone, &source))
        });
        Self { types }
    }

    /// A regional group is taken to add nodes in its first zone, and one with several types to add the smallest.
    pub async fn of(
        &self,
        Found { place, source, .. }: &Found,
        template: &InstanceTemplate,
        max_pods: Option<i64>,
        deadline: Instant,
    ) -> Result<Result<Shape, CloudError>, Pending> {
        let zones = source.distribution_policy.iter().flat_map(|policy| &policy.zones);
        let zone = match (&place.scope, zones.filter_map(|zone| zone.zone.as_deref()).map(last_segment).min()) {
            (Scope::Zone(zone), _) => zone,
            (_, Some(zone)) => zone,
            _ => return Ok(Err(rejected("its distribution policy names no zone"))),
        };
        let selections = source.instance_flexibility_policy.iter().flat_map(|it| it.instance_selections.values());
        let mut names: Vec<_> = selections.flat_map(|it| it.machine_types.iter().map(|name| (it.rank, name))).collect();
        names.sort();
        let mut choices = Vec::new();
        let fallback = names.is_empty().then_some(&template.machine_type);
        for name in names.into_iter().map(|(_, name)| name).chain(fallback) {
            match self.types.get((place.project.clone(), zone.into(), last_segment(name).into()), deadline).await? {
                Ok(hardware) => choices.push(Hardware { gpus: template.gpus.clone().or(hardware.gpus), ..hardware }),
                Err(error) => return Ok(Err(error)),
            }
        }

        let labelled = template.hints.labels.get("cloud.google.com/gke-max-pods-per-node");
        let pods = max_pods.or(labelled.and_then(|pods| pods.parse::<u16>().ok()).map(i64::from)).unwrap_or(110);
        let machine = choices.iter().map(|hardware| template.machine(hardware, zone, pods)).reduce(Machine::or);
        let Some((machine, likeliest)) = machine.zip(choices.first().cloned()) else { return Err(Pending) };
        let mut node = machine.template(&template.reserved(&machine));
        node.labels = node.labels.with("topology.gke.io/zone", zone);
        Ok(Ok(Shape { template: node, likeliest }))
    }
}

/// `[FAMILY-]custom-CORES-MEBIBYTES[-ext]`
fn custom_type(name: &str) -> Option<MachineType> {
    let (cores, mebibytes) = name.split_once("custom-")?.1.trim_end_matches("-ext").split_once('-')?;
    Some(MachineType::new().set_guest_cpus(cores.parse::<i32>().ok()?).set_memory_mb(mebibytes.parse::<i32>().ok()?))
}
