//! A task written out in the native format.

use std::path::Path;

use trialrun_core::{Result, Task};
use trialrun_formats::{Written, write_task};
use trialrun_store::Store;

use crate::holdout::{Access, Use, is_stand_in, left_out};

pub fn convert(task: &Task, parent: &Path, store: &Store) -> Result<Written> {
    if is_stand_in(task) {
        return Err(left_out(task));
    }
    if task.is_held_out() {
        Use::new(Access::Export, &task.name, vec![task.into()]).log(store)?;
    }
    write_task(task, parent, store)
}
