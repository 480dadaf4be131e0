//! The release d766c68.

#[allow(warnings, clippy::all)]
mod api {
    include!("api.rs");
}
mod example_plugin {
    include!("example_plugin.rs");
}
mod program;
