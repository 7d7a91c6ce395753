//! Notices other autoscalers: a Cluster Autoscaler by the status ConfigMap that it rewrites in every loop, and another
//! Plimsoll by the NodeGroups that it owns.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use plimsoll_model::{CloudError, CloudErrorKind, GeneralSettings, Kind, Listing, Name, ObjectKey, OpenGroups, Time};
use serde_json::Value;

use super::{Ownership, is_recent};
use crate::api::{Api, Failure, ObjectRef};
use crate::options::Owner;
use crate::status_map::{LAST_UPDATED, SIGNATURE, STATUS_KEY};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OtherAutoscaler {
    pub is_plimsoll: bool,
    /// Its status ConfigMap, as `NAMESPACE/NAME`.
    pub config_map: String,
    /// Its groups' names or ids, in lower case. It is `None` while it starts and has not said which are its own.
    groups: Option<BTreeSet<String>>,
}

/// Looks at the NodeGroups, at Plimsoll's own status ConfigMap and at the usual one, which GKE's and AKS's autoscalers
/// also write.
pub async fn find_other_autoscalers(
    api: &Api,
    general: &GeneralSettings,
    own: &Owner,
) -> Result<Vec<OtherAutoscaler>, CloudError> {
    let unchecked = |what: &str, failure: Failure| {
        CloudError::new(CloudErrorKind::Conflict, format!("cannot check {what} for another autoscaler: {failure}"))
    };
    let now = jiff::Timestamp::now().into();
    let ownership = Ownership::read(api).await.map_err(|failure| unchecked("the NodeGroups", failure))?;
    let others = ownership.iter().flat_map(|ownership| ownership.owners(now)).filter(|(owner, _)| *owner != own);
    let mut others: Vec<_> = others
        .map(|(owner, groups)| OtherAutoscaler {
            is_plimsoll: true,
            config_map: owner.config_map.clone(),
            groups: Some(groups.into_iter().map(|name| name.to_string()).collect()),
        })
        .collect();
    let counts = |other: &OtherAutoscaler| !other.is_plimsoll || other.config_map != own.config_map;
    let places = [general, &GeneralSettings::default()].map(GeneralSettings::status_map);
    for key in BTreeSet::from(places) {
        match api.find(&ObjectRef::of(Kind::ConfigMap, &key)).await {
            Ok(map) => {
                let Some(other) = map.and_then(|map| OtherAutoscaler::writer_of(&key, &map, now)).filter(counts) else {
                    continue;
                };
                // With no NodeGroups to settle it, the Plimsoll that writes the usual ConfigMap goes first.
                let is_settled = match &ownership {
                    Some(ownership) if other.is_plimsoll => ownership.is_kept(api).await,
                    _ => false,
                };
                others.extend((!is_settled).then_some(other));
            }
            Err(failure) if failure.is_refusal() => {}
            Err(failure) => return Err(unchecked(&format!("ConfigMap {key}"), failure)),
        }
    }
    Ok(others)
}

impl OtherAutoscaler {
    /// The live autoscaler that wrote this ConfigMap's status.
    pub fn writer_of(key: &ObjectKey, map: &Value, now: Time) -> Option<Self> {
        let status = map["data"][STATUS_KEY].as_str()?;
        let written = parse_go_time(map["metadata"]["annotations"][LAST_UPDATED].as_str()?)?;
        let is_plimsoll = status.starts_with(SIGNATURE);
        // Both the YAML of 1.30 and the text before it give each group a line that starts with its name.
        let status = status.to_lowercase();
        let names = status.lines().filter_map(|line| line.trim_start_matches([' ', '-']).strip_prefix("name:"));
        let groups: BTreeSet<_> = names.map(|name| name.trim_matches([' ', '"', '\'']).to_owned()).collect();
        let is_starting = groups.is_empty() && status.contains("initializing");
        is_recent(written, now).then(|| Self {
            is_plimsoll,
            config_map: key.to_string(),
            groups: (!is_starting).then_some(groups),
        })
    }

    pub fn controls(&self, name: &str, id: &str) -> bool {
        self.groups.as_ref().is_none_or(|groups| groups.contains(name) || groups.contains(&id.to_lowercase()))
    }
}

impl fmt::Display for OtherAutoscaler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let map = &self.config_map;
        if self.is_plimsoll {
            write!(f, "another Plimsoll controls it, the one whose status is in ConfigMap {map}")?;
        } else {
            write!(f, "a live Cluster Autoscaler controls it, as ConfigMap {map} shows")?;
        }
        f.write_str("; stop that one or take the group from it, or run this one with --dry-run")
    }
}

