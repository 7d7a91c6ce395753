//! The flags of `run`, which most other commands take too.

#[cfg(test)]
mod manual;
mod options;
mod spelling;
mod table;
#[cfg(test)]
mod tests;
mod values;

use anyhow::{Result, bail, ensure};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use plimsoll_model::Settings;

pub use self::options::*;
pub use self::spelling::*;
use self::table::{Effect, Flag, Form, SECTIONS, Section};

/// The flags that were given, in the table's order, with their values.
#[derive(Clone, Default)]
pub struct Flags(Vec<(&'static Flag, Vec<String>)>);

/// A flag that cannot be used. It ends the process with status 2, like any other mistake of usage.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadFlag(pub String);

impl Flags {
    pub fn options(&self) -> Result<Options> {
        self.apply(Options::default())
    }

    /// `base`, changed by the flags that were given.
    pub fn tuning_over(&self, base: Settings) -> Result<Settings> {
        Ok(self.apply(Options { settings: base, ..Options::default() })?.settings)
    }

    fn apply(&self, mut options: Options) -> Result<Options> {
        for (flag, values) in &self.0 {
            for value in values {
                flag.apply(&mut options, value).map_err(|error| BadFlag(format!("--{}: {error}", flag.name)))?;
            }
        }
        self.check_together().map_err(|error| BadFlag(error.to_string()))?;
        Ok(options)
    }

    fn check_together(&self) -> Result<()> {
        let given = |name| self.0.iter().any(|(flag, _)| flag.name == name);
        let exclusive =
            [("drain-priority-config", "max-graceful-termination-sec"), ("balancing-label", "balancing-ignore-label")];
        for (one, other) in exclusive {
            ensure!(!(given(one) && given(other)), "--{one} and --{other} cannot be used together");
        }
        Ok(())
    }
}

/// `base`, changed by a list of flags such as a scenario holds.
pub fn settings_from(flags: &[String], base: Settings) -> Result<Settings> {
    parse(flags)?.tuning_over(base)
}

fn parse(flags: &[impl AsRef<str>]) -> Result<Flags> {
    let command = Flags::augment_args(Command::new("flags").no_binary_name(true).disable_help_flag(true));
    let matches = command.try_get_matches_from(flags.iter().map(|flag| with_dashes(flag.as_ref().into())));
    matches.and_then(|matches| Flags::from_arg_matches(&matches)).map_err(|error| {
        let rendered = error.to_string();
        let cause = rendered.split("Usage:").next().unwrap_or_default().trim_start_matches("error: ");
        BadFlag(cause.split_whitespace().collect::<Vec<_>>().join(" ")).into()
    })
}

/// Hides the controller's flags from the help of a command that accepts them but changes nothing.
pub fn hide_controller_flags(arg: Arg) -> Arg {
    if arg.get_help_heading() == Some("Controller") { arg.hide(true) } else { arg }
}

/// Also hides the flags that lead to a cluster, a cloud or Prometheus, since a simulation has its own.
pub fn hide_outside_flags(arg: Arg) -> Arg {
    let name = arg.get_id().as_str();
    let is_outside = arg.get_help_heading() == Some("Cloud")
        || name.starts_with("prometheus-")
        || ["kubeconfig", "context", "kubernetes", "webhook-address", "webhook-url"].contains(&name);
    if is_outside { arg.hide(true) } else { hide_controller_flags(arg) }
}

impl Flag {
    fn apply(&self, options: &mut Options, value: &str) -> Result<()> {
        match self.effect {
            Effect::Honoured { store, .. } => return Ok(store(options, value)?),
            Effect::Ignored => {
                self.form.check(value)?;
                options.warnings.push(format!("--{} has no effect: {}", self.name, self.help));
            }
            Effect::Refused if self.form == Form::Switch && !values::switch(value)? || value.is_empty() => {}
            Effect::Refused => bail!("refused, because {}", self.help),
        }
        Ok(())
    }

    fn arg(&self, section: &Section) -> Arg {
        let arg = Arg::new(self.name).long(self.name).action(ArgAction::Append).help_heading(section.title);
        let arg = match self.form {
            Form::Switch => arg.value_name("BOOL").num_args(0..=1).require_equals(true).default_missing_value("true"),
            Form::Value(word) | Form::Repeated(word) => arg.value_name(word).allow_hyphen_values(true),
        };
        let arg = if self.name == "v" { arg.short('v') } else { arg };
        match self.effect {
            Effect::Honoured { default: "", .. } => arg.help(self.help),
            Effect::Honoured { default, .. } => arg.help(format!("{} [default: {default}]", self.help)),
            Effect::Ignored | Effect::Refused => arg.hide(true),
        }
        .hide_short_help(!EVERYDAY.contains(&self.name))
    }
}

/// The flags that `-h` shows. `--help` shows all.
const EVERYDAY: &[&str] = &[
    "kubeconfig",
    "context",
    "namespace",
    "cloud-provider",
    "cloud-config",
    "nodes",
    "node-group-auto-discovery",
    "expander",
    "scale-down-unneeded-time",
    "scale-down-utilization-threshold",
    "consolidation",
    "dry-run",
];

impl Args for Flags {
    fn augment_args(command: Command) -> Command {
        command.args(SECTIONS.iter().flat_map(|section| section.flags.iter().map(|flag| flag.arg(section))))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |flag: &'static Flag| {
            let mut values = matches.get_many::<String>(flag.name)?.cloned();
            let repeats = matches!(flag.form, Form::Repeated(_));
            Some((flag, if repeats { values.collect() } else { Vec::from_iter(values.next_back()) }))
        };
        Ok(Self(table::flags().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
