//! From an instance template and its machine types to the node that they make.

use std::sync::Arc;
use std::time::Duration;

use google_cloud_compute_v1::model::scheduling::ProvisioningModel;
use google_cloud_compute_v1::model::{InstanceProperties, MachineType, machine_type};
use plimsoll_model::{CloudError, NodeTemplate, Resources, keys};
use plimsoll_provider::{Hints, Lookup, Machine, Pending, rejected};
use tokio::time::Instant;

use super::kube_env::KubeEnv;
use crate::api::Compute;
use crate::discovery::Found;
use crate::reference::{Scope, last_segment};

/// Neither a label's key nor a metadata key may hold a dot or a slash.
const SETTING_PREFIX: &str = "plimsoll-dev-";
const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;
const LOCAL_SSD: i64 = 375 * GIB;

/// What is kept of an instance template.
pub struct Blueprint {
    pub hints: Hints,
    pub spot: bool,
    /// Its instances are flex-start or reservation-bound, which resize requests are for.
    pub can_be_requested: bool,
    pub is_gke: bool,
    pub is_windows: bool,
    machine_type: String,
    gpus: Option<Gpus>,
    boot_disk: i64,
    one_thread_per_core: bool,
    reserved: Option<Resources>,
    env: KubeEnv,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Gpus {
    pub model: String,
    pub count: i64,
}

/// A machine type in a region, with its GPUs.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Hardware {
    pub name: String,
    pub region: String,
    pub cores: i64,
    pub mebibytes: i64,
    pub gpus: Option<Gpus>,
    pub is_arm: bool,
    pub is_shared: bool,
}

pub struct Shape {
    pub template: NodeTemplate,
    /// The type that the group prefers.
    pub likeliest: Hardware,
}

impl Blueprint {
    pub fn new(properties: &InstanceProperties) -> Self {
        let items = properties.metadata.iter().flat_map(|metadata| &metadata.items);
        let metadata: Vec<_> = items.filter_map(|item| item.key.as_ref().zip(item.value.as_ref())).collect();
        let env = KubeEnv::parse(metadata.iter().find(|(key, _)| *key == "kube-env").map_or("", |(_, yaml)| yaml));
        let unreadable =
            env.is_none().then_some("its template's kube-env is not YAML, so labels and taints are unknown");
        let env = env.unwrap_or_default();
        let mut hints = env.hints();
        hints.warnings.extend(unreadable.map(String::from));
        read_settings(&mut hints, properties.labels.iter().chain(metadata));

        let boot = properties.disks.iter().find(|disk| disk.boot == Some(true));
        let boot_disk = boot
            .and_then(|disk| disk.initialize_params.as_ref()?.disk_size_gb)
            .or(boot.and_then(|disk| disk.disk_size_gb));
        let accelerators = properties.guest_accelerators.iter();
        Self {
            spot: properties.scheduling.as_ref().is_some_and(|scheduling| {
                scheduling.preemptible == Some(true) || scheduling.provisioning_model == Some(ProvisioningModel::Spot)
            }),
            can_be_requested: matches!(
                properties.scheduling.as_ref().and_then(|scheduling| scheduling.provisioning_model.as_ref()),
                Some(ProvisioningModel::FlexStart | ProvisioningModel::ReservationBound)
            ),
            is_gke: hints.labels.contains_key("cloud.google.com/gke-nodepool")
                || properties.labels.contains_key("goog-gke-node"),
            is_windows: env.get("os") == "windows",
            machine_type: last_segment(properties.machine_type.as_deref().unwrap_or_default()).into(),
            gpus: gpus(accelerators.map(|it| (it.accelerator_type.as_deref(), it.accelerator_count))),
            // Without a size, the disk is as large as its image, and public images have 10 GiB or more.
            boot_disk: boot_disk.unwrap_or(10).clamp(0, 1 << 20) * GIB,
            one_thread_per_core: properties.advanced_machine_features.as_ref().and_then(|it| it.threads_per_core)
                == Some(1),
            reserved: env.reserved(&mut hints.warnings),
            hints,
            env,
        }
    }

    fn ephemeral_storage(&self) -> i64 {
        match self.env.get("ephemeral_storage_local_ssd_count").parse::<u8>() {
            Ok(count @ 1..) => i64::from(count) * LOCAL_SSD / 100 * 98,
            _ if self.env.get("BLOCK_EPH_STORAGE_BOOT_DISK") == "true" => 0,
            _ => formatted(self.boot_disk),
        }
    }

