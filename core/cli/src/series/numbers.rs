//! Numbers with either decimal mark, and with or without separators of thousands.

use std::sync::LazyLock;

use lexical_parse_float::format::STANDARD;
use lexical_parse_float::{FromLexicalWithOptions, Options, OptionsBuilder};
use regex::Regex;
use serde::Deserialize;

use super::{Cell, CellProblem, SeriesError, only_reading, pattern, read_all};

const WITH_POINT: Options = Options::new();
const WITH_COMMA: Options = OptionsBuilder::new().decimal_point(b',').build_strict();
/// This matches a whole part that is written in groups of three, where the decimal mark is a point.
static GROUPS_BEFORE_POINT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[+-]?[1-9]\d{0,2}([,\s'’]\d{3})+\b"));
static GROUPS_BEFORE_COMMA: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[+-]?[1-9]\d{0,2}([.\s'’]\d{3})+\b"));

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    fn read(self, text: &str) -> Option<f64> {
        let (groups, options) = match self {
            Self::Point => (&GROUPS_BEFORE_POINT, &WITH_POINT),
            Self::Comma => (&GROUPS_BEFORE_COMMA, &WITH_COMMA),
        };
        let plain = groups
            .replace(text, |whole: &regex::Captures| whole[0].replace(|c: char| !c.is_ascii_digit() && c != '-', ""));
        f64::from_lexical_with_options::<STANDARD>(plain.as_bytes(), options).ok().filter(|number| number.is_finite())
    }
}

pub(super) fn is_number(text: &str) -> bool {
    [DecimalMark::Point, DecimalMark::Comma].iter().any(|mark| mark.read(text).is_some())
}

/// Tells whether the text is a number, with or without a unit or a currency.
pub(super) fn is_amount(text: &str) -> bool {
    let text =
        text.split_once(' ').filter(|(word, _)| word.chars().all(char::is_alphabetic)).map_or(text, |(_, rest)| rest);
    let bare = text.trim_start_matches(|c: char| !c.is_alphanumeric()).trim_end_matches(|c: char| !c.is_ascii_digit());
    is_number(bare)
}

pub(super) fn read(cells: &[Cell<'_>], mark: Option<DecimalMark>, delimiter: u8) -> Result<Vec<f64>, SeriesError> {
    // `1.2m` may be millions, thousandths or minutes, and `1.2K` has lost its digits.
    if let Some(cell) = cells.iter().find(|cell| !is_number(cell.text) && is_amount(cell.text)) {
        return Err(cell.error(CellProblem::HasUnit));
    }
    let reading = |own: DecimalMark| read_all(cells, |text| mark.unwrap_or(own).read(text).filter(|load| *load >= 0.0));
    match reading(DecimalMark::Point) {
        // Where commas divide the cells, a point is a decimal point.
        Ok(values) if delimiter == b',' && !cells.iter().any(|cell| cell.text.contains(',')) => Ok(values),
        with_points => only_reading(
            cells,
            [with_points, reading(DecimalMark::Comma)],
            CellProblem::NotANumber,
            CellProblem::AmbiguousNumber,
        ),
    }
}
