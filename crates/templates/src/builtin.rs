//! `builtin:engineering`: the first instance of seed 0, at each level of each built-in template.

use trialrun_core::{Blobs, Error, Task};
use trialrun_formats::{load_embedded_task, read_in_parallel};

use crate::draw::{Order, draw};
use crate::find::{built_in, entries};
use crate::program::NoPrograms;

pub const SET: &str = "engineering";

/// `only` is the name of a task, a template or a discipline.
pub fn tasks(only: Option<&str>, blobs: &dyn Blobs) -> Result<Vec<Task>, Vec<Error>> {
    let of_template = |&(discipline, name): &(&str, &str)| -> Result<_, Vec<Error>> {
        let mut tasks = Vec::new();
        let wants_all = only.is_none_or(|it| it == discipline || it == name);
        if !wants_all && !only.is_some_and(|it| it.starts_with(name)) {
            return Ok(tasks);
        }
        let template = &built_in((discipline, name))?;
        for level in 0..template.levels.len() {
            let order = Order { template, seed: 0, level, count: 1 };
            let instance = draw(order, &mut NoPrograms).map_err(|it| vec![it])?.remove(0);
            if wants_all || only == Some(&instance.name()) {
                let files = instance.files(false);
                let files =
                    Vec::from_iter(files.iter().map(|(path, text)| (&**path, text.as_bytes())));
                let source = format!("builtin:{SET}/{}", instance.name());
                tasks.push(load_embedded_task(&source, &files, blobs)?);
            }
        }
        Ok(tasks)
    };
    let mut tasks = Vec::new();
    for more in read_in_parallel(&Vec::from_iter(entries()), of_template) {
        tasks.extend(more?);
    }
    if tasks.is_empty() {
        let error = Error::new(format!("there is no `builtin:{SET}/{}`", only.unwrap_or_default()));
        return Err(vec![error.hint("after the slash, give a discipline, a template or a task")]);
    }
    Ok(tasks)
}
