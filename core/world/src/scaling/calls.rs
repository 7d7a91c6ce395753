//! The calls of pod scaling, as the API server carries them out.

use std::time::Duration;

use plimsoll_engine::{ApiError, ApiErrorKind, LivePod, Outcome, PodCall};
use plimsoll_model::autoscaling::{ReadError, Scale, Target};
use plimsoll_model::{DeletionCost, Kind, Name, ObjectKey, Pod, PodPolicy, Workload};

use super::kubelet::with_new_sizes;
use super::{ScalingFact, workload_of};
use crate::World;

impl World {
    pub(crate) fn carry_out_pod_call(&mut self, call: &PodCall, informed_until: Duration) -> Outcome {
        self.answer(call, informed_until).unwrap_or_else(|error| call.failure(error))
    }

    fn answer(&mut self, call: &PodCall, informed_until: Duration) -> Result<Outcome, ApiError> {
        let written = || ScalingFact::Written { call: Box::new(call.clone()), informed_until };
        match call {
            PodCall::ReadScales(targets) => {
                let read = |target: &Target| (target.clone(), self.read_scale(target));
                return Ok(Outcome::Scales(targets.iter().map(read).collect()));
            }
            PodCall::ReadMetrics(queries) => return Ok(Outcome::Metrics(self.read_metrics(queries))),
            // Nothing ran before the world began.
            PodCall::ReadHistory(_) => return Ok(Outcome::History(Ok(Vec::new()))),
            PodCall::ReadPod(key) => {
                let (pod, version) = (self.api.pod(key)?.clone(), self.api.version_of(key));
                return Ok(Outcome::Pod(Ok(Box::new(LivePod { pod, version, restarts_on: Vec::new() }))));
            }
            PodCall::ReadForecasts => return Ok(Outcome::Forecasts(Ok(self.scaling.forecasts.clone()))),
            PodCall::Scale { target, from, to } => {
                let workload = self.scalable(target)?;
                if workload.replicas != *from {
                    return Err(ApiError::new(ApiErrorKind::Conflict, "the replicas have changed"));
                }
                let id = (workload.kind, workload.key.clone());
                self.record_detail(written);
                self.api.edit_workload(&id, |workload| workload.replicas = *to);
            }
            PodCall::SetDeletionCost { pod, uid, cost } => {
                let policy = (*self.pod_with_uid(pod, uid)?.policy).clone();
                let deletion_cost = if *cost == 0 { DeletionCost::Unset } else { DeletionCost::Ours(*cost) };
                self.record_detail(written);
                self.api.edit_pod(pod, |pod| pod.policy = PodPolicy { deletion_cost, ..policy }.into());
            }
            PodCall::Resize { pod: key, uid, version, resources } => {
                let pod = self.pod_with_uid(key, uid)?;
                if self.api.version_of(key) != *version {
                    return Err(ApiError::new(ApiErrorKind::Conflict, "the pod has changed"));
                }
                let resized = with_new_sizes(&pod.resources, resources)?;
                self.record_detail(written);
                self.begin_resize(key, resized);
            }
            PodCall::WriteStatus { autoscaler, uid, status } => {
                self.write_status(autoscaler, uid, status)?;
                self.record_detail(written);
            }
            PodCall::SaveCheckpoint { vpa, checkpoint } => {
                let key = vpa.sibling(&format!("{}-{}", vpa.name, checkpoint.container).into());
                self.put_checkpoint(key, vpa.name.clone(), checkpoint.clone());
            }
            PodCall::DeleteCheckpoint { checkpoint, vpa } => self.delete_checkpoint(checkpoint, vpa),
            PodCall::SaveForecasts(loads) => self.scaling.forecasts.clone_from(loads),
        }
        Ok(Outcome::Written(Ok(())))
    }

    /// Returns the target, if it has a `/scale`.
    pub(super) fn scalable(&self, target: &Target) -> Result<&Workload, ApiError> {
        let found = workload_of(target, &self.api.cluster);
        let found = found.filter(|workload| !matches!(workload.kind, Kind::DaemonSet | Kind::Job));
        found.ok_or_else(|| ApiError::new(ApiErrorKind::NotFound, format!("{target} has no scale")))
    }

    pub(super) fn status_replicas(&self, workload: &Workload) -> u32 {
        self.pods_under(workload).iter().filter(|pod| !pod.is_finished()).count() as u32
    }

    fn read_scale(&self, target: &Target) -> Result<Scale, ReadError> {
        let workload = self.scalable(target).map_err(|error| ReadError::Failed(error.message))?;
        let existing = self.status_replicas(workload);
        Ok(Scale { replicas: workload.replicas, existing, selector: workload.selector.clone() })
    }

    fn pod_with_uid(&self, key: &ObjectKey, uid: &Name) -> Result<&Pod, ApiError> {
        let pod = Some(self.api.pod(key)?).filter(|pod| pod.uid == *uid);
        pod.ok_or_else(|| ApiError::new(ApiErrorKind::Conflict, "the pod has been replaced"))
    }
}
