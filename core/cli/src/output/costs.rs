//! Where the money goes, worded once for `plan` and `simulate`.

use std::io::{self, Write};

use plimsoll_model::Overspend;
use plimsoll_planner::{CostSplit, Share};
use serde_json::{Value, json};

use super::{Out, Safe, rounded};

pub fn json(costs: &CostSplit) -> Value {
    let share = |Share { cause, amount, .. }: &Share| {
        let (message, remedy) = (cause.to_string(), cause.remedy());
        json!({"cause": cause.code(), "reason": cause.reason(), "cost": rounded(*amount), "message": message, "remedy": remedy})
    };
    json!({"floor": rounded(costs.floor), "aboveFloor": costs.above.iter().map(share).collect::<Value>()})
}

/// Returns the amount, its share of the whole and what it is for: the floor, and then each cause of some weight.
pub fn rows(costs: &CostSplit, money: impl Fn(f64) -> String) -> Vec<[String; 3]> {
    let percent = |amount: f64| 100.0 * amount / costs.total();
    let row = |amount: f64, what: String| [money(amount), format!("{:.1}%", percent(amount)), what];
    let above = costs.above.iter().filter(|share| percent(share.amount) >= 0.05);
    let floor = row(costs.floor, "the floor: the least that could hold the pods' requests".into());
    [floor].into_iter().chain(above.map(|share| row(share.amount, share.cause.to_string()))).collect()
}

pub fn advice(dearest: &Share, money: impl Fn(f64) -> String) -> String {
    format!("To save most, up to {}: {}.", money(dearest.amount), dearest.cause.remedy())
}

/// Writes nothing if nothing is spent. The advice is on the dearest cause that `can_be_lowered`.
pub fn write(
    out: &mut Out,
    title: &str,
    costs: &CostSplit,
    can_be_lowered: impl Fn(&Overspend) -> bool,
    money: impl Fn(f64) -> String,
) -> io::Result<()> {
    if costs.total() > 0.0 {
        writeln!(out)?;
        out.heading(Safe(title))?;
        out.table(["COST", "SHARE", "FOR"], rows(costs, &money))?;
        if let Some(dearest) = costs.above.iter().find(|share| can_be_lowered(&share.cause)) {
            writeln!(out, "  {}", Safe(advice(dearest, money)))?;
        }
    }
    Ok(())
}
