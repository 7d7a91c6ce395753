//! The pause switch: the annotation `plimsoll.dev/paused` on the status ConfigMap.

use serde::{Deserialize, Serialize};

use crate::{Cluster, GeneralSettings, Kind, Warning};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Pause {
    #[default]
    #[error("scaling is not paused")]
    Running,
    #[error("scale-down is paused by the annotation plimsoll.dev/paused")]
    ScaleDown,
    #[error("all scaling is paused by the annotation plimsoll.dev/paused")]
    All,
}

impl Pause {
    /// Returns whether this value of the switch pauses nothing.
    pub fn is_off(value: &str) -> bool {
        ["", "false"].iter().any(|word| value.trim().eq_ignore_ascii_case(word))
    }
}

impl Cluster {
    /// A value that is not understood pauses scale-down, since whoever wrote it wanted something stopped.
    pub fn pause(&self, general: &GeneralSettings) -> (Pause, Option<Warning>) {
        let key = general.status_map();
        let Some(value) = self.controls.get(&key).and_then(|controls| controls.paused.as_ref()) else {
            let is_unreadable = self.malformed.contains_key(&(Kind::ConfigMap, key));
            return (if is_unreadable { Pause::ScaleDown } else { Pause::Running }, None);
        };
        match value.trim().to_lowercase().as_str() {
            _ if Pause::is_off(value) => (Pause::Running, None),
            "scale-down" => (Pause::ScaleDown, None),
            "all" => (Pause::All, None),
            _ => {
                let message = format!("plimsoll.dev/paused: {value:?} is not scale-down or all; scale-down is paused");
                (Pause::ScaleDown, Some(Warning::new(Kind::ConfigMap, key, message)))
            }
        }
    }
}
