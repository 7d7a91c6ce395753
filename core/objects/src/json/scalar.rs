use std::borrow::Cow;
use std::fmt::Display;
use std::ops::{Deref, RangeInclusive};
use std::str::FromStr;

use plimsoll_model::{BadValue, Name, nearest_spelling};
use serde::de::{Error as _, Unexpected};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Problem, Result};

/// A string, number or boolean as it was written, so that `1.10` and `"1.10"` are the same label.
/// Absent and `null` are empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Scalar<'a> {
    text: Cow<'a, str>,
    quoted: bool,
}

impl Scalar<'_> {
    pub fn name(&self) -> Name {
        Name::from(&**self)
    }

    /// Returns `None` if it is empty.
    pub fn stated(&self) -> Option<&str> {
        Some(&**self).filter(|text| !text.is_empty())
    }

    pub fn stated_name(&self) -> Option<Name> {
        self.stated().map(Name::from)
    }

    pub fn required(&self, field: &str) -> Result<Name> {
        self.stated_name().ok_or_else(|| Problem::missing(field))
    }

    /// Whether it is this word, in any case.
    pub fn is(&self, word: &str) -> bool {
        self.trim().eq_ignore_ascii_case(word)
    }

    pub fn parsed<T: FromStr<Err = BadValue>>(&self, field: &str) -> Result<Option<T>> {
        self.stated().map(str::parse).transpose().map_err(|error| Problem::new(field, error))
    }

    pub fn required_parsed<T: FromStr<Err = BadValue>>(&self, field: &str) -> Result<T> {
        self.parsed(field)?.ok_or_else(|| Problem::missing(field))
    }

    pub fn number<T: FromStr + PartialOrd + Display>(
        &self,
        field: &str,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>> {
        let number = |text: &str| {
            let whole = text.strip_suffix(".0").unwrap_or(text);
            whole.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
                let expected = format!("a whole number from {} to {}", range.start(), range.end());
                Problem::new(field, BadValue::new(text, expected))
            })
        };
        self.stated().map(number).transpose()
    }

    pub fn required_number<T: FromStr + PartialOrd + Display>(
        &self,
        field: &str,
        range: RangeInclusive<T>,
    ) -> Result<T> {
        self.number(field, range)?.ok_or_else(|| Problem::missing(field))
    }

    /// A non-negative `int32`.
    pub fn count(&self, field: &str) -> Result<Option<u32>> {
        self.number(field, 0..=i32::MAX.unsigned_abs())
    }

    /// A boolean, in the spellings of the YAML that kubectl reads. Absent is false.
    pub fn flag(&self, field: &str) -> Result<bool> {
        let is_any = |words: &[&str]| words.iter().any(|word| self.is(word));
        match (is_any(&["true", "yes", "y", "on"]), is_any(&["", "false", "no", "n", "off"])) {
            (false, false) => Err(Problem::new(field, BadValue::new(self, "true or false"))),
            (value, _) => Ok(value),
        }
    }

    /// The value that goes with this word. List `""` to make the field optional.
    pub fn one_of<T: Clone>(&self, field: &str, choices: &[(&str, T)]) -> Result<T> {
        let chosen = choices.iter().find(|(word, _)| *word == &**self);
        chosen.map(|(_, value)| value.clone()).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).filter(|word| !word.is_empty()).collect();
            let hint = nearest_spelling(self, words.iter().copied()).map(|word| format!("; did you mean {word}?"));
            let expected = format!("one of {}{}", words.join(", "), hint.unwrap_or_default());
            Problem::new(field, BadValue::new(self, expected))
        })
    }
}

impl Deref for Scalar<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Scalar<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(deserializer)?.get();
        let text = match raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(escaped) if escaped.contains('\\') => Cow::Owned(serde_json::from_str(raw).map_err(D::Error::custom)?),
            Some(plain) => Cow::Borrowed(plain),
            None if raw.starts_with('{') => return Err(D::Error::invalid_type(Unexpected::Map, &"a single value")),
            None if raw.starts_with('[') => return Err(D::Error::invalid_type(Unexpected::Seq, &"a single value")),
            None if raw == "null" => Cow::Borrowed(""),
            None => Cow::Borrowed(raw),
        };
        Ok(Self { text, quoted: raw.starts_with('"') })
    }
}

impl Serialize for Scalar<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        // A number stays one only if it will be written with the same digits.
        let same_digits = |value: &Value| serde_json::to_string(value).is_ok_and(|text| text == self.text);
        match self.text.parse::<Value>() {
            Ok(value) if !self.quoted && same_digits(&value) => value.serialize(serializer),
            _ => serializer.serialize_str(self),
        }
    }
}
