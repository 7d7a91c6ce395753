//! Instance types, and the zones that have them.

use std::collections::BTreeSet;

use plimsoll_model::{CloudError, Labels, Resources, keys};
use plimsoll_provider::rejected;

use super::Signed;
use super::query::{Items, Query, arch, elements};

#[derive(Clone, Debug)]
pub struct InstanceType {
    pub name: String,
    /// It is empty for a type that cannot be a node, such as a Mac.
    pub arch: &'static str,
    /// Cores, memory and accelerators.
    pub size: Resources,
    /// The driver that its accelerators need: `nvidia`, `neuron`, or else its own family. It is empty without any.
    pub driver: String,
    interfaces: i64,
    addresses_per_interface: i64,
    pub is_nitro: bool,
    pub is_burstable: bool,
    /// How many EBS volumes it takes, those that it boots with included.
    pub attachments: Option<i64>,
    pub sold_on_demand: bool,
    pub sold_as_spot: bool,
    pub boot_modes: Vec<String>,
    pub needs_ena: bool,
    pub has_tpm: bool,
    pub can_optimize_ebs: bool,
    /// Karpenter's labels for what neither the name nor the size tells.
    pub labels: Labels,
}

impl InstanceType {
    pub fn family(&self) -> &str {
        self.name.split('.').next().unwrap_or_default()
    }

    /// Returns how many pods one network interface has addresses for. Its first address is its own.
    pub fn pods_per_interface(&self) -> i64 {
        self.addresses_per_interface.saturating_sub(1).max(1)
    }

    /// Returns how many pods the VPC CNI has addresses for, and two more that use the host's network.
    pub fn addressable_pods(&self, unused_interfaces: i64) -> i64 {
        let interfaces = self.interfaces.saturating_sub(unused_interfaces).max(0);
        interfaces.saturating_mul(self.pods_per_interface()).saturating_add(2)
    }
}

impl Signed {
    pub async fn instance_type(&self, name: &str) -> Result<InstanceType, CloudError> {
        let found = self.describe::<TypeInfo>(Query::new("DescribeInstanceTypes").list("InstanceType", [name])).await?;
        let missing = || rejected(format!("there is no instance type {name} in {}", self.region()));
        Ok(found.into_iter().next().ok_or_else(missing)?.into())
    }

    /// Returns the region's types that boot from EBS with full virtualization, in the order of their names.
    pub async fn instance_types(&self) -> Result<Vec<InstanceType>, CloudError> {
        let found = self.describe::<TypeInfo>(Query::new("DescribeInstanceTypes").with("MaxResults", 100)).await?;
        let is_usual = |found: &TypeInfo| {
            has(&found.supported_virtualization_types, "hvm") && has(&found.supported_root_device_types, "ebs")
        };
        let mut types: Vec<_> = found.into_iter().filter(is_usual).map(InstanceType::from).collect();
        types.sort_by(|a, b| a.name.cmp(&b.name));
        types.dedup_by(|a, b| a.name == b.name);
        Ok(types)
    }

    /// Returns each type with each zone that has it, whether or not any is in stock.
    pub async fn type_zones(&self) -> Result<BTreeSet<(String, String)>, CloudError> {
        let query = Query::new("DescribeInstanceTypeOfferings").with("LocationType", "availability-zone");
        let found = self.describe::<Offered>(query.with("MaxResults", 1000)).await?;
        Ok(found.into_iter().map(|offered| (offered.instance_type, offered.location)).collect())
    }
}

impl From<TypeInfo> for InstanceType {
    fn from(found: TypeInfo) -> Self {
        let cpu = found.v_cpu_info.default_v_cpus.saturating_mul(1000);
        let mut size = Resources::new(cpu, found.memory_info.size_in_mi_b.saturating_mul(1 << 20));
        let (gpus, neurons) = (&found.gpu_info.gpus.item, found.neuron_info.neuron_devices.item.first());
        for gpus in gpus {
            match gpus.manufacturer.to_lowercase().as_str() {
                // A share of a GPU has the count 0, and shows as one device.
                "nvidia" => size.set(keys::NVIDIA_GPU, gpus.count.max(1)),
                "amd" => size.set("amd.com/gpu", gpus.count),
                "habana" => size.set("habana.ai/gaudi", gpus.count),
                _ => {}
            }
        }
        if let Some(neurons) = neurons {
            size.set("aws.amazon.com/neuron", neurons.count);
            size.set("aws.amazon.com/neuroncore", neurons.count.saturating_mul(neurons.core_info.count));
        }
        let others = [&found.fpga_info, &found.inference_accelerator_info, &found.media_accelerator_info];
        let driver = match gpus.first() {
            Some(gpus) if gpus.manufacturer.eq_ignore_ascii_case("nvidia") && gpus.count > 0 => "nvidia",
            None if neurons.is_some() => "neuron",
            None if others.iter().all(|other| other.is_none()) => "",
            _ => found.instance_type.split('.').next().unwrap_or_default(),
        };
        let (network, ebs) = (&found.network_info, &found.ebs_info);
        // The VPC CNI uses only the first network card.
        let first_card = network.network_cards.item.first().map(|card| card.maximum_network_interfaces);
        let mut architectures = found.processor_info.supported_architectures.item.iter().map(|name| arch(name));
        Self {
            arch: architectures.find(|arch| !arch.is_empty()).unwrap_or_default(),
            size,
            driver: driver.into(),
            interfaces: first_card.unwrap_or(network.maximum_network_interfaces),
            addresses_per_interface: network.ipv4_addresses_per_interface,
            is_nitro: found.hypervisor == "nitro" || found.bare_metal,
            is_burstable: found.burstable_performance_supported,
            // Where volumes and network interfaces share the limit, the VPC CNI's spare interface takes one.
            attachments: ebs
                .maximum_ebs_attachments
                .map(|most| most - i64::from(ebs.attachment_limit_type == "shared")),
            sold_on_demand: has(&found.supported_usage_classes, "on-demand"),
            sold_as_spot: has(&found.supported_usage_classes, "spot"),
            needs_ena: network.ena_support == "required",
            has_tpm: found.nitro_tpm_support == "supported",
            can_optimize_ebs: ebs.ebs_optimized_support != "unsupported",
            labels: labels(&found),
            boot_modes: found.supported_boot_modes.item,
            name: found.instance_type,
        }
    }
}

