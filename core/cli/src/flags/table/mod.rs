//! Every flag of `run`. Parsing, `--help` and docs/flags.md are all made from this table.

use plimsoll_model::{BadValue, SettingError};

use super::{Options, values};

pub struct Flag {
    pub name: &'static str,
    pub form: Form,
    /// What the flag does or, if it is not honoured, why not.
    pub help: &'static str,
    pub effect: Effect,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// `--name` or `--name=false`.
    Switch,
    /// The last value wins. It holds the word that stands for the value in the help.
    Value(&'static str),
    /// Every value counts.
    Repeated(&'static str),
}

impl Form {
    /// Whether Go would take the value for a flag of this type.
    pub fn check(self, value: &str) -> values::Parsed<()> {
        match self {
            Self::Switch => values::switch(value).map(drop),
            DURATION => values::duration(value).map(drop),
            COUNT => values::integer(value).map(drop),
            NUMBER => values::number(value).map(drop),
            _ => Ok(()),
        }
    }
}

pub enum Effect {
    Honoured {
        default: &'static str,
        store: fn(&mut Options, &str) -> Result<(), ValueError>,
    },
    /// The flag is accepted with one warning.
    Ignored,
    /// The flag stops the start if it is on or has a value, because to ignore it would be unsafe.
    Refused,
}

/// Why a flag's value was not taken.
#[derive(Debug, thiserror::Error)]
pub enum ValueError {
    #[error(transparent)]
    Bad(#[from] BadValue),
    #[error(transparent)]
    Setting(SettingError),
    /// The value is not repeated, because it may hold a password.
    #[error("{0}")]
    Unquoted(&'static str),
}

impl From<SettingError> for ValueError {
    fn from(error: SettingError) -> Self {
        match error {
            // The message names the flag already, so the annotation's key is left out.
            SettingError::BadValue { problem, .. } => Self::Bad(problem),
            other => Self::Setting(other),
        }
    }
}

impl From<&'static str> for ValueError {
    fn from(expected: &'static str) -> Self {
        Self::Unquoted(expected)
    }
}

pub struct Section {
    pub title: &'static str,
    pub flags: &'static [Flag],
}

const DURATION: Form = Form::Value("DURATION");
const COUNT: Form = Form::Value("N");
const NUMBER: Form = Form::Value("NUMBER");
const NAME: Form = Form::Value("NAME");
const FILE: Form = Form::Value("FILE");

/// A flag that is honoured. It sets a field, adds to one, sets a group setting's default, or runs a closure.
macro_rules! flag {
    ($name:literal, $form:expr, $default:literal, $($field:ident).+ = $parse:expr, $help:literal) => {
        flag!($name, $form, $default, |options, text| $parse(text).map(|value| options.$($field).+ = value.into()), $help)
    };
    ($name:literal, $form:expr, $default:literal, $($field:ident).+ += $parse:expr, $help:literal) => {
        flag!($name, $form, $default, |options, text| $parse(text).map(|values| options.$($field).+.extend(values)), $help)
    };
    ($name:literal, $form:expr, $default:literal, group setting, $help:literal) => {
        flag!($name, $form, $default, |options, text| options.settings.groups.set($name, text), $help)
    };
    ($name:literal, $form:expr, $default:literal, |$options:ident, $text:ident| $store:expr, $help:literal) => {
        Flag {
            name: $name,
            form: $form,
            help: $help,
            effect: Effect::Honoured {
                default: $default,
                store: |$options, $text| $store.map_err(ValueError::from),
            },
        }
    };
}

mod compat;
mod pods;
mod process;
mod tuning;

pub const SECTIONS: [Section; 14] = [
    Section { title: "Cluster", flags: process::CLUSTER },
    Section { title: "Cloud", flags: process::CLOUD },
    Section { title: "Scale-up", flags: tuning::SCALE_UP },
    Section { title: "Limits", flags: tuning::LIMITS },
    Section { title: "Gangs, buffers and quotas", flags: tuning::GANGS },
    Section { title: "Scale-down", flags: tuning::SCALE_DOWN },
    Section { title: "Consolidation", flags: tuning::CONSOLIDATION },
    Section { title: "Draining", flags: tuning::DRAINING },
    Section { title: "Node health", flags: tuning::HEALTH },
    Section { title: "Pod scaling", flags: pods::PODS },
    Section { title: "Webhook", flags: pods::WEBHOOK },
    Section { title: "Controller", flags: process::CONTROLLER },
    Section { title: "Accepted with a warning", flags: compat::IGNORED },
    Section { title: "Refused", flags: compat::REFUSED },
];

pub fn flags() -> impl Iterator<Item = &'static Flag> {
    SECTIONS.iter().flat_map(|section| section.flags)
}
