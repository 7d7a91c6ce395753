//! `plimsoll simulate` and `plimsoll demo`: the shipping engine on a scenario, in virtual time.

mod costs;
mod figures;
mod json;
mod report;
mod run;
mod scaling;
#[cfg(test)]
mod scaling_tests;
mod scenario;
#[cfg(test)]
mod tests;
mod text;
mod timeline;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use plimsoll_objects::{Input, karpenter};
use rayon::prelude::*;

use self::run::Run;
use self::scenario::{KINDS, Scenario};
use crate::flags::{Flags, hide_outside_flags};
use crate::inputs::GROUPS_ARE_IN_FILES;
use crate::output::{self, Format};

const DEMO: &[u8] = include_bytes!("demo.yaml");

#[derive(Args)]
pub struct SimulateArgs {
    /// Files or directories, or - for standard input: manifests, and a Scenario with their load and faults
    #[arg(required_unless_present = "files", value_name = "SCENARIO")]
    paths: Vec<PathBuf>,
    /// The same as a SCENARIO, and read after those; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// List every decision, with its reason
    #[arg(long)]
    timeline: bool,
    #[command(flatten)]
    common: DemoArgs,
}

#[derive(Args)]
#[command(mut_args = hide_outside_flags)]
pub struct DemoArgs {
    /// Also write a page of charts and decisions
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Run again with these flags added, and show the results side by side; may be repeated
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    compare: Vec<String>,
    /// The form of the answer
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    flags: Flags,
}

pub fn simulate(args: SimulateArgs) -> Result<()> {
    let paths = [args.paths, args.files].concat();
    args.common.show(Input::read(&paths, &[&KINDS[..], &karpenter::KINDS].concat())?, args.timeline)
}

pub fn demo(args: DemoArgs) -> Result<()> {
    args.show(Input::from_bytes("demo", DEMO, &KINDS)?, true)
}

impl DemoArgs {
    fn show(&self, input: Input, with_timeline: bool) -> Result<()> {
        let options = self.flags.options()?;
        options.all_warnings().chain(options.unread_group_flags(GROUPS_ARE_IN_FILES)).for_each(output::warn);
        let scenario = Scenario::new(input, &self.flags, &self.compare)?;
        scenario.warnings.iter().for_each(output::warn_about);
        // A path that cannot be written should not cost a long run first.
        let cannot_write = |path: &PathBuf| format!("cannot write the report to {}", path.display());
        let create = |path| File::create(path).with_context(|| cannot_write(path)).map(|file| (path, file));
        let report = self.report.as_ref().map(create).transpose()?;

        let runs = play_all(&scenario)?;
        if let Some((path, mut file)) = report {
            file.write_all(report::page(&scenario, &runs).as_bytes()).with_context(|| cannot_write(path))?;
        }
        let mut out = output::stdout();
        match self.output {
            Format::Json => json::write(&mut out, &scenario, &runs)?,
            Format::Table => text::write(&mut out, &scenario, &runs, with_timeline)?,
        }
        Ok(out.flush()?)
    }
}

/// The progress bar shows only where standard error is a terminal.
fn play_all(scenario: &Scenario) -> Result<Vec<Run<'_>>> {
    let bar = ProgressBar::new(scenario.duration.as_millis() as u64 * scenario.variants.len() as u64);
    bar.set_style(ProgressStyle::with_template("simulating {bar:40} {percent:>3}%, {eta} left")?);
    let play = |variant| run::play(scenario, variant, |elapsed| bar.inc(elapsed.as_millis() as u64));
    let runs = scenario.variants.par_iter().map(play).collect();
    bar.finish_and_clear();
    Ok(runs)
}
