//! Every figure that is shown anywhere. Nothing here knows how it is displayed.

mod compare;
mod effort;
mod parts;
mod pool;
mod race;
mod report;
mod results;
mod scorecard;
mod story;
mod summary;

pub use compare::{
    Allowance, Change, CompareOptions, Comparison, Difference, Gate, Remedy, Side, Winner, compare,
};
pub use effort::Effort;
pub use parts::changed_parts;
pub use race::{Mark, Race, Stop, task_places};
pub use report::{
    Cell, Group, Grouping, HELD_OUT_LABELS, Leaderboard, Quality, Report, ReportOptions, Standing,
    TaskRow, Traces,
};
pub use results::{FaultGroup, Results, RunListing, TrialRow, list_runs};
pub use scorecard::{Confidence, Scorecard};
pub use story::{AttemptRow, ChangeRow, Story};
pub use summary::{Overclaim, PassRate, Summary, TaskScores};
