//! Every figure that is shown anywhere. Nothing here knows how it is displayed.

mod results;
mod story;
mod summary;

pub use results::{FaultGroup, Results, RunListing, TrialRow, list_runs};
pub use story::{ChangeRow, Story};
pub use summary::{Overclaim, Summary, TaskScores};
