//! Holds the surface of each release, so that what was written against it keeps working.

mod flags;
mod monitoring;
mod parameters;
mod program;
#[allow(dead_code, unused_imports)]
#[path = "../cli/support/mod.rs"]
mod support;
mod surface;

// `record` adds each release here.
#[path = "d766c68/mod.rs"]
mod release_d766c68;
