//! A report as one page that needs no other file and runs no script.

mod charts;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use trialrun_analysis::Report;

use super::sections::{Part, Section, title};
use crate::view::one_line;

const STYLE: &str = include_str!("style.css");

pub fn page(report: &Report, sections: &[Section]) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title(report)) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { (title(report)) }
                (notes(&report.notes))
                @for it in sections { (section(report, it)) }
            }
        }
    }
}

fn section(report: &Report, section: &Section) -> Markup {
    let standings = &report.leaderboard.standings;
    // The matrix's cells are shaded by their scores.
    let shade = |row: usize, column: usize| {
        let cells = &report.tasks.get(row).filter(|_| section.part == Part::Matrix)?.cells;
        Some(format!("--score:{:.2}", cells[column.checked_sub(1)?].as_ref()?.mean?))
    };
    html! {
        section {
            h2 { (one_line(&section.title)) }
            @if !section.rows.is_empty() {
                @match section.part {
                    Part::Leaderboard => (charts::intervals(standings)),
                    Part::Cost => (charts::frontier(standings)),
                    _ => {}
                }
                div.scroll { table {
                    thead { tr { @for name in &section.header { th scope="col" { (one_line(name)) } } } }
                    tbody { @for (row, cells) in section.rows.iter().enumerate() {
                        tr { @for (column, cell) in cells.iter().enumerate() {
                            td style=[shade(row, column)] { (one_line(cell)) }
                        } }
                    } }
                } }
            }
            (notes(&section.notes))
        }
    }
}

fn notes(notes: &[String]) -> Markup {
    html! { @for note in notes { p.note { (one_line(note)) } } }
}
