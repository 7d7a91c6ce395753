//! One HPA's stabilisation windows and rate limits.

use std::time::Duration;

use plimsoll_model::autoscaling::{Horizontal, Policy, Rules, Select, Step};

const DEFAULT_PERIOD: Duration = Duration::from_secs(15);
const DOUBLING: Policy = Policy { step: Step::Percent(100), period: DEFAULT_PERIOD };
const FOUR_PODS: Policy = Policy { step: Step::Pods(4), period: DEFAULT_PERIOD };
/// The API allows no policy a longer period.
const LONGEST_PERIOD: Duration = Duration::from_mins(30);

pub struct History {
    proposals: Vec<(Duration, u32)>,
    /// Each entry has the number of replicas that were added, which is negative for a removal.
    changes: Vec<(Duration, f64)>,
}

impl History {
    /// The count that the controller first sees is taken for a proposal.
    pub fn new(replicas: u32, now: Duration) -> Self {
        Self { proposals: vec![(now, replicas)], changes: Vec::new() }
    }

    pub fn note_change(&mut self, from: u32, to: u32, now: Duration) {
        self.changes.retain(|(at, _)| now - *at < LONGEST_PERIOD);
        self.changes.push((now, f64::from(to) - f64::from(from)));
    }

    /// Records the proposal, and returns the count that it leads to.
    pub fn next_count(
        &mut self,
        proposal: u32,
        current: u32,
        spec: &Horizontal,
        default_down_window: Duration,
        now: Duration,
    ) -> u32 {
        let windows = spec.behavior.as_ref().map_or([None; 2], |own| [own.up.window, own.down.window]);
        let (up_window, down_window) = (windows[0].unwrap_or_default(), windows[1].unwrap_or(default_down_window));
        self.proposals.retain(|(at, _)| now - *at < up_window.max(down_window));
        let within = |window| self.proposals.iter().filter(move |(at, _)| now - *at < window).map(|(_, count)| *count);
        let (lowest, highest) =
            (within(up_window).fold(proposal, u32::min), within(down_window).fold(proposal, u32::max));
        self.proposals.push((now, proposal));
        let count = match &spec.behavior {
            None => highest.min(current.saturating_mul(2).max(4)),
            Some(behavior) if lowest > current => {
                let allowed = self.allowed(&behavior.up, &[FOUR_PODS, DOUBLING], 1.0, current, now);
                lowest.min(current.saturating_add(allowed))
            }
            Some(behavior) if highest < current => {
                highest.max(current.saturating_sub(self.allowed(&behavior.down, &[DOUBLING], -1.0, current, now)))
            }
            Some(_) => current,
        };
        count.max(spec.min).min(spec.max)
    }

    /// Returns by how many replicas the rules let the count move now. `sign` is 1 for up and -1 for down.
    fn allowed(&self, rules: &Rules, defaults: &[Policy], sign: f64, current: u32, now: Duration) -> u32 {
        let policies = if rules.policies.is_empty() { defaults } else { &rules.policies };
        let moves = policies.iter().map(|policy| {
            let recent = self.changes.iter().filter(|(at, _)| now - *at < policy.period);
            let at_period_start = recent.fold(f64::from(current), |count, (_, added)| count - added);
            let step = match policy.step {
                Step::Pods(pods) => f64::from(pods),
                Step::Percent(percent) => (at_period_start * f64::from(percent) / 100.0).ceil(),
            };
            (step + sign * (at_period_start - f64::from(current))) as u32
        });
        match rules.select {
            Select::Max => moves.max(),
            Select::Min => moves.min(),
            Select::Disabled => None,
        }
        .unwrap_or(0)
    }
}
