//! Adds up where a run's money went.

use std::time::Duration;

use plimsoll_model::Time;
use plimsoll_planner::CostSplit;
use plimsoll_world::World;

#[derive(Default)]
pub struct Costs {
    sum: CostSplit,
    /// The engine's and the world's time of the last appraisal that was counted.
    counted: (Option<Time>, Duration),
}

impl Costs {
    /// Takes each of the engine's appraisals to stand for the time since the one before.
    pub fn observe(&mut self, world: &World) {
        if let Some((at, hourly)) = world.engine().and_then(|engine| engine.status().costs.as_ref())
            && self.counted.0 != Some(*at)
        {
            self.sum.accrue(hourly, (world.elapsed() - self.counted.1).as_secs_f64() / 3600.0);
            self.counted = (Some(*at), world.elapsed());
        }
    }

    /// The appraisals are only samples, so they are scaled to the cost that the cloud has billed.
    pub fn finish(self, billed: f64) -> CostSplit {
        let mut scaled = CostSplit::default();
        scaled.accrue(&self.sum, billed / self.sum.total().max(1e-9));
        scaled
    }
}
