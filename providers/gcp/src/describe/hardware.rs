//! What a machine type has.

use google_cloud_compute_v1::model::{MachineType, machine_type};
use plimsoll_model::{Resources, keys};
use plimsoll_provider::Machine;

use crate::reference::{Scope, last_segment};

pub const MIB: i64 = 1 << 20;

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

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Gpus {
    pub model: String,
    pub count: i64,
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

/// TPUs are accelerators too, but no `nvidia.com/gpu`.
pub fn gpus<'a>(mut accelerators: impl Iterator<Item = (Option<&'a str>, Option<i32>)>) -> Option<Gpus> {
    accelerators.find_map(|(model, count)| {
        let gpus = Gpus { model: last_segment(model?).into(), count: count?.into() };
        (gpus.model.starts_with("nvidia-") && gpus.count > 0).then_some(gpus)
    })
}
