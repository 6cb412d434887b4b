//! A trial's four parts side by side, and a run's reviews apart from its scores.

use trialrun_analysis::{Scorecard, Summary};

use super::results::{SUMMARY_HEADER, section, summary_row};
use super::{score, table, word};

pub fn text(card: &Scorecard) -> String {
    let parts = [card.outcome, card.process, card.review, card.efficiency].map(score);
    let mut text = table(["outcome", "process", "review", "efficiency"], [parts]);
    text += &format!("Confidence: {}, as {}.\n", word(&card.confidence), card.because);
    text.extend(card.next_step.map(|it| format!("Next: {it}.\n")));
    section("Scorecard", &text)
}

pub fn reviews(reviews: &[Summary]) -> Option<String> {
    let header = SUMMARY_HEADER.map(|it| if it == "score" { "review" } else { it });
    let title = "Review-only tasks: opinions, which count in no score, comparison or leaderboard";
    (!reviews.is_empty())
        .then(|| format!("{title}\n{}", table(header, reviews.iter().map(summary_row))))
}

pub fn labelled(task: &str, review_only: bool) -> String {
    format!("{task}{}", if review_only { " (review-only)" } else { "" })
}
