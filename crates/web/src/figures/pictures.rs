//! What judges drew, within the report's own file.

use data_encoding::BASE64;
use maud::{Markup, html};
use trialrun_analysis::Report;
use trialrun_core::{Blobs, Result};
use trialrun_store::Store;
use trialrun_words::one_line;

/// Each is about 25 kB.
const MOST: usize = 400;

/// For each task and agent, that of the weakest trial. A held-out task's would give it away.
pub fn pictures(report: &Report, store: &Store) -> Result<Markup> {
    let mut drawn = Vec::new();
    for row in report.tasks.iter().filter(|it| !it.held_out) {
        for (cell, summary) in row.cells.iter().zip(&report.summary) {
            let Some(cell) = cell else { continue };
            let caption = format!(
                "{}, {}: {} of {} passed. Trial {}",
                row.task, summary.agent, cell.passed, cell.graded, cell.weakest
            );
            let picture = cell.attachments.iter().find(|it| it.media_type == "image/png");
            drawn.extend(picture.map(|it| (one_line(&caption), it.blob)));
        }
    }
    let shown = drawn.iter().take(MOST).map(|(caption, blob)| Ok((caption, store.get(*blob)?)));
    let shown: Vec<_> = shown.collect::<Result<_>>()?;
    Ok(html! { @if !shown.is_empty() { section {
        h2 { "Pictures" }
        div.pictures { @for (caption, bytes) in &shown { figure {
            img src={ "data:image/png;base64," (BASE64.encode(bytes)) } alt=(caption);
            figcaption { (caption) }
        } } }
        p.note {
            "Each is of the agent's lowest-scoring trial on that task."
            @if drawn.len() > MOST { " These are the first " (MOST) " of " (drawn.len()) "." }
        }
    } } })
}
