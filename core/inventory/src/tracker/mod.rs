//! Keeps the inventory current.

mod availability;
mod one_off;
mod overlay;
mod queries;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use overlay::Overlay;
use plimsoll_model::clock::{Moment, Now};
use plimsoll_model::{
    Change, CloudError, CloudErrorKind, CloudWrite, Cluster, FailureScope, LaunchFailure, Name, Node, NodeClaim,
    NodeState, Settings,
};

use crate::backoffs::{Backoffs, FailedLaunch, LaunchError};
use crate::claims::{Claims, Evidence, Orphans, may_have_unmatched_node};
use crate::groups::Catalog;
use crate::interruptions::Interruptions;
use crate::nodes::{Boots, Departures, Features, Membership, Risks, WorkloadFeatures, find_drift, settled_state};
use crate::warnings::ObjectWarnings;
use crate::{Cloud, Effects, Group, Intent, Inventory, Offerings, Restart, SavedInventory, WriteResult};

/// What a group's nodes are taken to need, until one has been timed.
const QUICK_BOOT: Duration = Duration::from_mins(1);

/// What a refresh reads besides the cloud. The settings must be the same each time.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub cluster: &'a Cluster,
    pub settings: &'a Settings,
    pub now: Now,
    pub intent_of: &'a dyn Fn(&Node) -> Intent,
}

#[derive(Default)]
pub struct Tracker {
    inventory: Inventory,
    catalog: Catalog,
    /// The catalog's revision that the inventory's groups were copied from.
    copied_revision: u64,
    claims: Claims,
    orphans: Orphans,
    boots: Boots,
    departures: Departures,
    risks: Risks,
    backoffs: Backoffs,
    interruptions: Interruptions,
    /// Each group's offerings as they now are, with what they were made from.
    offerings: BTreeMap<Name, (Overlay, Offerings)>,
    workload_features: WorkloadFeatures,
    object_warnings: ObjectWarnings,
    /// The groups that have nodes on their way.
    growing: BTreeSet<Name>,
    has_failed_launch: bool,
}

impl Tracker {
    /// Every change to the cluster after the first refresh must come here, before `cluster` shows it.
    pub fn note_change(&mut self, change: &Change, cluster: &Cluster) {
        self.catalog.note_change(change, cluster);
        self.workload_features.note_change(change, cluster);
        self.object_warnings.note_change(change);
    }

    /// Brings the inventory up to date.
    pub fn refresh(&mut self, inputs: Inputs, cloud: &mut Cloud, out: &mut dyn Effects) {
        let Inputs { cluster, settings, now, .. } = inputs;
        let (mut news, mut ids) = (std::mem::take(&mut cloud.news), cloud.ids);
        let (listing, mut warnings) = (cloud.listing(), Vec::new());
        if news.has_new_definitions {
            self.catalog.invalidate();
        }
        self.catalog.describe(cluster, listing, settings);

        let mut seen = Membership::new(cluster, listing, &self.catalog, inputs.intent_of);
        self.departures.vanished.extend(news.vanished.drain(..));
        self.departures.find_vanished(&mut seen, listing, now.at, out);
        self.assess_nodes(&mut seen, inputs);
        // What is learned from the ready nodes may show that others still lack something.
        if self.catalog.learn(seen.ready_nodes(), cluster, listing, settings, now.wall) {
            self.assess_nodes(&mut seen, inputs);
        }
        self.orphans.find(&seen.nodes, listing, &self.inventory);
        warnings.extend(self.orphans.warnings());
        self.departures.give_up_on_overdue(&mut seen, inputs, &mut warnings, out);
        seen.apply_intents();
        self.interruptions.observe(&self.inventory, &seen.nodes, now.at);
        self.copy_descriptions();

        let evidence = Evidence { inputs, catalog: &self.catalog, seen: &seen, orphans: &self.orphans };
        self.claims.match_up(news, listing, &mut ids, evidence);
        self.claims.advance(evidence, &mut self.backoffs, &mut warnings, out);
        self.claims.publish(evidence, &mut self.inventory);
        self.boots.advance(&seen.nodes, &self.inventory, &mut self.backoffs, inputs, out);
        self.has_failed_launch = self.backoffs.advance(&self.inventory.groups, &settings.scale_up, now, out);
        self.complete(&seen, warnings, inputs, cloud, out);
        self.inventory.apply_commitments(cluster);
        find_drift(&seen, &self.catalog, inputs, &mut self.inventory);
        self.risks.assess(&seen, now, &mut self.inventory);
        cloud.ids = ids;
    }

