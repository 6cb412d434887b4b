use crate::{Run, Slot, Trial, Verdict, Warning};

/// All that a run tells the world, in one order. The ledger and every display read this stream.
#[derive(Debug, Clone)]
pub enum Event {
    Warning(Warning),
    /// Slow work outside any trial, such as one step of an image build.
    Preparing(String),
    /// The plan is fixed; `trials` of its trials are about to be run or graded.
    Began {
        run: Box<Run>,
        trials: usize,
    },
    Started(Slot),
    /// One try is over. `trial` is absent when only the judge ran; `last` unless it is retried.
    Judged {
        slot: Slot,
        trial: Option<Box<Trial>>,
        verdict: Box<Verdict>,
        last: bool,
    },
    /// The run stops early, leaving trials pending.
    Halted(Warning),
}