    fn machine(&self, hardware: &Hardware, zone: &str, pods: i64) -> Machine {
        let mut machine = hardware.machine(zone, self.one_thread_per_core);
        if self.env.get("arch") == "arm64" {
            machine.arch = "arm64".into();
        }
        if self.is_windows {
            machine.os = "windows".into();
        }
        machine.size = machine.size.with(keys::PODS, pods).with(keys::EPHEMERAL_STORAGE, self.ephemeral_storage());
        machine
    }
}

/// Formatting takes about 2%, and the system's partitions about 4 GiB of a boot disk.
pub fn formatted(boot_disk: i64) -> i64 {
    (boot_disk / 100 * 98 - 4352 * MIB).max(0)
}

impl Hardware {
    pub fn new(name: String, zone: &str, source: &MachineType) -> Self {
        let accelerators = source.accelerators.iter();
        Self {
            name,
            region: Scope::Zone(zone.into()).region().into(),
            cores: source.guest_cpus.unwrap_or(0).max(0).into(),
            mebibytes: source.memory_mb.unwrap_or(0).max(0).into(),
            gpus: gpus(accelerators.map(|it| (it.guest_accelerator_type.as_deref(), it.guest_accelerator_count))),
            is_arm: source.architecture == Some(machine_type::Architecture::Arm64),
            is_shared: source.is_shared_cpu == Some(true),
        }
    }

    /// Returns the machine with Linux, and with neither a pod limit nor a disk.
    pub fn machine(&self, zone: &str, one_thread_per_core: bool) -> Machine {
        let halved = one_thread_per_core && !self.is_arm && !self.name.starts_with("t2d-");
        let cores = if halved { (self.cores / 2).max(1) } else { self.cores };
        Machine {
            instance_type: self.name.clone(),
            arch: if self.is_arm { "arm64" } else { "amd64" }.into(),
            os: "linux".into(),
            region: self.region.clone(),
            zone: zone.into(),
            size: Resources::new(cores * 1000, self.mebibytes * MIB)
                .with(keys::NVIDIA_GPU, self.gpus.as_ref().map_or(0, |gpus| gpus.count)),
        }
    }
}

pub fn read_settings<'a>(hints: &mut Hints, pairs: impl Iterator<Item = (&'a String, &'a String)>) {
    for (key, value) in pairs {
        if let Some(setting) = key.strip_prefix(SETTING_PREFIX) {
            hints.setting(setting, value.trim());
        }
    }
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
        blueprint: &Blueprint,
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
        let fallback = names.is_empty().then_some(&blueprint.machine_type);
        for name in names.into_iter().map(|(_, name)| name).chain(fallback) {
            match self.types.get((place.project.clone(), zone.into(), last_segment(name).into()), deadline).await? {
                Ok(hardware) => choices.push(Hardware { gpus: blueprint.gpus.clone().or(hardware.gpus), ..hardware }),
                Err(error) => return Ok(Err(error)),
            }
        }

        let labelled = blueprint.hints.labels.get("cloud.google.com/gke-max-pods-per-node");
        let pods = max_pods.or(labelled.and_then(|pods| pods.parse::<u16>().ok()).map(i64::from)).unwrap_or(110);
        let machine = choices.iter().map(|hardware| blueprint.machine(hardware, zone, pods)).reduce(Machine::or);
        let Some((machine, likeliest)) = machine.zip(choices.first().cloned()) else { return Err(Pending) };
        let mut reserved = blueprint.reserved.clone().unwrap_or_else(|| machine.gke_reserved());
        reserved.add(&blueprint.env.extra_eviction_margin(&machine.size));
        let mut template = machine.template(&reserved);
        template.labels = template.labels.with("topology.gke.io/zone", zone);
        Ok(Ok(Shape { template, likeliest }))
    }
}

/// TPUs are accelerators too, but no `nvidia.com/gpu`.
fn gpus<'a>(mut accelerators: impl Iterator<Item = (Option<&'a str>, Option<i32>)>) -> Option<Gpus> {
    accelerators.find_map(|(model, count)| {
        let gpus = Gpus { model: last_segment(model?).into(), count: count?.into() };
        (gpus.model.starts_with("nvidia-") && gpus.count > 0).then_some(gpus)
    })
}

/// `[FAMILY-]custom-CORES-MEBIBYTES[-ext]`
fn custom_type(name: &str) -> Option<MachineType> {
    let (cores, mebibytes) = name.split_once("custom-")?.1.trim_end_matches("-ext").split_once('-')?;
    Some(MachineType::new().set_guest_cpus(cores.parse::<i32>().ok()?).set_memory_mb(mebibytes.parse::<i32>().ok()?))
}
