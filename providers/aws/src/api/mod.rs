//! The calls to AWS, one method each. Nothing here keeps state but the credentials.

mod auto_scaling;
mod capacity;
mod eks;
mod errors;
mod fleet;
pub mod group;
mod hosts;
mod instance_types;
mod instances;
mod pricing;
mod query;
mod savings_plans;
mod signed;
mod spot_advisor;
mod sqs;
mod templates;

pub use auto_scaling::AutoScaling;
pub use capacity::{Reservation, ReservedInstances, Subnet};
pub use eks::Nodegroup;
pub use errors::{Refusal, fleet_failure, launch_failure};
pub use fleet::Fleet;
pub use hosts::default_url;
pub use instance_types::InstanceType;
pub use instances::{Ec2Instance, provider_id};
pub use pricing::has_prices;
pub use savings_plans::SavingsPlan;
pub use signed::Signed;
pub use templates::{Image, Template};

/// What a launch template or a launch configuration says of a new instance.
#[derive(Clone, Debug, Default)]
pub struct LaunchSpec {
    /// The number of a launch template's version.
    pub version: i64,
    pub instance_type: Option<String>,
    pub requirements: Option<Requirements>,
    pub image: Option<String>,
    pub volumes: Vec<Volume>,
    /// This comes from the CPU options, which can switch cores or threads off.
    pub cpus: Option<i64>,
    pub spot: bool,
    /// How many of its network interfaces are Elastic Fabric Adapters.
    pub fabric_adapters: i64,
}

/// The least that attribute-based selection may pick.
#[derive(Clone, Debug, Default)]
pub struct Requirements {
    pub cpus: i64,
    pub mebibytes: i64,
    /// This is zero unless every accelerator allowed is NVIDIA's.
    pub nvidia_gpus: i64,
}

#[derive(Clone, Debug)]
pub struct Volume {
    pub device: String,
    pub gibibytes: i64,
}
