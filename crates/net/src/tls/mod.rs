//! TLS for the forward protocol and HTTP, from the PEM files that a Fluentd conf names.

mod certificate;
mod client;
mod files;
mod generate;
mod server;
mod signature;
#[cfg(test)]
mod tests;
mod verify;

use std::sync::Arc;

use logchute_conf::choices;
use rustls::SupportedProtocolVersion;
use rustls::crypto::CryptoProvider;

pub use client::{Connector, Identity, Trust};
pub use files::FileError;
pub use server::ServerSettings;
pub(crate) use server::acceptor;

choices! {
    /// A version of TLS.
    pub enum Version {
        V1_0 = "TLSv1" | "TLS1",
        V1_1 = "TLSv1_1" | "TLS1_1",
        V1_2 = "TLSv1_2" | "TLS1_2",
        V1_3 = "TLSv1_3" | "TLS1_3",
    }
}

/// The versions from `oldest` to `newest`, less those before 1.2, which are broken.
fn versions(oldest: Version, newest: Version) -> Vec<&'static SupportedProtocolVersion> {
    [
        (Version::V1_3, &rustls::version::TLS13),
        (Version::V1_2, &rustls::version::TLS12),
    ]
    .into_iter()
    .filter(|(version, _)| (oldest as u8..=newest as u8).contains(&(*version as u8)))
    .map(|(_, supported)| supported)
    .collect()
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone"
)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
