//! A parameter that names a field of the record.

use std::ops::Deref;

use logchute_event::FieldPath;

/// A key, `$.a.b[0]` or `$['a']['b'][0]`.
#[derive(Clone, Debug)]
pub struct Field(FieldPath);

impl logchute_conf::Value for Field {
    fn kind() -> String {
        "field".to_owned()
    }

    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map(Self).map_err(|error| error.to_string())
    }
}

impl Deref for Field {
    type Target = FieldPath;

    fn deref(&self) -> &FieldPath {
        &self.0
    }
}
