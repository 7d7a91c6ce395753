//! Which Plimsoll scales each group, as its NodeGroup's `status.controller` records.
//!
//! A Lease excludes only those who share it. NodeGroups belong to no namespace, so every installation sees them, and
//! no tenant can write one. An owner shows that it lives by renewing the record on any one of its groups.

pub mod other_autoscalers;
pub mod waiting;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::core::params::Patch;
use plimsoll_engine::ApiErrorKind;
use plimsoll_model::{Kind, Listing, Name, ObjectKey, Time};
use plimsoll_objects::api_of;
use plimsoll_provider::{Listed, Router};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{Api, Collection, Failure, ObjectRef};
use crate::options::Owner;

/// The cloud is listed at least once a minute, and the record is renewed then if it is this old.
const RENEWAL: Duration = Duration::from_secs(30);
/// A sign of life counts for this long, which allows for a slow loop.
const PRESUMED_ALIVE: Duration = Duration::from_mins(2);
const WRITES_AT_ONCE: usize = 8;
const ATTEMPTS: usize = 3;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    #[serde(flatten)]
    owner: Owner,
    renew_time: Timestamp,
}

/// The resource version and the record of every NodeGroup.
struct Ownership(BTreeMap<Name, (String, Option<Record>)>);

impl Ownership {
    /// Returns `None` without the CRD or the right to it.
    async fn read(api: &Api) -> Result<Option<Self>, Failure> {
        let mut groups = BTreeMap::new();
        let each = |json: &str| groups.extend(serde_json::from_str(json).ok().as_ref().and_then(entry));
        match api.list(&Collection::of(Kind::NodeGroup, None), each).await {
            Ok(()) => Ok(Some(Self(groups))),
            Err(failure) if failure.is_refusal() => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    /// Whether the CRD keeps these records. An old one prunes them, as the schema that anyone may read shows.
    async fn is_kept(&self, api: &Api) -> bool {
        if self.records().next().is_some() {
            return true;
        }
        let path = format!("/openapi/v3/apis/{}", api_of(Kind::NodeGroup).api_version());
        let document = api.find_url(&path).await.ok().flatten().unwrap_or_default();
        document["components"]["schemas"].as_object().into_iter().flatten().any(|(name, schema)| {
            name.ends_with(".NodeGroup") && schema["properties"]["status"]["properties"]["controller"].is_object()
        })
    }

    /// The owners that are alive, with their groups.
    fn owners(&self, now: Time) -> BTreeMap<&Owner, BTreeSet<&Name>> {
        let alive: BTreeSet<_> =
            self.records().filter(|(_, it)| is_recent(it.renew_time.into(), now)).map(|(_, it)| &it.owner).collect();
        let mut owners: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (name, record) in self.records().filter(|(_, record)| alive.contains(&record.owner)) {
            owners.entry(&record.owner).or_default().insert(name);
        }
        owners
    }

    fn records(&self) -> impl Iterator<Item = (&Name, &Record)> {
        self.0.iter().filter_map(|(name, (_, record))| Some((name, record.as_ref()?)))
    }

    /// The groups whose record must name `own` afresh, or with `false` be removed.
    fn changes(&self, own: &Owner, wanted: &BTreeSet<Name>, may_share: bool, now: Time) -> Vec<(Name, bool)> {
        let others = self.owners(now).into_iter().filter(|(owner, _)| *owner != own);
        let theirs: BTreeSet<_> = others.flat_map(|(_, groups)| groups).collect();
        if !may_share && wanted.iter().any(|name| theirs.contains(name)) {
            return Vec::new();
        }
        let (kept, dropped): (BTreeMap<_, _>, _) =
            self.records().filter(|(_, record)| record.owner == *own).partition(|(name, _)| wanted.contains(*name));
        let mut written: Vec<_> =
            wanted.iter().filter(|name| !kept.contains_key(name) && !theirs.contains(name)).collect();
        let age = |record: &Record| now.since(record.renew_time.into()).max(Time::from(record.renew_time).since(now));
        if kept.values().all(|record| age(record) >= RENEWAL) {
            written.extend(kept.keys().next());
        }
        let written = written.into_iter().map(|name| (name.clone(), true));
        written.chain(dropped.into_keys().map(|name| (name.clone(), false))).collect()
    }

    /// It fails with a conflict if the NodeGroup has changed since it was read.
    async fn write(&self, api: &Api, name: &Name, owner: Option<&Owner>, creates: bool) -> Result<(), Failure> {
        let version = match self.0.get(name) {
            Some((version, _)) => json!(version),
            None if creates => {
                serde_json::from_str::<Value>(&create_node_group(api, name).await?)?["metadata"]["resourceVersion"]
                    .clone()
            }
            None => return Ok(()),
        };
        let record = owner.map(|owner| Record { owner: owner.clone(), renew_time: Timestamp::now() });
        let patch = json!({"metadata": {"resourceVersion": version}, "status": {"controller": record}});
        let written: Value = serde_json::from_str(&api.patch(&node_group_status(name), Patch::Merge(&patch)).await?)?;
        if owner.is_some() && written["status"]["controller"].is_null() {
            return Err(Failure::new(404, "the NodeGroup CRD is out of date (`plimsoll crds | kubectl apply -f -`)"));
        }
        Ok(())
    }
}

/// Whether a sign of life still counts. One from far in the future would otherwise count until then.
fn is_recent(written: Time, now: Time) -> bool {
    now.since(written).max(written.since(now)) < PRESUMED_ALIVE
}

pub async fn create_node_group(api: &Api, name: &Name) -> Result<String, Failure> {
    let object =
        json!({"apiVersion": api_of(Kind::NodeGroup).api_version(), "kind": "NodeGroup", "metadata": {"name": name}});
    api.create(&Collection::of(Kind::NodeGroup, None), &object).await
}

pub fn node_group_status(name: &Name) -> ObjectRef {
    ObjectRef::of(Kind::NodeGroup, &ObjectKey::cluster_scoped(name.clone())).subresource("status")
}

fn entry(group: &Value) -> Option<(Name, (String, Option<Record>))> {
    let (metadata, record) = (&group["metadata"], Record::deserialize(&group["status"]["controller"]).ok());
    Some((metadata["name"].as_str()?.into(), (metadata["resourceVersion"].as_str()?.into(), record)))
}

/// The listed groups that this Plimsoll could scale. Every Plimsoll sees every open group, also one that cannot launch
/// for it, and machines without a NodeGroup are nobody's.
pub fn wanted_groups(router: &Router, listing: &Listing) -> BTreeSet<Name> {
    let is_wanted = |name: &&Name| matches!(router.listed_as(name), Some(Listed::Discovered | Listed::Open));
    listing.keys().filter(is_wanted).cloned().collect()
}

/// Becomes the owner of the wanted groups that have none alive, and gives up those that are no longer wanted.
/// Unless it may share, it takes none if another owns any. `creates` tells which groups get a NodeGroup if they lack one.
pub async fn take_groups(
    api: &Api,
    own: &Owner,
    wanted: &BTreeSet<Name>,
    creates: &(impl Fn(&Name) -> bool + Sync),
    may_share: bool,
) -> Result<(), Failure> {
    let mut outcome = Ok(());
    for _ in 0..ATTEMPTS {
        let Some(ownership) = Ownership::read(api).await? else { break };
        let ownership = &ownership;
        let write = |(name, is_ours): (Name, bool)| async move {
            ownership.write(api, &name, is_ours.then_some(own), creates(&name)).await
        };
        let mut changes = ownership.changes(own, wanted, may_share, Timestamp::now().into()).into_iter();
        // The first goes alone. Of two that start together, the one that loses it then takes no other.
        let Some(first) = changes.next() else { return Ok(()) };
        outcome = write(first).await;
        if !outcome.as_ref().is_err_and(|failure| failure.is_refusal() || failure.kind() == ApiErrorKind::Conflict) {
            let rest: Vec<_> = stream::iter(changes).map(write).buffer_unordered(WRITES_AT_ONCE).collect().await;
            outcome = rest.into_iter().fold(outcome, Result::and);
        }
        if !outcome.as_ref().is_err_and(|failure| failure.kind() == ApiErrorKind::Conflict) {
            break;
        }
    }
    outcome
}

#[cfg(test)]
mod tests {
    use plimsoll_model::GeneralSettings;

    use super::*;

    fn owner(namespace: &str) -> Owner {
        Owner::new(&GeneralSettings { namespace: namespace.into(), ..GeneralSettings::default() }, None)
    }

    /// Each record is a group, its owner's namespace, and its age in seconds.
    fn changes(records: &[(&str, &str, i64)], listed: &[&str]) -> Vec<String> {
        let groups = records.iter().map(|(group, namespace, age)| {
            let record = Record { owner: owner(namespace), renew_time: Time::from_seconds(1000 - age).timestamp() };
            (Name::from(*group), (String::new(), Some(record)))
        });
        let wanted = listed.iter().copied().map(Name::from).collect();
        let changes = Ownership(groups.collect()).changes(&owner("own"), &wanted, true, Time::from_seconds(1000));
        changes.into_iter().map(|(name, is_ours)| format!("{}{name}", if is_ours { '+' } else { '-' })).collect()
    }

    #[test]
    fn one_renewal_keeps_all_of_an_owners_groups_and_silence_loses_them() {
        assert_eq!(changes(&[("a", "other", 900), ("b", "other", 60)], &["a", "b", "c"]), ["+c"]);
        assert_eq!(changes(&[("a", "other", 900), ("b", "other", 120)], &["a", "b"]), ["+a", "+b"]);
        assert_eq!(changes(&[("a", "other", -900)], &["a"]), ["+a"], "a clock far ahead holds nothing");
    }

    #[test]
    fn an_owner_renews_one_record_and_gives_up_what_it_no_longer_lists() {
        assert_eq!(changes(&[("a", "own", 900), ("b", "own", 10)], &["a", "b"]), [""; 0]);
        assert_eq!(changes(&[("a", "own", 900), ("b", "own", 60), ("c", "own", 1)], &["a", "b"]), ["+a", "-c"]);
    }
}
