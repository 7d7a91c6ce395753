//! The autoscaler's marks, as they show on a Node.

use plimsoll_engine::{ApiError, ApiErrorKind};
use plimsoll_model::{Effect, Marks, Name, Node, Object, Stage, keys};

use super::Api;
use crate::controllers::{set_cordon, set_taint};

impl Api {
    pub fn mark(&mut self, name: &Name, uid: &Name, wanted: Marks) -> Result<Node, ApiError> {
        let found = self.cluster.nodes.get(name).filter(|node| node.uid == *uid);
        let mut node = found.cloned().ok_or_else(|| ApiError::new(ApiErrorKind::NotFound, "no such node"))?;
        let had = node.marks;

        let is_draining = matches!(wanted.stage, Stage::Draining(_) | Stage::Abandoned);
        set_taint(&mut node, keys::TO_BE_DELETED_TAINT, Effect::NoSchedule, is_draining);
        set_taint(&mut node, keys::DELETION_CANDIDATE_TAINT, Effect::PreferNoSchedule, wanted.soft_taint);
        for (key, level) in keys::FILL_ORDER_TAINTS.into_iter().zip(1..) {
            set_taint(&mut node, key, Effect::PreferNoSchedule, wanted.fill_order >= level);
        }

        let others_cordoned = node.cordoned && !had.cordon;
        set_cordon(&mut node, wanted.cordon || others_cordoned);

        let label = keys::EXCLUDE_FROM_LOAD_BALANCERS;
        let others_excluded = node.labels.get(label).is_some() && !had.lb_excluded;
        if !others_excluded && wanted.lb_excluded != had.lb_excluded {
            let without = node.labels.filtered(|key, _| key != label);
            node.labels = if wanted.lb_excluded { without.with(label, "true") } else { without };
        }

        node.marks = Marks {
            cordon: wanted.cordon && !others_cordoned,
            lb_excluded: wanted.lb_excluded && !others_excluded,
            ..wanted
        };
        self.put(Object::Node(node.clone()));
        Ok(node)
    }
}
