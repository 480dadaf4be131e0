//! Filters that take personal data out of events.
//!
//! Text can leave a route before it reaches such a filter: as an error event, in a warning or in
//! the log. The router, [`Warning`](crate::Warning) and the logger see to that, so no plugin has to.

/// What stands for text that cannot be masked.
pub const WITHHELD: &str = "[withheld]";

/// What the rest of the program asks of a filter that masks.
pub trait Mask: Send + Sync {
    /// Masks a text that belongs to no field, such as a tag. `None` if nothing in it matches.
    fn text(&self, text: &str, addresses: Addresses) -> Option<String>;

    /// Whether it finds the same in a record that has not been parsed or renamed yet.
    fn suits_unparsed_text(&self) -> bool;

    /// The name of each rule, and how many matches it has had in records.
    fn matches(&self) -> Vec<(&str, u64)>;
}

/// What becomes of the IP addresses in a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addresses {
    /// They are masked as the rules say.
    Masked,
    /// They stay, since they are those of servers.
    Shown,
}
