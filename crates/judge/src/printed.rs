//! A script whose score is in its output.

use trialrun_core::{Error, Printed, Result};
use trialrun_reading::printed::score;

use crate::grade::{ENTRY, Grade, Sitting};

/// With this code the script says that it could not get as far as grading.
const NOT_SET_UP: i32 = 125;

pub fn grade(sitting: &mut Sitting, printed: &Printed) -> Result<Grade> {
    let (exit, judge) = (sitting.run(&[ENTRY])?, &sitting.case.task.judge);
    let (killed, mut notes) = (!exit.stopped && exit.code > 128, Vec::new());
    if exit.stopped {
        notes.push(format!("the judge was stopped after {} s", judge.timeout_sec));
    }
    let metrics = match &exit.unstarted {
        Some(why) => Err(Error::new(format!("the judge could not start: {why}"))),
        None if killed || exit.code == NOT_SET_UP => {
            Err(Error::new(format!("the judge exited with {}", exit.code)))
        }
        None => score(printed, &exit.output.text()).map(|(score, note)| {
            notes.extend(note);
            [(printed.metric.clone(), score)].into()
        }),
    };
    Ok(Grade { metrics, notes, killed, output: exit.output, ..Grade::default() })
}
