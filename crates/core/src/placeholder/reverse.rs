//! Reads a tag and values back from a resolved path. That can be ambiguous, so it is only for
//! records of buffer formats 1 and 2, which were stored without them.

use fancy_regex::Regex;
use logchute_event::Zone;

use super::{INDEX, Origin, Part, PathTemplate, escape, strftime};

impl PathTemplate {
    /// What a path that ends in a resolved one was resolved from. Where two values could be parted
    /// in several ways, the first is the longer.
    pub fn origin(&self, path: &str, slice: i64, zone: &Zone) -> Origin {
        let pattern = |part: &Part| match part {
            Part::Text(format) => literal(&strftime(format, slice, zone)),
            Part::Fixed(text) | Part::Host(text) => literal(text),
            Part::Tag | Part::Field(_) => "([^/]*)".to_owned(),
            Part::TagWord(_) => "[^/.]*".to_owned(),
            Part::TagRange(_) | Part::EscapedTag(_) => "[^/]*".to_owned(),
        };
        let components = self.components.iter();
        let components = components.map(|parts| parts.iter().map(pattern).collect::<String>());
        let regex = Regex::new(&format!("{}$", components.collect::<Vec<_>>().join("/")));
        let names = Vec::from_iter(path.split('/').map(escape::restore_first_character));
        let path = names.join("/");
        let path = match self.has_index() {
            true => path,
            false => path.replace(&format!(".{INDEX}"), ""),
        };
        let mut origin = Origin::default();
        let Some(found) = regex
            .ok()
            .and_then(|regex| regex.captures(path.as_str()).ok()?)
        else {
            return origin;
        };
        let values = self
            .parts()
            .filter(|part| matches!(part, Part::Tag | Part::Field(_)));
        for (part, text) in values.zip(found.iter().skip(1).flatten()) {
            let value = escape::unescape(text.as_str());
            match part {
                Part::Field(position) => {
                    origin.values.push((self.fields[*position].clone(), value))
                }
                _ => origin.tag = Some(String::from_utf8_lossy(&value).into_owned()),
            }
        }
        origin
    }
}

fn literal(text: &str) -> String {
    fancy_regex::escape(text).into_owned()
}
