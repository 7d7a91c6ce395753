//! What an instance template says of a group's machines.

use google_cloud_compute_v1::model::InstanceProperties;
use google_cloud_compute_v1::model::scheduling::ProvisioningModel;
use plimsoll_model::{Resources, keys};
use plimsoll_provider::{Hints, Machine};

use super::hardware::{Gpus, Hardware, MIB, gpus};
use super::kube_env::KubeEnv;
use crate::reference::last_segment;

/// Neither a label's key nor a metadata key may hold a dot or a slash.
const SETTING_PREFIX: &str = "plimsoll-dev-";
const GIB: i64 = 1 << 30;
const LOCAL_SSD: i64 = 375 * GIB;

/// What is kept of an instance template.
pub struct InstanceTemplate {
    pub hints: Hints,
    pub spot: bool,
    /// Its instances are flex-start or reservation-bound, which resize requests are for.
    pub can_be_requested: bool,
    pub is_gke: bool,
    pub is_windows: bool,
    pub machine_type: String,
    pub gpus: Option<Gpus>,
    boot_disk: i64,
    one_thread_per_core: bool,
    reserved: Option<Resources>,
    env: KubeEnv,
}

impl InstanceTemplate {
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

    pub fn machine(&self, hardware: &Hardware, zone: &str, pods: i64) -> Machine {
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

    /// Returns what the kubelet keeps from pods on the machine, beyond its default eviction thresholds.
    pub fn reserved(&self, machine: &Machine) -> Resources {
        let mut reserved = self.reserved.clone().unwrap_or_else(|| machine.gke_reserved());
        reserved.add(&self.env.extra_eviction_margin(&machine.size));
        reserved
    }
}

/// Formatting takes about 2%, and the system's partitions about 4 GiB of a boot disk.
pub fn formatted(boot_disk: i64) -> i64 {
    (boot_disk / 100 * 98 - 4352 * MIB).max(0)
}

pub fn read_settings<'a>(hints: &mut Hints, pairs: impl Iterator<Item = (&'a String, &'a String)>) {
    for (key, value) in pairs {
        if let Some(setting) = key.strip_prefix(SETTING_PREFIX) {
            hints.setting(setting, value.trim());
        }
    }
}
