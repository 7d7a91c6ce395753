//! The ConfigMaps that steer the autoscaler.

use std::collections::BTreeMap;
use std::fmt::Display;

use plimsoll_model::{Controls, Kind, Object, ObjectKey, Pause, keys};
use serde_saphyr::DuplicateKeyPolicy;

use super::annotations::PAUSED;
use super::mistakes::attempted_pause;
use super::{Metadata, View};
use crate::json::{Problem, Result, Scalar, views};

views! {
    pub(super) struct ConfigMapView<'a> {
        metadata: Metadata<'a>,
        data: Data<'a>,
    }

    struct Data<'a> {
        priorities: Scalar<'a>,
    }
}

impl View for ConfigMapView<'_> {
    fn metadata(&self) -> &Metadata<'_> {
        &self.metadata
    }

    fn translate(&self, _: Kind, key: ObjectKey) -> Result<Object> {
        let priorities =
            if key.name == keys::PRIORITY_EXPANDER_MAP { priorities(&self.data.priorities)? } else { Vec::new() };
        let paused = self.metadata.annotations.get(PAUSED).map(|value| value.to_string());
        // Whoever wrote it wanted something stopped, and a status ConfigMap that cannot be read pauses scale-down.
        if paused.as_deref().is_none_or(Pause::is_off)
            && key.name != keys::PRIORITY_EXPANDER_MAP
            && let Some(attempt) = attempted_pause(&self.metadata)
        {
            let message = format!(
                "{attempt} is not the pause switch; did you mean the annotation {PAUSED}? \
                 On the status ConfigMap it pauses scale-down until it is removed"
            );
            return Err(Problem::new("", message));
        }
        Ok(Object::Controls(Controls { key, paused, priorities }))
    }
}

/// Returns the priorities, lowest first. Some installers quote the numbers, and a number may be given twice.
fn priorities(yaml: &str) -> Result<Vec<(i64, Vec<String>)>> {
    let refusal = |cause: &dyn Display| {
        Problem::new("data.priorities", format!("must map numbers to lists of regular expressions: {cause}"))
    };
    let options = serde_saphyr::options! { with_snippet: false, duplicate_keys: DuplicateKeyPolicy::LastWins };
    let tiers: Option<BTreeMap<String, Option<Vec<String>>>> =
        serde_saphyr::from_str_with_options(yaml, options).map_err(|error| refusal(&error))?;
    let tier = |(key, patterns): (String, Option<_>)| match serde_saphyr::from_str(&key) {
        Ok(priority) => Ok((priority, patterns.unwrap_or_default())),
        Err(_) => Err(refusal(&format_args!("{key:?} is not a whole number"))),
    };
    let mut tiers = tiers.into_iter().flatten().map(tier).collect::<Result<Vec<_>>>()?;
    tiers.sort();
    Ok(tiers)
}
