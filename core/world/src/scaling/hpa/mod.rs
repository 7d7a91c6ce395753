//! kube-controller-manager's HPA controller, written plainly. It runs unless `--hpa=own` says that it is off.
//!
//! It shares no code with the pod scaler, so that a prediction is not judged by the arithmetic that made it.

mod history;
mod proposal;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use history::History;
use plimsoll_model::autoscaling::{Autoscaler, Goal, HpaMode, Id, Reported, ScalingKind, Source};
use proposal::{Evaluation, Readings};

use super::ScalingFact;
use crate::World;

const SHORTEST_PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Controller {
    is_running: bool,
    histories: BTreeMap<Id, History>,
}

impl Controller {
    pub fn forget(&mut self, id: &Id) {
        self.histories.remove(id);
    }
}

impl World {
    fn hpas(&self) -> impl Iterator<Item = &Autoscaler> {
        self.autoscalers().filter(|own| own.id.kind == ScalingKind::Hpa)
    }

    fn hpa_period(&self) -> Duration {
        self.shell.settings.pods.sync_period.max(SHORTEST_PERIOD)
    }

    /// The first sync comes after half a period, so that this controller and the engine are not in step.
    pub(super) fn start_hpa_controller(&mut self) {
        let has_work = self.shell.settings.pods.hpa != HpaMode::Own && self.hpas().next().is_some();
        if has_work && !std::mem::replace(&mut self.scaling.hpas.is_running, true) {
            self.after(self.hpa_period() / 2, Self::sync_hpas);
        }
    }

    fn sync_hpas(&mut self) {
        let hpas: Vec<_> = self.hpas().cloned().collect();
        self.scaling.hpas.is_running = !hpas.is_empty();
        if hpas.is_empty() {
            return;
        }
        let (mut queries, mut hpas_by_target) = (BTreeSet::new(), BTreeMap::<_, u32>::new());
        for hpa in &hpas {
            *hpas_by_target.entry(hpa.target.identity()).or_default() += 1;
            let selector = self.scalable(&hpa.target).ok().and_then(|workload| workload.selector.as_ref());
            let metrics = hpa.horizontal.iter().flat_map(|spec| &spec.metrics);
            queries.extend(metrics.filter_map(|metric| metric.source.query(&hpa.id.key.namespace, selector?)));
        }
        let metrics = self.read_metrics(&queries);
        let readings = Readings::of(&metrics);
        // HPAs that share a target all stop.
        for hpa in hpas.iter().filter(|hpa| hpas_by_target.get(&hpa.target.identity()) == Some(&1)) {
            self.sync_hpa(hpa.clone(), &readings);
        }
        self.after(self.hpa_period(), Self::sync_hpas);
    }

    fn sync_hpa(&mut self, mut hpa: Autoscaler, readings: &Readings) {
        let (Ok(workload), Some(spec)) = (self.scalable(&hpa.target), &mut hpa.horizontal) else { return };
        let (id, current, now) = ((workload.kind, workload.key.clone()), workload.replicas, self.elapsed);
        let Some(selector) = workload.selector.as_ref().filter(|_| current > 0 || spec.min == 0) else { return };
        let (namespace, settings) = (&workload.key.namespace, &self.shell.settings.pods);
        let tolerances = spec.behavior.as_ref().map_or([None; 2], |own| [own.down.tolerance, own.up.tolerance]);
        let [down, up] = tolerances.map(|tolerance| tolerance.unwrap_or(settings.tolerance));
        let existing = self.status_replicas(workload);
        let pods = self.api.pods_selected(namespace, selector).collect();
        let evaluation =
            Evaluation { readings, namespace, selector, pods, current, existing, band: 1.0 - down..=1.0 + up };
        let proposals: Vec<_> = spec.metrics.iter().map(|metric| evaluation.propose(metric)).collect();

        let history = self.scaling.hpas.histories.entry(hpa.id.clone()).or_insert_with(|| History::new(current, now));
        let read = spec.metrics.iter().zip(&proposals).filter_map(|(metric, own)| Some((metric, own.as_ref()?)));
        // A metric that cannot be read may be the one that needs the pods, so the others can only add some.
        let largest = read.max_by_key(|(_, proposal)| proposal.replicas);
        let largest = largest.filter(|(_, own)| own.replicas >= current || proposals.iter().all(Option::is_some));
        let (desired, cause) = match largest {
            _ if current < spec.min || current > spec.max => {
                let cause = format!("the count is outside the bounds of {} to {}", spec.min, spec.max);
                (current.max(spec.min).min(spec.max), cause)
            }
            Some((metric, proposal)) => {
                let desired = history.next_count(proposal.replicas, current, spec, settings.downscale_window, now);
                (desired, format!("{} is at {}, with a target of {}", metric.source, proposal.level, metric.goal))
            }
            None => (current, String::new()),
        };
        if desired != current {
            history.note_change(current, desired, now);
            spec.scaled_to_zero = desired == 0;
            let (autoscaler, target) = (hpa.id.clone(), hpa.target.clone());
            self.record_scaling(ScalingFact::RescaledByBuiltIn {
                autoscaler,
                target,
                from: current,
                to: desired,
                cause,
            });
            self.api.edit_workload(&id, |workload| workload.replicas = desired);
        }
        for (metric, proposal) in spec.metrics.iter_mut().zip(proposals) {
            if let Source::External { reported, .. } = &mut metric.source {
                *reported = proposal.map(|proposal| match proposal.level {
                    Goal::AverageValue(milli) => {
                        Reported::Average { milli, raised_from: (desired > current).then_some(current) }
                    }
                    level => Reported::Total(level.amount()),
                });
            }
        }
        self.write_built_in_status(hpa);
    }
}
