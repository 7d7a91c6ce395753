//! From a scale set's machine sizes to the node that they make.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use azure_mgmt_compute::models::virtual_machine_scale_set_os_disk::OsType;
use azure_mgmt_compute::models::{ResourceSku, VirtualMachineScaleSet};
use plimsoll_model::{CloudError, NodeTemplate, Resources, keys};
use plimsoll_provider::{Lookup, Machine, Pending, rejected};
use tokio::time::Instant;

use crate::api::Arm;
use crate::api::scale_set::{POOL_TAG, profile, tag};

const GIB: f64 = (1 << 30) as f64;

pub struct Shape {
    pub template: NodeTemplate,
    pub location: String,
    /// The sizes are spelled as in the catalogue.
    pub sizes: Vec<String>,
    pub is_windows: bool,
}

pub struct Size {
    /// It has neither a place, a system, a disk nor a pod limit.
    pub machine: Machine,
    pub sku: ResourceSku,
}

pub struct Shapes {
    /// The outer key is the location, and the inner one the size's name in lower case.
    pub sizes: Lookup<String, Arc<BTreeMap<String, Size>>>,
}

impl Shapes {
    pub fn new(api: &Arc<Arm>) -> Self {
        let sizes = Lookup::new(api, Duration::from_hours(24), |api, location: String| async move {
            let sizes = api.sizes(&location).await?.into_iter().filter_map(Size::new);
            Ok(Arc::new(sizes.map(|size| (size.machine.instance_type.to_lowercase(), size)).collect()))
        });
        Self { sizes }
    }

    /// A set that spans zones is taken to add nodes in its first, and one with several sizes to add the smallest.
    pub async fn of(
        &self,
        set: &VirtualMachineScaleSet,
        max_pods: Option<u16>,
        deadline: Instant,
    ) -> Result<Result<Shape, CloudError>, Pending> {
        let location = set.resource.location.replace(' ', "").to_lowercase();
        let catalogue = self.sizes.get(location.clone(), deadline).await?;
        Ok(catalogue.and_then(|catalogue| shape(set, location, &catalogue, max_pods)))
    }
}

fn shape(
    set: &VirtualMachineScaleSet,
    location: String,
    catalogue: &BTreeMap<String, Size>,
    max_pods: Option<u16>,
) -> Result<Shape, CloudError> {
    let mixed = set.properties.iter().flat_map(|it| &it.sku_profile).flat_map(|profile| &profile.vm_sizes);
    let mut names: Vec<_> = mixed.filter_map(|size| size.name.as_deref()).collect();
    if names.is_empty() {
        names.extend(set.sku.as_ref().and_then(|sku| sku.name.as_deref()));
    }
    let find = |name: &str| {
        let key = name.to_lowercase();
        let size = catalogue.get(&key).or_else(|| catalogue.get(key.trim_end_matches("_promo")));
        size.map(|size| size.machine.clone())
            .ok_or_else(|| rejected(format!("{location} does not offer the size {name}")))
    };
    let machines = names.into_iter().map(find).collect::<Result<Vec<_>, _>>()?;
    let sizes = machines.iter().map(|machine| machine.instance_type.clone()).collect();
    let mut machine = machines.into_iter().reduce(Machine::or).ok_or_else(|| rejected("it names no machine size"))?;

    let profile = profile(set);
    let disk = profile.and_then(|profile| profile.storage_profile.as_ref()?.os_disk.as_ref());
    let is_windows = disk.is_some_and(|disk| disk.os_type == Some(OsType::Windows))
        || profile.and_then(|profile| profile.os_profile.as_ref()?.windows_configuration.as_ref()).is_some();
    // Without a size, the disk is as large as its image.
    let disk = disk.and_then(|disk| disk.disk_size_gb).unwrap_or(30);
    let hardware = profile.and_then(|profile| profile.hardware_profile.as_ref()?.vm_size_properties.as_ref());
    if let Some(cores @ 1..) = hardware.and_then(|size| size.v_cp_us_available) {
        machine.size.cpu = machine.size.cpu.min(i64::from(cores) * 1000);
    }
    machine.os = if is_windows { "windows" } else { "linux" }.into();
    let zone = set.zones.iter().min().map(|number| format!("{location}-{number}"));
    // Outside zones, the label is the machine's fault domain.
    (machine.region, machine.zone) = (location.clone(), zone.clone().unwrap_or_else(|| "0".into()));

    let mut template = node(machine, disk.into(), max_pods, tag(set, POOL_TAG).is_some());
    template.labels = template.labels.with("topology.disk.csi.azure.com/zone", zone.unwrap_or_default());
    Ok(Shape { template, location, sizes, is_windows })
}

/// `disk` is in GiB. Formatting and the boot partitions take about 4% of it.
pub fn node(mut machine: Machine, disk: i64, max_pods: Option<u16>, is_aks: bool) -> NodeTemplate {
    machine.size.set(keys::EPHEMERAL_STORAGE, (disk.clamp(0, 1 << 20) as f64 * GIB * 0.96) as i64);
    machine.size.set(keys::PODS, max_pods.unwrap_or(110).into());
    let mut template = machine.template(&machine.aks_reserved());
    if is_aks {
        template.labels =
            (template.labels.with("kubernetes.azure.com/role", "agent")).with("kubernetes.azure.com/managedby", "aks");
    }
    if machine.size.get(keys::NVIDIA_GPU) > 0 && is_aks {
        template.labels =
            template.labels.with("kubernetes.azure.com/accelerator", "nvidia").with("accelerator", "nvidia");
    }
    template
}

impl Size {
    fn new(sku: ResourceSku) -> Option<Self> {
        let (name, size) = (sku.name.clone()?, Self { machine: Machine::default(), sku });
        // A constrained size has fewer cores than it advertises.
        let cores = size.amount("vCPUsAvailable").or(size.amount("vCPUs"))?;
        let resources = Resources::new((cores * 1000.0) as i64, (size.amount("MemoryGB")? * GIB) as i64);
        let gpus = if has_amd_gpus(&name) { "amd.com/gpu" } else { keys::NVIDIA_GPU };
        let machine = Machine {
            size: resources.with(gpus, size.amount("GPUs").unwrap_or(0.0) as i64),
            instance_type: name,
            arch: if size.has("CpuArchitectureType", "arm64") { "arm64" } else { "amd64" }.into(),
            ..Default::default()
        };
        Some(Self { machine, ..size })
    }

    pub fn amount(&self, name: &str) -> Option<f64> {
        self.capability(name)?.parse::<f64>().ok().filter(|amount| (0.0..1e6).contains(amount))
    }

    /// Whether the capability has this among its values.
    pub fn has(&self, name: &str, value: &str) -> bool {
        self.capability(name).is_some_and(|values| values.split(',').any(|own| own.trim().eq_ignore_ascii_case(value)))
    }

    fn capability(&self, name: &str) -> Option<&str> {
        self.sku.capabilities.iter().find(|it| it.name.as_deref() == Some(name))?.value.as_deref()
    }
}

/// The catalogue counts GPUs and does not say whose they are.
fn has_amd_gpus(size: &str) -> bool {
    ["_MI300X_", "_V620_", "_V710_"].iter().any(|model| size.contains(model))
        || (size.starts_with("Standard_NV") && size.ends_with("as_v4"))
}
