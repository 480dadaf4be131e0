//! A client of the Hive metastore, and the rules by which it keeps a table and its partitions.
//!
//! | Module | Job |
//! |---|---|
//! | [`thrift`] | Thrift's binary protocol, as trees that keep every field |
//! | `client` | Sockets, failover, deadlines and SASL. It implements [`Metastore`] |
//! | `calls`, `objects` | The few calls, and the fields of their objects |
//! | `definition`, `ddl` | The table that a conf describes, and its `CREATE TABLE` |
//! | `reconcile` | Makes the metastore agree with a [`Definition`], over [`Session`] alone |
//! | [`model`] | A metastore in memory, for tests and the simulator |
//!
//! # Invariants
//!
//! - Every change may be repeated or may land late. Only what is read back counts as done.
//! - An object is altered by editing what was read, so fields that this crate does not know stay.
//! - A table that conflicts with its definition is not changed, and gets no partition.
//! - Nothing is created for a folder that may not exist. The metastore would make it, and deletes
//!   a folder that it has made, with all that is in it by then, if the call goes on to fail.
//!
//! Start reading at [`Definition::reconcile`].

mod calls;
mod client;
mod ddl;
mod definition;
#[doc(hidden)]
pub mod model;
mod objects;
mod reconcile;
mod session;
#[cfg(test)]
mod tests;
pub mod thrift;

pub use client::{Address, Client, Login, Settings};
pub use definition::{Column, Definition, Storage, TableName};
pub use objects::Table;
pub use reconcile::{Finding, Reconciled};
pub use session::{Error, Metastore, Pending, Session};
