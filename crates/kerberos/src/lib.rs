//! Kerberos logins, through MIT's GSSAPI library.
//!
//! A [`Login`] opens a [`Context`] with a [`Service`]. HTTP needs only the first token, while SASL
//! finishes the exchange and then wraps its messages.
//!
//! # Invariants
//!
//! - The library is loaded at run time, and only when a login is made.
//! - Whatever may wait for the KDC runs on a blocking thread, under a deadline.
//! - Delegation is never asked for, since it would hand the server our login.

mod blocking;
mod gssapi;
mod login;

pub use blocking::Blocking;
pub use gssapi::{Context, Service};
pub use login::{Login, fill_default_cache};
