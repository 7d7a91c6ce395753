//! Cluster Autoscaler's objects for spare capacity and for limits, and the placeholder pods that hold room.

mod buffer;
mod conditions;
mod quota;

use std::fmt::Display;

pub use buffer::*;
pub use conditions::*;
pub use quota::*;
use serde::{Deserialize, Serialize};

use crate::{Cluster, Kind, ObjectKey, Owner, Pod, PodTemplate, Shared};

/// A PodTemplate object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedTemplate {
    pub key: ObjectKey,
    pub generation: u64,
    pub template: PodTemplate,
}

impl Cluster {
    /// Fails with a sentence for the status of whatever names the template.
    pub fn pod_from_template(&self, key: &ObjectKey) -> Result<Pod, String> {
        match (self.pod_templates.get(key), self.malformed.get(&(Kind::PodTemplate, key.clone()))) {
            (Some(own), _) => Ok(self.admit(key.clone(), &own.template)),
            (None, Some(malformed)) => Err(format!("PodTemplate {} cannot be read: {}", key.name, malformed.message)),
            (None, None) => Err(format!("PodTemplate {} is not found", key.name)),
        }
    }
}

impl Pod {
    /// Returns a copy that holds room for an object. Its name has slashes, so no real pod has it.
    pub fn as_placeholder(&self, kind: Kind, object: &ObjectKey, index: impl Display) -> Pod {
        let owner = Shared::new(Owner { kind: kind.as_str().into(), name: object.name.clone() });
        let key = object.sibling(&format!("{}/{}/{index}", kind.as_str(), object.name).into());
        Pod { key, owner: Some(owner.clone()), predicted_by: Some(owner), ..self.clone() }
    }

    /// Returns the ProvisioningRequest, CapacityBuffer or PodGroup for which this pod only holds room.
    pub fn placeholder_of(&self) -> Option<(Kind, ObjectKey)> {
        let owner = self.predicted_by.as_ref()?;
        let kind = [Kind::ProvisioningRequest, Kind::CapacityBuffer, Kind::VolcanoPodGroup]
            .into_iter()
            .find(|kind| owner.kind == kind.as_str())?;
        Some((kind, self.key.sibling(&owner.name)))
    }
}
