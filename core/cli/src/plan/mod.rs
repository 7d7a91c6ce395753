//! `plimsoll plan`: what would be done, and why.

mod json;
mod savings;
mod table;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use plimsoll_engine::shut_window;
use plimsoll_inventory::{Group, Inventory};
use plimsoll_model::{Name, OfferingKey, Pause, Settings, Time, Warning};
use plimsoll_planner::{CostSplit, Launch, Plan, PlanInput, Planner, Ranks};
use plimsoll_pod_scaler::Decisions;

use self::savings::Savings;
pub use self::table::describe_room;
use crate::flags::{Flags, hide_controller_flags};
use crate::inputs::{Inputs, Source, pods};
use crate::output::{self, Format};

#[derive(Args)]
#[command(mut_args = hide_controller_flags)]
pub struct PlanArgs {
    #[command(flatten)]
    source: Source,
    /// The form of the answer
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
    /// Repeat until nothing changes, and show the net result
    #[arg(long)]
    settle: bool,
    /// Show every row of the table
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    flags: Flags,
}

/// The inputs, with all that the planner needs beside them.
pub struct Evaluation<'a> {
    pub inputs: &'a Inputs,
    pub settings: &'a Settings,
    pub inventory: Inventory,
    pods: Decisions,
    planner: RefCell<Planner>,
}

impl<'a> Evaluation<'a> {
    pub fn new(inputs: &'a Inputs, settings: &'a Settings) -> Self {
        let inventory = inputs.inventory(settings);
        let pods = inputs.pods.decide(&inputs.cluster, &inventory, None);
        Self { inputs, settings, pods, inventory, planner: RefCell::default() }
    }

    pub fn input(&self) -> PlanInput<'_> {
        let Inputs { cluster, now, .. } = self.inputs;
        PlanInput {
            predicted: &self.pods.predicted,
            ..PlanInput::one_off(cluster, &self.inventory, self.settings, *now)
        }
    }

    /// Returns where the money for the present nodes goes.
    fn costs(&self, plan: &Plan) -> CostSplit {
        let kept: BTreeMap<_, _> = plan.kept.iter().map(|kept| (&kept.node, &kept.reason)).collect();
        let mut planner = self.planner.borrow_mut();
        planner.appraise(&self.input(), &[], &Ranks::new(), |node| kept.get(node).copied()).costs
    }

    /// Returns what an open group launches.
    fn chosen_offering(&self, launch: &Launch) -> Option<OfferingKey> {
        let group = self.inventory.groups.get(&launch.group).filter(|group| group.is_open())?;
        Some(group.offering(&launch.offering)?.key())
    }

    pub fn pause(&self) -> Pause {
        self.inputs.cluster.pause(&self.settings.general).0
    }

    /// If the group's disruption window is shut, a clause that says when it opens.
    pub fn shut_window(&self, group: &Name) -> Option<String> {
        shut_window(self.inventory.groups.get(group)?, self.inputs.now)
    }

    /// When each of the disruption windows that are shut opens.
    fn openings(&self) -> BTreeMap<&Name, Time> {
        let now = self.inputs.now;
        let opening =
            |group: &Group| group.settings.disruption_window.as_ref().filter(|it| !it.is_open(now))?.next_opening(now);
        self.inventory.groups.iter().filter_map(|(name, group)| Some((name, opening(group)?))).collect()
    }

    /// From reading, from the groups, from planning and from autoscalers, each once.
    fn warnings(&self, plan: &Plan) -> Vec<Warning> {
        let mut all: Vec<_> =
            [&self.inputs.warnings, &self.inventory.warnings, &plan.warnings].into_iter().flatten().cloned().collect();
        all.extend(pods::warnings(&self.pods));
        all.sort();
        all.dedup();
        all
    }

    fn prices_are_estimates(&self) -> bool {
        self.inventory.groups.values().any(|group| group.price_is_estimate())
    }
}

struct Timing {
    load: Duration,
    plan: Duration,
}

pub async fn plan(args: PlanArgs) -> Result<()> {
    let options = args.flags.options()?;
    options.all_warnings().for_each(output::warn);
    let began = Instant::now();
    let inputs = args.source.read(&options).await?;
    let load = began.elapsed();
    let evaluation = Evaluation::new(&inputs, &options.settings);
    let input = evaluation.input();
    let plan =
        if args.settle { plimsoll_planner::settle(&input) } else { evaluation.planner.borrow_mut().plan(&input) };
    let timing = Timing { load, plan: began.elapsed() - load };

    let mut out = output::stdout();
    match args.output {
        Format::Json => json::write(&mut out, &evaluation, &plan, timing)?,
        Format::Table => {
            let is_settled = args.settle && options.settings.groups.consolidation;
            let wants_savings =
                (inputs.is_real || inputs.has_inferred_groups) && !is_settled && evaluation.pause() == Pause::Running;
            let savings = (wants_savings && !evaluation.inventory.groups.is_empty()).then(|| Savings::of(&evaluation));
            table::write(&mut out, &evaluation, &plan, savings.as_ref(), args.all)?;
        }
    }
    out.flush()?;
    // The process is about to end, and freeing a large cluster piece by piece would only delay it.
    std::mem::forget((plan, evaluation));
    std::mem::forget(inputs);
    Ok(())
}
