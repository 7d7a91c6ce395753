//! Writes replica counts. A lower count waits for the deletion costs and the status that must go before it.

use std::collections::BTreeMap;

use plimsoll_model::Pause;
use plimsoll_model::autoscaling::Id;
use plimsoll_model::clock::Now;
use plimsoll_pod_scaler::{CostChange, Decisions, Scaler, Verdict};

use super::calls::{Awaited, Calls};
use super::context::PodContext;
use super::statuses;
use super::store::Store;
use crate::outbox::Outbox;
use crate::{ApiError, ApiErrorKind, Outcome, PodCall, PodNotice};

#[derive(Default)]
pub struct Counts {
    /// Why each of these autoscalers may not lower its count in this sync.
    obstacles: BTreeMap<Id, String>,
    /// The counts whose writes the shell skipped in the last sync, and in this one.
    skipped_before: BTreeMap<Id, u32>,
    skipped: BTreeMap<Id, u32>,
}

impl Counts {
    pub fn raise(&mut self, decisions: &Decisions, store: &mut Store, calls: &mut Calls, now: Now, out: &mut Outbox) {
        self.skipped_before = std::mem::take(&mut self.skipped);
        for (index, verdict) in decisions.verdicts.iter().enumerate() {
            if verdict.drives && verdict.desired > verdict.current {
                scale(index, verdict, calls, out);
            }
        }
        for change @ CostChange { pod, uid, cost, .. } in &decisions.costs {
            let call = PodCall::SetDeletionCost { pod: pod.clone(), uid: uid.clone(), cost: *cost };
            calls.make(Awaited::Cost(change.clone()), call, out);
        }
        // The status says that the zero is ours before it is set. Otherwise a crash in between would leave a target
        // that is never woken.
        for verdict in decisions.verdicts.iter().filter(|own| is_lowering(own) && own.desired == 0) {
            let mut verdict = verdict.clone();
            verdict.note_zero(0);
            statuses::write(&verdict.id, Some(&verdict), None, store, calls, now, out);
        }
    }

    pub fn on_cost_failed(&mut self, change: CostChange, error: ApiError, calls: &mut Calls) {
        // A pod that has gone or been replaced needs no cost.
        if matches!(error.kind, ApiErrorKind::NotFound | ApiErrorKind::Conflict) {
            return;
        }
        if change.keeps_busy_pod() {
            let message = format!("busy pod {} cannot be given a deletion cost: {error}", change.pod.name);
            self.obstacles.insert(change.autoscaler, message);
        }
        calls.note_failure(error);
    }

    pub fn on_zero_unrecorded(&mut self, autoscaler: Id, error: &ApiError) {
        let message = format!("the target could not be woken without a record in the status: {error}");
        self.obstacles.insert(autoscaler, message);
    }

    pub fn lower(
        &mut self,
        verdicts: &mut [Verdict],
        scaler: &mut Scaler,
        calls: &mut Calls,
        at: PodContext,
        out: &mut Outbox,
    ) {
        let (mut obstacles, pause) = (std::mem::take(&mut self.obstacles), at.pause());
        for (index, verdict) in verdicts.iter_mut().enumerate().filter(|(_, own)| is_lowering(own)) {
            // The pause may have begun, or the autoscaler gone, while the costs were being written.
            let paused = (pause != Pause::Running).then(|| pause.to_string());
            match obstacles.remove(&verdict.id).or(paused) {
                _ if scaler.autoscaler(&verdict.id).is_none() => {}
                Some(obstacle) => scaler.rescale_failed(verdict, obstacle),
                None => scale(index, verdict, calls, out),
            }
        }
    }

    pub fn on_scaled(
        &mut self,
        verdict: &mut Verdict,
        outcome: Outcome,
        scaler: &mut Scaler,
        now: Now,
        out: &mut Outbox,
    ) {
        let (autoscaler, target, from, to) =
            (verdict.id.clone(), verdict.target.clone(), verdict.current, verdict.desired);
        match outcome {
            Outcome::Written(Ok(())) => {
                let cause = if verdict.cause.is_empty() { "a recent proposal".into() } else { verdict.cause.clone() };
                out.notify(PodNotice::Rescaled { autoscaler, target, from, to, cause }.into());
                scaler.rescaled(verdict, now.wall);
            }
            Outcome::Written(Err(error)) => {
                if to == 0 && error.kind != ApiErrorKind::Uncertain {
                    verdict.note_zero(from);
                }
                scaler.rescale_failed(verdict, format!("cannot scale {target} to {to}: {error}"));
            }
            _ => {
                self.skipped.insert(autoscaler.clone(), to);
                if self.skipped_before.get(&autoscaler) != Some(&to) {
                    out.notify(PodNotice::WouldRescale { autoscaler, target, from, to }.into());
                }
            }
        }
    }
}

fn is_lowering(verdict: &Verdict) -> bool {
    verdict.drives && verdict.desired < verdict.current
}

fn scale(index: usize, verdict: &Verdict, calls: &mut Calls, out: &mut Outbox) {
    let call = PodCall::Scale { target: verdict.target.clone(), from: verdict.current, to: verdict.desired };
    calls.make(Awaited::Scale(index), call, out);
}
