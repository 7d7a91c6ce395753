//! The pods that stand for what ProvisioningRequests, CapacityBuffers and Volcano's PodGroups ask for. They exist only in
//! a plan.

use std::collections::BTreeMap;

use plimsoll_model::{BufferSize, Kind, ObjectKey, Pod, RequestStage, UnqueuedGroup, WaitReason, Warning};

use crate::state::is_expendable;
use crate::{GangPlan, PlanInput, Room};

#[derive(Default)]
pub struct Placeholders {
    pub pods: Vec<Pod>,
    /// Each names an object that holds no room, and why.
    pub warnings: Vec<Warning>,
    /// The PodGroups that more nodes would not help.
    pub barred: Vec<GangPlan>,
    pub buffer_sizes: BTreeMap<ObjectKey, Result<BufferSize, String>>,
}

impl Placeholders {
    pub fn of(input: &PlanInput) -> Self {
        let (cluster, mut all) = (input.cluster, Self::default());
        for request in cluster.provisioning_requests.values() {
            let problem = match input.stage_of(request) {
                RequestStage::Open | RequestStage::Booked(_) => {
                    request.placeholders(cluster).map(|pods| all.pods.extend(pods)).err()
                }
                RequestStage::Foreign => {
                    Some(format!("it is left to another autoscaler, with its class {}", request.class))
                }
                _ => None,
            };
            all.warnings.extend(problem.map(|problem| Warning::new(Kind::ProvisioningRequest, &request.key, problem)));
        }
        if input.settings.scale_up.whole_gangs {
            cluster.unqueued_groups().into_iter().for_each(|group| all.add_unqueued(group, input));
        }
        for (buffer, size) in cluster.buffer_sizes() {
            let size = size.map(|(pod, size)| {
                all.pods.extend((0..size.count).map(|at| pod.as_placeholder(Kind::CapacityBuffer, &buffer.key, at)));
                size
            });
            all.warnings.extend(size.as_ref().err().map(|why| Warning::new(Kind::CapacityBuffer, &buffer.key, why)));
            all.buffer_sizes.insert(buffer.key.clone(), size);
        }
        all
    }

    fn add_unqueued(&mut self, UnqueuedGroup { id, minimum, pods }: UnqueuedGroup, input: &PlanInput) {
        let cause = match pods {
            Err(cause) => cause,
            Ok(pods) if pods.iter().any(|pod| is_expendable(input.settings, pod)) => "its pods are expendable".into(),
            Ok(pods) => match input.history.passed_over.iter().find(|(gang, _)| *gang == id) {
                Some((_, until)) => format!("it stayed Pending when it had room; it is tried again at {until}"),
                None => return self.pods.extend(pods),
            },
        };
        let room = Room::Missing(WaitReason::NotEnqueued { gang: id.clone().into(), cause });
        self.barred.push(GangPlan { id, pods: minimum, is_elastic: false, room, domain: None });
    }
}
