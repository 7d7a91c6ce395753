//! Tells the operator when an autoscaler becomes unable to do its work, and when that ends.

use std::collections::BTreeMap;

use plimsoll_model::autoscaling::{INVALID_SPEC, Id, SCALING_ACTIVE, SCALING_DISABLED};
use plimsoll_model::clock::Moment;
use plimsoll_pod_scaler::Decisions;

use super::store::Store;
use crate::PodNotice;
use crate::outbox::Outbox;

/// The message for each reason and autoscaler.
type Messages = BTreeMap<(&'static str, Id), String>;

#[derive(Default)]
pub struct Troubles {
    reported: Messages,
    /// These are from the last round of sizing, because not every sync has one.
    of_sizes: Messages,
}

impl Troubles {
    pub fn update(&mut self, store: &mut Store, decisions: &Decisions, now: Moment, out: &mut Outbox) {
        if !decisions.sizings.is_empty() {
            let all = decisions.sizings.iter().flat_map(|own| own.conditions.troubles().map(|it| (&own.id, it)));
            self.of_sizes = all.map(|(id, own)| ((own.reason, id.clone()), own.message.clone())).collect();
        }
        self.of_sizes.retain(|(_, id), _| store.scaler.autoscaler(id).is_some_and(|own| own.vertical.is_some()));
        let mut found = self.of_sizes.clone();
        for verdict in &decisions.verdicts {
            let at_zero = verdict.conditions.get(SCALING_ACTIVE).filter(|own| own.reason == SCALING_DISABLED);
            let all = verdict.conditions.troubles().chain(at_zero.filter(|_| verdict.drives));
            found.extend(all.map(|own| ((own.reason, verdict.id.clone()), own.message.clone())));
        }
        for (id, error) in store.invalid.clone() {
            store.warn(&id, INVALID_SPEC, &error.to_string(), now, out);
            found.insert((INVALID_SPEC, id), error.to_string());
        }
        let message = "kube-controller-manager also acts on HPAs, so --hpa=own only observes them";
        found.extend(store.left_to_built_in().map(|id| (("BuiltInControllerRuns", id.clone()), message.into())));

        for (reason, (message, autoscalers)) in by_reason(&found, &self.reported) {
            out.notify(PodNotice::TroubleBegan { reason, autoscalers, message }.into());
        }
        for (reason, (_, autoscalers)) in by_reason(&self.reported, &found) {
            out.notify(PodNotice::TroubleEnded { reason, autoscalers }.into());
        }
        self.reported = found;
    }
}

/// Groups what is in `all` and not in `except` by reason, because one outage touches many autoscalers.
fn by_reason(all: &Messages, except: &Messages) -> BTreeMap<&'static str, (String, Vec<Id>)> {
    let mut groups = BTreeMap::new();
    for ((reason, id), message) in all.iter().filter(|(key, _)| !except.contains_key(key)) {
        groups.entry(*reason).or_insert_with(|| (message.clone(), Vec::new())).1.push(id.clone());
    }
    groups
}