fn labels(found: &TypeInfo) -> Labels {
    let word = |text: &str| {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        words.collect::<Vec<_>>().join("-").to_lowercase()
    };
    let number = |number: i64| if number > 0 { number.to_string() } else { String::new() };
    let thousands = |amount: f64| number((amount * 1e3).round() as i64);
    let (network, ebs, disks) = (&found.network_info, &found.ebs_info, &found.instance_storage_info);
    let mut labels = vec![
        ("hypervisor", word(&found.hypervisor)),
        ("capability-flex", found.instance_type.contains("-flex.").to_string()),
        ("cpu-manufacturer", word(&found.processor_info.manufacturer)),
        ("cpu-sustained-clock-speed-mhz", thousands(found.processor_info.sustained_clock_speed_in_ghz)),
        ("encryption-in-transit-supported", network.encryption_in_transit_supported.to_string()),
        (
            "network-bandwidth",
            thousands(network.network_cards.item.iter().map(|it| it.baseline_bandwidth_in_gbps).sum()),
        ),
    ];
    if ebs.ebs_optimized_support == "default" {
        labels.push(("ebs-bandwidth", number(ebs.ebs_optimized_info.maximum_bandwidth_in_mbps)));
    }
    if disks.nvme_support != "unsupported" {
        labels.push(("local-nvme", number(disks.total_size_in_g_b)));
    }
    if let [gpus] = &found.gpu_info.gpus.item[..] {
        labels.extend([
            ("gpu-name", word(&gpus.name)),
            ("gpu-manufacturer", word(&gpus.manufacturer)),
            ("gpu-count", gpus.count.to_string()),
            ("gpu-memory", number(gpus.memory_info.size_in_mi_b)),
        ]);
    }
    if let [neurons] = &found.neuron_info.neuron_devices.item[..] {
        labels.extend([
            ("accelerator-name", word(&neurons.name)),
            ("accelerator-manufacturer", "aws".into()),
            ("accelerator-count", number(neurons.count)),
        ]);
    }
    let stated = labels.into_iter().filter(|(_, value)| !value.is_empty());
    stated.map(|(key, value)| (format!("karpenter.k8s.aws/instance-{key}"), value)).collect()
}

fn has(list: &Items<String>, wanted: &str) -> bool {
    list.item.iter().any(|own| own == wanted)
}

elements! {
    TypeInfo {
        instance_type: String,
        hypervisor: String,
        bare_metal: bool,
        burstable_performance_supported: bool,
        nitro_tpm_support: String,
        supported_boot_modes: Items<String>,
        supported_root_device_types: Items<String>,
        supported_usage_classes: Items<String>,
        supported_virtualization_types: Items<String>,
        v_cpu_info: Cpus,
        memory_info: Memory,
        processor_info: Processor,
        network_info: Network,
        ebs_info: Ebs,
        instance_storage_info: Disks,
        gpu_info: Gpus,
        neuron_info: Neurons,
        fpga_info: Option<Present>,
        inference_accelerator_info: Option<Present>,
        media_accelerator_info: Option<Present>,
    }
    Cpus { default_v_cpus: i64 }
    Memory { size_in_mi_b: i64 }
    Processor { supported_architectures: Items<String>, manufacturer: String, sustained_clock_speed_in_ghz: f64 }
    Network {
        maximum_network_interfaces: i64,
        ipv4_addresses_per_interface: i64,
        network_cards: Items<Card>,
        ena_support: String,
        encryption_in_transit_supported: bool,
    }
    Card { maximum_network_interfaces: i64, baseline_bandwidth_in_gbps: f64 }
    Ebs {
        ebs_optimized_support: String,
        ebs_optimized_info: EbsSpeed,
        maximum_ebs_attachments: Option<i64>,
        attachment_limit_type: String,
    }
    EbsSpeed { maximum_bandwidth_in_mbps: i64 }
    Disks { total_size_in_g_b: i64, nvme_support: String }
    Gpus { gpus: Items<Devices> }
    Neurons { neuron_devices: Items<Devices> }
    Devices { name: String, manufacturer: String, count: i64, core_info: Cores, memory_info: Memory }
    Cores { count: i64 }
    Present {}
    Offered { instance_type: String, location: String }
}
