//! `@type forward`: events from Fluentd, Fluent Bit and the logger libraries.

use std::sync::Arc;

use logchute_core::Plugin;
use logchute_core::api::Input;
use logchute_net::forward::server::Server;
use logchute_net::listener::Listener;

released_forward_paths!();

/// The `forward` input.
pub const PLUGIN: Plugin<dyn Input> = Plugin {
    name: "forward",
    summary: "Receives events over Fluentd's forward protocol, and acknowledges them once they are on disk.",
    parameters: Server::PARAMETERS,
    configure: |section, context| {
        let server = Server::configure(section, context)?;
        Ok(Arc::new(Listener::new(server)))
    },
};
