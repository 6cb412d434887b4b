//! The model gateway and the egress proxy.
