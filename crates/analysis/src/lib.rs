//! Every figure that trialrun shows.
