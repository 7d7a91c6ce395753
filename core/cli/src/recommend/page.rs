//! The findings as one HTML page.

use maud::{Markup, html};
use plimsoll_pod_scaler::advice::{Advice, State};

use super::bill::Bill;
use super::{Findings, words};
use crate::output::page::document;
use crate::output::{Safe, monthly};

pub fn page(findings: &Findings) -> String {
    let body = html! {
        header {
            p.quiet { "Plimsoll recommendation" }
            h1 { (findings.headline()) }
            p { @for line in findings.basis() { (Safe(line)) " " } }
            @for warning in &findings.warnings { p.warning { (Safe(&warning.object)) ": " (Safe(&warning.message)) } }
        }
        @if let Some(own) = &findings.bill { (bill(own)) }
        h2 { "Workloads" }
        section.summary { table {
            thead { tr {
                @for title in words::COLUMNS { th.words scope="col" { (title) } }
                th.words scope="col" { "REMARKS" }
            } }
            tbody { @for advice in &findings.advice { (workload(advice)) } }
        } }
    };
    document("Plimsoll recommendation", body)
}

fn bill(bill: &Bill) -> Markup {
    let dearest = bill.states().map(|(_, nodes)| nodes.cost.amount()).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        section.summary { table {
            thead { tr { td {} th scope="col" { "Nodes" } th scope="col" { "A month" } td.bars {} } }
            tbody {
                @for (name, nodes) in bill.states() {
                    @let width = format!("width: {:.1}%", 100.0 * nodes.cost.amount() / dearest);
                    tr {
                        th scope="row" { (name) }
                        td { (nodes.count) }
                        td { (monthly(nodes.cost)) }
                        td { span.bar.c0 style=(width) {} }
                    }
                }
            }
        } }
    }
}

fn workload(advice: &Advice) -> Markup {
    html! {
        @for (at, row) in words::rows(advice).enumerate() {
            tr.warning[advice.state <= State::Starved] {
                @for cell in row { td.words { (Safe(cell)) } }
                td.words.remark.quiet { @if at == 0 { (Safe(words::remarks(advice).join("; "))) } }
            }
        }
    }
}
