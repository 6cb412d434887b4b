//! Skills from folders, git and skills.sh, copied into an agent or a project and pinned by digest.

mod shelf;
mod skill;
mod source;
mod target;
mod tool;

pub use shelf::{Action, Change, Listed, Mode, State};
pub use skill::Skill;
pub use source::Sources;
pub use target::{Target, drift};
pub use tool::{Hit, TOOL_VARIABLE};