/// Maps each listed group that one of them controls to that autoscaler.
pub fn other_autoscalers_by_group(others: &[OtherAutoscaler], listing: &Listing) -> BTreeMap<Name, OtherAutoscaler> {
    let held = listing.iter().filter_map(|(name, group)| {
        let id = group.as_ref().map_or(name, |group| &group.id);
        Some((name.clone(), others.iter().find(|other| other.controls(name, id))?.clone()))
    });
    held.collect()
}

/// Warns of each open group that copies another autoscaler's group, unless taints keep their pods apart.
pub fn warn_of_rivals(others: &[OtherAutoscaler], open: &OpenGroups, listing: &mut Listing) {
    for (name, spec) in open.iter().filter(|(_, spec)| spec.taints.is_empty()) {
        let Some(like) = &spec.like else { continue };
        let id = listing.get(like).and_then(|group| group.as_ref().ok()).map_or(like, |group| &group.id);
        let rival = others.iter().find(|other| other.controls(like, id));
        if let (Some(rival), Some(Ok(group))) = (rival, listing.get_mut(name)) {
            group.warnings.push(format!(
                "the autoscaler that writes ConfigMap {} grows {like}, which it copies, so both may buy for the same \
                 pods; stop that one, or give this group a taint",
                rival.config_map
            ));
        }
    }
}

/// Reads `2026-01-02 15:04:05.123456789 +0000 UTC`, whatever follows the offset.
fn parse_go_time(text: &str) -> Option<Time> {
    let mut words = text.split(' ');
    format!("{}T{}{}", words.next()?, words.next()?, words.next()?).parse().ok()
}

#[cfg(test)]
mod tests {
    use plimsoll_model::{CloudGroup, Effect, OpenSpec, Taint};
    use serde_json::json;

    use super::*;

    fn other(status: &str, now: &str) -> Option<OtherAutoscaler> {
        let annotations = json!({LAST_UPDATED: "2026-01-02 16:04:05.123456789 +0100 CET m=+31.5"});
        let map = json!({"metadata": {"annotations": annotations}, "data": {"status": status}});
        OtherAutoscaler::writer_of(&ObjectKey::new("kube-system", "status"), &map, now.parse().unwrap())
    }

    #[test]
    fn another_autoscaler_controls_the_groups_that_it_names_in_either_format() {
        for status in ["nodeGroups:\n- name: Web-A\n  health: {}\n", "NodeGroups:\n  Name:        web-a\n"] {
            let other = other(status, "2026-01-02T15:05:00Z").unwrap();
            assert!(other.controls("a", "WEB-a") && !other.controls("web", "web"), "{status}");
        }
        assert!(other("autoscalerStatus: Initializing\n", "2026-01-02T15:05:00Z").unwrap().controls("any", "any"));
        assert!(!other("autoscalerStatus: Running\n", "2026-01-02T15:05:00Z").unwrap().controls("any", "any"));
    }

    #[test]
    fn an_open_group_is_warned_when_another_autoscaler_grows_the_group_that_it_copies() {
        let others = [other("- name: Web-A\n", "2026-01-02T15:05:00Z").unwrap()];
        let like = |name: &str| OpenSpec { like: Some(name.into()), ..OpenSpec::default() };
        let apart = OpenSpec { taints: vec![Taint::new("apart", "", Effect::NoSchedule)], ..like("web") };
        let open = [("apart".into(), apart), ("free".into(), like("db")), ("rival".into(), like("web"))].into();
        let group = |(name, id): (&str, &str)| (name.into(), Ok(CloudGroup { id: id.into(), ..CloudGroup::default() }));
        let mut listing: Listing = [("apart", ""), ("free", ""), ("rival", ""), ("web", "Web-A")].map(group).into();
        warn_of_rivals(&others, &open, &mut listing);
        assert_eq!(Vec::from_iter(listing.values().flatten().map(|group| group.warnings.len())), [0, 0, 1, 0]);
    }

    #[test]
    fn an_old_status_is_no_live_autoscaler_and_plimsolls_is_told_by_its_signature() {
        assert_eq!(other("- name: web\n", "2026-01-02T15:06:06Z"), None);
        assert!(other(&format!("{SIGNATURE}- name: web\n"), "2026-01-02T15:05:00Z").unwrap().is_plimsoll);
    }
}
