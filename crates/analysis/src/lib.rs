//! Every figure that is shown anywhere. Nothing here knows how it is displayed.

mod brief;
mod browse;
mod compare;
mod effort;
mod episode;
mod parts;
mod pool;
mod progress;
mod race;
mod report;
mod results;
pub mod review;
mod scorecard;
mod shares;
mod story;
mod summary;
pub mod trace;
mod trajectory;

pub use brief::{Brief, Shared};
pub use browse::{
    MAX_TRACED_STEPS, Order, Outcome, Page, RunFilter, RunState, TrialFilter, is_overclaim,
};
pub use compare::{
    Allowance, Change, CompareOptions, Comparison, Difference, Gate, Remedy, Side, TaskChange,
    Winner, compare, compare_runs, runs_named,
};
pub use effort::{Effort, stages, total_ms};
pub use episode::{Episode, EpisodeRow, Rollouts, ancestry, rollouts};
pub use parts::changed_parts;
pub use progress::Progress;
pub use race::{Mark, Race, Stop, task_places};
pub use report::{
    Cell, Group, Grouping, HELD_OUT_LABELS, Leaderboard, Quality, Report, ReportOptions, Standing,
    TaskRow, Traces,
};
pub use results::{FaultGroup, Results, RunListing, TrialRow, list_runs};
pub use scorecard::{Confidence, Scorecard};
pub use story::{AttemptRow, ChangeRow, Story, changes_in};
pub use summary::{Overclaim, PassRate, Summary, TaskScores, mean};
pub use trajectory::{Chat, Step, Steps, ToolUse, Trajectory, finder};