    fn assess_nodes(&self, seen: &mut Membership, inputs: Inputs) {
        let features = Features::new(inputs.cluster, &self.catalog.topology_keys, &self.workload_features);
        for own in &mut seen.nodes {
            (own.state, own.startup) = (settled_state(own, inputs.cluster, &inputs.settings.health), None);
            if matches!(own.state, NodeState::Ready | NodeState::Unready) {
                let group = own.group.map(|index| &self.catalog[index].group);
                self.boots.assess(own, group, &features, inputs, &self.inventory);
            }
        }
    }

    fn copy_descriptions(&mut self) {
        if std::mem::replace(&mut self.copied_revision, self.catalog.revision) != self.catalog.revision {
            self.inventory.groups =
                self.catalog.iter().map(|own| (own.group.name.clone(), own.group.clone())).collect();
            self.boots.times.retain(|group, _| self.catalog.index_of(group).is_some());
            self.offerings.retain(|group, _| self.catalog.index_of(group).is_some());
            self.orphans.note_prices(&self.catalog);
        }
    }

    /// Withdraws requests that were given up, and deletes instances that have failed or are overdue. `watched` is how
    /// long the watches have been current, or `None` if no running instance may be deleted.
    pub fn clean_up(
        &mut self,
        watched: Option<Duration>,
        cluster: &Cluster,
        cloud: &mut Cloud,
        now: Now,
        out: &mut dyn Effects,
    ) {
        self.claims.clean_up(&self.inventory, watched, cluster, cloud, now, out);
    }

    /// Deletes the machines of these claims of one group, as far as they were launched too lately to have a Node that the
    /// watch has yet to show. Returns how many.
    pub fn give_back(
        &self,
        group: &Group,
        claims: &[&NodeClaim],
        cluster: &Cluster,
        cloud: &mut Cloud,
        now: Now,
        out: &mut dyn Effects,
    ) -> usize {
        if may_have_unmatched_node(group, cluster, now) {
            return 0;
        }
        let young = self.boot_time(&group.name).unwrap_or(QUICK_BOOT) / 3;
        self.claims.give_back(group, claims, young, cloud, now, out)
    }

    pub fn on_write_result(&mut self, result: &WriteResult, now: Moment) {
        match (&result.write, &result.result) {
            (CloudWrite::Withdraw { .. } | CloudWrite::Cancel(_), _) => {
                self.claims.on_withdrawn(&result.group, result.result.as_ref().err());
            }
            // A launcher reports the failures of single offerings in its listing, so this one is the whole group's.
            (_, Err(error)) if result.failures >= tries_allowed(error) => {
                if let Some(offering) = result.claims.first().map(|claim| claim.offering.clone()) {
                    let error =
                        LaunchError::Refused(LaunchFailure { error: error.clone(), scope: FailureScope::Group });
                    self.backoffs.report(FailedLaunch { group: result.group.clone(), offering, error, asked: now });
                }
            }
            _ => {}
        }
    }

    /// Measures the boot time of those of the groups that were just `bought` from and had nothing on its way.
    pub fn time_launches(&mut self, bought: &[Name], now: Moment) {
        self.boots.time_launches(&self.growing, bought, now);
    }

    pub fn save(&mut self, cloud: &Cloud, now: Now) -> SavedInventory {
        let own_targets = crate::bounded(cloud.own_targets.iter().map(|(group, target)| (group.clone(), *target)));
        let (learned, orders) = (self.catalog.learned.clone(), cloud.orders.save());
        let mut saved = SavedInventory { learned, own_targets, orders, ..SavedInventory::default() };
        self.backoffs.save(&mut saved, now);
        self.boots.save(&mut saved);
        self.claims.save(&mut saved, cloud, now);
        self.departures.save(&mut saved, now);
        self.interruptions.save(&mut saved, now);
        self.risks.save(&mut saved, now);
        self.orphans.save(&mut saved);
        saved
    }

    /// Takes over from an earlier process. It must come before the first refresh.
    pub fn restore(
        &mut self,
        saved: &SavedInventory,
        restart: Restart,
        cloud: &mut Cloud,
        settings: &Settings,
        now: Now,
    ) {
        (cloud.own_targets, cloud.ids) = (saved.own_targets.clone(), saved.claims.last_id);
        if restart.is_recent {
            cloud.orders.restore(&saved.orders, now.at);
        }
        self.catalog.learned = saved.learned.clone();
        self.backoffs.restore(saved, &settings.scale_up, now);
        self.boots.restore(saved);
        self.claims.restore(saved, restart, settings, now);
        self.departures.restore(saved, now);
        self.interruptions.restore(saved, now);
        self.risks.restore(saved, now);
        self.orphans.restore(saved);
    }
}

/// Returns how many requests in a row may fail with this error before the offering is backed off.
fn tries_allowed(error: &CloudError) -> u32 {
    match error.kind {
        CloudErrorKind::Conflict | CloudErrorKind::Throttled(_) => 5,
        CloudErrorKind::Uncertain => 3,
        _ => 1,
    }
}
