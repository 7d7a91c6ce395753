//! Which scale sets are managed: those of `--nodes`, and those with every tag of `--node-group-auto-discovery`.

use std::collections::BTreeMap;

use azure_mgmt_compute::models::VirtualMachineScaleSet;
use plimsoll_model::{BadValue, CloudError, Name};
use plimsoll_provider::pools::is_pool_name;
use plimsoll_provider::{CloudOptions, NamedGroup, group_name, parse_size, rejected};

use crate::api::Arm;
use crate::api::scale_set::{POOL_TAG, name, tag};

const EXAMPLE: &str = "label:cluster-autoscaler-enabled=true,cluster-autoscaler-name=CLUSTER";

#[derive(Default)]
pub struct Discovery {
    /// It chooses the sets of open groups, which no other does.
    is_for_open_groups: bool,
    named: Vec<NamedGroup>,
    /// Keys are in lower case, since Azure ignores theirs.
    tags: BTreeMap<String, String>,
    /// These bounds apply to a scale set without the tags `min` and `max`.
    defaults: Bounds,
}

/// A scale set has no bounds of its own.
#[derive(Clone, Copy, Default)]
pub struct Bounds {
    pub min: Option<u32>,
    pub max: Option<u32>,
}

impl Discovery {
    pub fn new(options: &CloudOptions) -> Result<Self, CloudError> {
        let (mut tags, mut defaults) = (BTreeMap::new(), Bounds::default());
        for flag in &options.discovery {
            let refuse = |why: &str| rejected(format!("--node-group-auto-discovery={flag:?}: {why}"));
            let list = flag.trim().strip_prefix("label:").ok_or_else(|| refuse(&format!("write {EXAMPLE}")))?;
            for tag in list.split(',') {
                let (key, value) = tag.split_once('=').unwrap_or((tag, ""));
                match (key.trim().to_lowercase().as_str(), value.trim()) {
                    ("", _) | (_, "") => return Err(refuse(&format!("{tag:?} is not KEY=VALUE; write {EXAMPLE}"))),
                    ("min", value) => defaults.min = Some(parse_size(value).map_err(|why| refuse(&why.to_string()))?),
                    ("max", value) => defaults.max = Some(parse_size(value).map_err(|why| refuse(&why.to_string()))?),
                    (key, value) => {
                        if tags.insert(key.to_owned(), value.to_owned()).is_some_and(|earlier| earlier != value) {
                            return Err(refuse(&format!("a set must have every tag, and {key} is given two values")));
                        }
                    }
                }
            }
        }
        let named = options.named_groups()?;
        if named.is_empty() && tags.is_empty() {
            return Err(rejected(format!(
                "no scale set is chosen; add --node-group-auto-discovery={EXAMPLE} or --nodes=MIN:MAX:NAME"
            )));
        }
        Ok(Self { is_for_open_groups: false, named, tags, defaults })
    }

    pub fn for_open_groups() -> Self {
        Self { is_for_open_groups: true, ..Self::default() }
    }

    /// Every managed scale set by its key, with an error for a named one that does not exist.
    pub async fn find(
        &self,
        api: &Arm,
    ) -> Result<BTreeMap<Name, Result<VirtualMachineScaleSet, CloudError>>, CloudError> {
        let place = &api.resource_group;
        let check = "ARM_RESOURCE_GROUP, which on AKS is the node resource group (MC_…)";
        let missing = |named: &NamedGroup| {
            let message = format!("there is no scale set {} in {place}; check --nodes and {check}", named.id);
            (key(&named.id), Err(rejected(message)))
        };
        let mut sets: BTreeMap<_, _> = self.named.iter().map(missing).collect();
        let managed = api.scale_sets().await?.into_iter().filter(|set| self.manages(set));
        sets.extend(managed.map(|set| (key(name(&set)), Ok(set))));
        if sets.is_empty() {
            let tags: Vec<_> = self.tags.iter().map(|(key, value)| format!("{key}={value}")).collect();
            return Err(rejected(format!(
                "no scale set in {place} has all of the tags {}; tag the sets, or check \
                 --node-group-auto-discovery and {check}",
                tags.join(", ")
            )));
        }
        Ok(sets)
    }

    pub fn manages(&self, set: &VirtualMachineScaleSet) -> bool {
        if self.is_for_open_groups || is_of_open_group(set) {
            return self.is_for_open_groups && is_of_open_group(set);
        }
        let has = |(key, value): (&String, &String)| tag(set, key) == Some(value);
        self.named(set).is_some() || (!self.tags.is_empty() && self.tags.iter().all(has))
    }

    /// Cluster Autoscaler passes over a discovered set with no maximum, so Plimsoll does not take it on unasked.
    pub fn bounds(&self, set: &VirtualMachineScaleSet) -> Result<Bounds, BadBounds> {
        if self.is_for_open_groups {
            return Ok(Bounds::default());
        }
        if let Some(named) = self.named(set) {
            return Ok(Bounds { min: Some(named.min), max: Some(named.max) });
        }
        let read = |key| tag(set, key).map(parse_size).transpose().map_err(|why| BadBounds::Tag(key, why));
        match (read("min")?.or(self.defaults.min), read("max")?.or(self.defaults.max)) {
            (Some(min), Some(max)) if min > max => Err(BadBounds::Reversed { min, max }),
            (_, None) if tag(set, "plimsoll.dev_max-size").is_none() => Err(BadBounds::NoMaximum),
            (min, max) => Ok(Bounds { min, max }),
        }
    }

    fn named(&self, set: &VirtualMachineScaleSet) -> Option<&NamedGroup> {
        self.named.iter().find(|named| named.id.eq_ignore_ascii_case(name(set)))
    }
}

/// Why a scale set's tags give it no usable bounds.
#[derive(Clone, Debug, thiserror::Error)]
pub enum BadBounds {
    #[error("its tag {0} is wrong: {1}")]
    Tag(&'static str, BadValue),
    #[error("its min {min} is above its max {max}; fix those tags")]
    Reversed { min: u32, max: u32 },
    #[error("it has no maximum; give it the tags min and max")]
    NoMaximum,
}

pub fn is_of_open_group(set: &VirtualMachineScaleSet) -> bool {
    tag(set, POOL_TAG).is_some_and(is_pool_name)
}

/// Azure ignores the case of names, and its endpoints vary it.
pub fn key(name: &str) -> Name {
    group_name(&name.to_lowercase())
}
