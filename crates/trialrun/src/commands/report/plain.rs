//! A report for the terminal, and as Markdown.

use trialrun_analysis::Report;
use trialrun_words::markdown_literal as literal;
use trialrun_words::report::{Section, title};

use crate::view::{indented, one_line, table};

pub fn text(report: &Report, sections: &[Section]) -> String {
    let lines = |notes: &[String]| String::from_iter(notes.iter().map(|it| one_line(it) + "\n"));
    let mut text = format!("{}\n{}", title(report), lines(&report.notes));
    for section in sections {
        let header = Vec::from_iter(section.header.iter().map(String::as_str));
        let rows =
            if section.rows.is_empty() { String::new() } else { table(header, &section.rows) };
        text += &format!(
            "\n{}\n{}",
            one_line(&section.title),
            indented(&(rows + &lines(&section.notes)))
        );
    }
    text
}

pub fn markdown(report: &Report, sections: &[Section]) -> String {
    let paragraphs =
        |notes: &[String]| String::from_iter(notes.iter().map(|it| format!("\n{}\n", literal(it))));
    let row = |cells: &[String]| {
        format!("| {} |\n", Vec::from_iter(cells.iter().map(|it| literal(it))).join(" | "))
    };
    let mut text = format!("# {}\n{}", literal(&title(report)), paragraphs(&report.notes));
    for section in sections {
        text += &format!("\n## {}\n", literal(&section.title));
        if !section.rows.is_empty() {
            text +=
                &format!("\n{}|{}\n", row(&section.header), "---|".repeat(section.header.len()));
            text.extend(section.rows.iter().map(|it| row(it)));
        }
        text += &paragraphs(&section.notes);
    }
    text
}
