//! Kubernetes objects to the model, the CRDs, and reading files.
//!
//! Objects are read straight from JSON text into small borrowed structs that skip whatever no
//! decision needs, so no full object is ever built.

mod api;
mod autoscalers;
mod capacity_status;
mod catalog;
mod crd;
mod files;
mod json;
pub mod karpenter;
mod local;
mod marks;
mod translate;

pub use api::{Api, api_of, kind_of, versions_of};
pub use autoscalers::{
    autoscaler_status, checkpoint_object, parse_samples, parse_scale, scaling_api, sized_quantities, sizes_patch,
    translate_scaling, translate_watched,
};
pub use capacity_status::capacity_status;
pub use catalog::{commitment_object, instance_type_object, open_group_object, yaml_document};
pub use crd::{NodeGroupStatus, crds};
pub use files::{Document, Input, InputError, add_manifest_pods};
pub use json::QuantityField;
pub use local::{LocalGroup, local_instance_type, local_node_group};
pub use marks::{apply_marks, apply_nomination, apply_surge};
pub use translate::{Translated, annotations, strip, translate};
