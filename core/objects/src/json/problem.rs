use std::fmt::{self, Display};

pub(crate) type Result<T> = std::result::Result<T, Problem>;

/// What is wrong with one field. Its path grows as the error travels outwards.
#[derive(Debug)]
pub(crate) struct Problem {
    path: String,
    message: String,
}

impl Problem {
    pub fn new(field: impl Display, message: impl Display) -> Self {
        Self { path: field.to_string(), message: message.to_string() }
    }

    pub fn missing(field: &str) -> Self {
        Self::new(field, "is required")
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_empty() { self.message.fmt(f) } else { write!(f, "{}: {}", self.path, self.message) }
    }
}

pub(crate) trait At {
    /// Puts the parent field in front of an error's path.
    fn at(self, parent: impl Display) -> Self;
}

impl<T> At for Result<T> {
    fn at(self, parent: impl Display) -> Self {
        self.map_err(|Problem { path, message }| {
            let dot = if path.is_empty() { "" } else { "." };
            Problem { path: format!("{parent}{dot}{path}"), message }
        })
    }
}

/// Converts the items of the list `field`.
pub(crate) fn each<'a, T, U>(
    field: &str,
    items: &'a [T],
    mut convert: impl FnMut(&'a T) -> Result<U>,
) -> Result<Vec<U>> {
    items.iter().enumerate().map(|(index, item)| convert(item).at(format_args!("{field}[{index}]"))).collect()
}
