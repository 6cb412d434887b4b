//! Images, and sandboxes that run commands on them.
