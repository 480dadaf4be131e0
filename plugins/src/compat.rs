//! The paths that earlier releases made public. Nothing in this repository uses them.

#![allow(missing_docs)]

pub use logchute_core::{
    Common, Context, LogLevel, Pattern, Permission, Pipeline, Plugin, PluginLevel, Plugins,
    Process, Reference, RoutingCounters, Running, System, Table, api, plural,
};

pub mod forward {
    pub use logchute_net::forward::{
        Chunk, Client, Compression, DEFAULT_PORT, Endpoint, HandshakeError, Login, SendError,
        push_entry,
    };
}

pub mod buffered {
    pub use logchute_core::placeholder::{Origin, PathTemplate, draw};
    pub use logchute_delivery::{FlushTiming as Outlook, Sink as Carrier, *};

    pub use crate::codec::encode;
    pub use crate::output::{FileKey as Target, FileKind as Kind};
}

pub mod monitor {
    pub use logchute_core::monitor::{AGENT_PORT, report};
}

pub mod net {
    pub use logchute_net::tls;
}

/// The old names in `codec`, which invokes this.
macro_rules! released_codec_paths {
    () => {
        #[doc(hidden)]
        pub use logchute_core::api::{Layout, Unit, ValueClass};
    };
}

/// The old names in `output::webhdfs`, which invokes this.
macro_rules! released_webhdfs_paths {
    () => {
        #[doc(hidden)]
        pub mod carrier {
            pub use super::{Rules, writing::WebHdfsSink as Files};
        }
        #[doc(hidden)]
        pub mod complete {
            pub use super::markers::{Collectors as Fleet, Complete, CompleteSettings, Spans};
        }
        #[doc(hidden)]
        pub mod neighbours {
            pub use super::ClusterBuffers as Neighbours;
        }
        #[doc(hidden)]
        pub use self::{commit_state as ledger, rolling as roll};
    };
}

/// The old names in `input::forward`, which invokes this.
macro_rules! released_forward_paths {
    () => {
        #[doc(hidden)]
        pub use logchute_net::forward::server::{
            Fault, Rules, Scope, Session, Step, Submission as Batch,
        };
    };
}

/// The old names in `output::stdout`, which invokes this.
macro_rules! released_stdout_paths {
    () => {
        #[doc(hidden)]
        pub fn set_log(write: fn(&[u8])) {
            set_log_writer(move |lines| {
                write(lines);
                Ok(())
            });
        }
    };
}
