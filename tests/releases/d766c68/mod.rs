//! The release d766c68.

#[allow(warnings, clippy::all)]
mod api {
    include!("api.rs");
}
#[allow(dead_code)]
pub mod example_plugin {
    include!("example_plugin.rs");
}
