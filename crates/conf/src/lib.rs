//! The td-agent conf syntax, as a tree with spans and typed values.
//!
//! A [`Conf`] is a tree of [`Section`]s. Plugins read it through structs declared with
//! [`parameters!`], and report what is wrong on the section itself.
//!
//! # Invariants
//!
//! - Only a syntax error ends the reading. [`Conf::report`] gives every other finding at once, and
//!   warns about each parameter and section that no plugin has read.
//! - An [`Invalid`] exists only after its error has been added to the report.
//! - Secrets are masked in every line and message that is shown.
//!
//! Start reading at `section.rs`, which plugins use, and at `syntax/parser.rs` for the grammar.
//!
//! ```
//! use logchute_conf::{Conf, Parameters, parameters};
//!
//! parameters! {
//!     /// Where to listen.
//!     struct Settings {
//!         /// The TCP port.
//!         port: u16 = "24224",
//!     }
//! }
//!
//! let conf = Conf::parse("example.conf", b"<source>\n  prot 5170\n</source>").unwrap();
//! let source = conf.root().section("source").unwrap();
//! assert_eq!(Settings::read(&source).unwrap().port, 24224);
//! assert!(conf.report().to_string().contains("did you mean `port`?"));
//! ```

mod conf;
mod declare;
mod draft;
mod report;
mod secret;
mod section;
mod source;
mod syntax;
mod value;

pub use conf::Conf;
pub use declare::{Declaration, Naming, Parameter, Parameters};
pub use draft::Draft;
pub use logchute_ruby::{assume_hostname, hostname};
pub use report::{Finding, Invalid, Location, Report, Severity, did_you_mean};
pub use secret::Secret;
pub use section::Section;
pub use value::{Pairs, Size, Value};
