//! The ledger and its blobs.
