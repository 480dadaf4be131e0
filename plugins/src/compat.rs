//! The paths that earlier releases made public. Nothing in this repository uses them.

#![allow(missing_docs)]

pub use logchute_core::{
    Common, Context, LogLevel, Pattern, Permission, Pipeline, Plugin, PluginLevel, Plugins,
    Process, Reference, RoutingCounters, Running, System, Table, api, monitor, plural,
};
pub use logchute_net::forward;

pub mod buffered {
    pub use logchute_core::placeholder::{Origin, PathTemplate, draw};
    pub use logchute_delivery::{FlushTiming as Outlook, Sink as Carrier, *};

    pub use crate::codec::encode;
    pub use crate::output::{FileKey as Target, FileKind as Kind};
}

pub mod net {
    pub use logchute_net::tls;
}
