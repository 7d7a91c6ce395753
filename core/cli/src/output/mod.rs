//! What reaches the terminal. Names and labels come from clusters and files, so all of it is escaped.

pub mod costs;
mod escape;
pub mod logs;
pub mod page;

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use clap::ValueEnum;
use comfy_table::{Table, presets};
use plimsoll_model::{Price, Warning};

pub use self::escape::*;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
}

pub type Out = Escaping<BufWriter<StdoutLock<'static>>>;

/// The output is buffered, so the caller must flush it. `main` takes a closed pipe for a normal end.
pub fn stdout() -> Out {
    Escaping(BufWriter::with_capacity(1 << 16, io::stdout().lock()))
}

pub fn warn(message: impl Display) {
    report("warning", message);
}

pub fn warn_about(Warning { object, message }: &Warning) {
    warn(Safe(format_args!("{object}: {message}")));
}

pub fn report(severity: &str, message: impl Display) {
    // There is nowhere left to report a failure to write to standard error.
    let _ = writeln!(Escaping(io::stderr().lock()), "{severity}: {message}");
}

impl Out {
    /// A line that is bold on a terminal, unless `NO_COLOR` is set.
    pub fn heading(&mut self, text: impl Display) -> io::Result<()> {
        let wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let (on, off) = if wanted && io::stdout().is_terminal() { ("\x1b[1m", "\x1b[0m") } else { ("", "") };
        writeln!(self.0, "{on}{}{off}", Safe(text))
    }

    /// Indented columns with no rules, as kubectl prints them.
    pub fn table<const N: usize>(
        &mut self,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> io::Result<()> {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(header);
        table.add_rows(rows.into_iter().map(|row| row.map(|cell| Safe(cell).to_string())));
        table.lines().try_for_each(|line| writeln!(self, " {}", line.trim_end()))
    }
}

/// Formats a count with its noun: `1 node`, `2 nodes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as u64), if count == 1 { "" } else { "s" })
}

/// Ends a message that also holds for so many other objects.
pub fn likewise(others: usize) -> String {
    if others == 0 { String::new() } else { format!(" (likewise {})", counted(others, "other")) }
}

/// Names the first of `count` things.
pub fn and_more(first: impl Display, count: usize) -> String {
    if count > 1 { format!("{first} and {} more", count - 1) } else { first.to_string() }
}

/// Drops the noise that sums of floating-point numbers carry in their last digits.
pub fn rounded(number: f64) -> f64 {
    (number * 1e6).round() / 1e6
}

/// Small prices keep the digits that tell them apart.
pub fn hourly(price: Price) -> String {
    let amount = price.amount();
    if amount < 10.0 { format!("${amount:.3}") } else { format!("${amount:.2}") }
}

/// Formats the cost over the 730 hours of an average month, without its sign.
pub fn monthly(price: Price) -> String {
    format!("${}", grouped((price.amount().abs() * 730.0).round() as u64))
}

fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}
