//! Hadoop's errors, with the names and wording that clients go by.

use std::io;

use serde_json::json;

use crate::Front;
use crate::request::Reply;

pub(crate) type Result<T> = std::result::Result<T, Exception>;

#[derive(Debug)]
pub(crate) struct Exception {
    name: &'static str,
    message: String,
}

/// Fails with the exception of this name, and a formatted message.
macro_rules! throw {
    ($name:ident, $($message:tt)*) => {
        return Err($crate::exception::Exception::new(stringify!($name), format!($($message)*)))
    };
}
pub(crate) use throw;

impl Exception {
    pub fn new(name: &'static str, message: String) -> Self {
        Self { name, message }
    }

    pub fn answer(self, op: &str, front: &Front) -> Reply {
        let (status, name) = match (self.name, front) {
            (_, Front::HttpFs) if op == "TRUNCATE" => (500, "RemoteException"),
            ("FileNotFoundException", _) => (404, self.name),
            (
                "IllegalArgumentException"
                | "HadoopIllegalArgumentException"
                | "InvalidPathException"
                | "UnsupportedOperationException",
                _,
            ) => (400, self.name),
            (_, Front::HttpFs) => (500, self.name),
            _ => (403, self.name),
        };
        let remote = json!({"exception": name, "javaClassName": name, "message": self.message});
        Reply {
            status,
            ..Reply::json(json!({ "RemoteException": remote }))
        }
    }
}

impl From<io::Error> for Exception {
    fn from(error: io::Error) -> Self {
        Self::new("IOException", error.to_string())
    }
}
