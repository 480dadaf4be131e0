//! Finds placeholders that would give nothing, or something else than they seem to.

use logchute_conf::Section;

use super::{DAY_SECONDS, Part, PathTemplate, next_placeholder, tag_part};

/// The parameters of `<inject>` that name a field.
const INJECTED_KEYS: [&str; 4] = ["hostname_key", "worker_id_key", "tag_key", "time_key"];
/// The strftime directives that show the hour.
const HOUR_DIRECTIVES: &str = "HkIlRTrXcpP";

impl PathTemplate {
    /// Warns at `parameter` of the output `section`, which this was parsed from. The output's
    /// slices are `slice_seconds` long.
    pub fn warn_of_mistakes(&self, section: &Section, parameter: &str, slice_seconds: Option<i64>) {
        let warn = |message: &str| section.warn(parameter, message);
        let (mut rest, buffer) = (
            section.get(parameter).unwrap_or_default(),
            section.section("buffer"),
        );
        let chunk_keys = buffer.as_ref().map_or("", Section::argument);
        while let Some((start, name, end)) = next_placeholder(rest) {
            if let Some(message) = self.mistaken_name(&rest[start..end], name, chunk_keys) {
                warn(&message);
            }
            rest = &rest[end..];
        }
        if let Some(inject) = section.section("inject") {
            let names = INJECTED_KEYS.iter().filter_map(|key| inject.get(key));
            for name in names.filter(|name| self.reads_field(name)) {
                warn(&format!(
                    "<inject> adds `{name}` after the path is resolved, so `${{{name}}}` does not \
                     get it; write `${{hostname}}`, `${{tag}}` or strftime, or add the field in a \
                     record_transformer filter"
                ));
            }
        }
        if self.has_directive(HOUR_DIRECTIVES)
            && slice_seconds.is_some_and(|it| it % DAY_SECONDS == 0)
        {
            warn(
                "a slice is a whole day, so the hour in the path is always midnight; set a shorter `timekey`",
            );
        }
        let has_flume_name = |part: &Part| matches!(part, Part::Text(text) if text.contains("%["));
        if self.has_directive("nt") || self.parts().any(has_flume_name) {
            warn(
                "unlike in Flume, `%n` is a line break, `%t` a tab, and `%[…]` stays as it is; \
                 write `%-m`, `%s` or `${hostname}`",
            );
        }
    }

    fn reads_field(&self, name: &str) -> bool {
        let mut typed = self.fields.iter().map(ToString::to_string);
        typed.any(|it| it == name || it.strip_prefix("$.") == Some(name))
    }

    /// What is likely wrong with the placeholder `typed`, whose name is `name`.
    fn mistaken_name(&self, typed: &str, name: &str, chunk_keys: &str) -> Option<String> {
        let is_chunk_key = chunk_keys
            .split([',', ' ', '"', '[', ']'])
            .any(|key| key == name);
        match (typed, name) {
            (_, "time_slice") => Some(format!(
                "`{typed}` is read as a field of the record; for the time of the slice write \
                 strftime, such as `%Y%m%d`"
            )),
            ("%{index}", _) => None,
            ("${hostname}" | "${uuid}", _) if is_chunk_key => Some(format!(
                "`{typed}` does not come from the record; for the chunk key write `${{$.{name}}}`"
            )),
            _ if typed.starts_with('%') && self.fields.iter().any(|it| it.to_string() == name) => {
                Some(format!(
                    "`{typed}` is read as a field of the record; if that is meant, write `${{{name}}}`"
                ))
            }
            _ => None,
        }
    }

    /// The first placeholder that gives nothing for this tag and text of the fields.
    pub fn empty_placeholder(&self, tag: &str, values: &[&[u8]]) -> Option<String> {
        self.parts().find_map(|part| match *part {
            Part::TagWord(position) if tag_part(tag, position).is_empty() => {
                Some(format!("${{tag[{position}]}}"))
            }
            Part::TagRange(range) if range.of(tag).is_empty() => Some(range.to_string()),
            Part::Field(position) if values.get(position).is_none_or(|it| it.is_empty()) => {
                Some(format!("${{{}}}", self.fields[position]))
            }
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    fn report(path: &str, lines: &str, slice_seconds: i64) -> String {
        let (section, _) = testing::section(&format!("<match>\npath {path}\n{lines}\n</match>"));
        let template = PathTemplate::parse(path, "h").unwrap();
        template.warn_of_mistakes(&section, "path", Some(slice_seconds));
        testing::report(&section)
    }

    #[test]
    fn a_placeholder_that_misleads_is_warned_of() {
        for (path, lines, advice) in [
            ("/part-%{time_slice}", "", "write strftime"),
            ("/a.%{file_extension}", "", "write `${file_extension}`"),
            (
                "/${node}",
                "<inject>\nhostname_key node\n</inject>",
                "<inject> adds `node`",
            ),
            (
                "/${$.t}",
                "<inject>\ntag_key t\n</inject>",
                "<inject> adds `t`",
            ),
            (
                "/${hostname}",
                "<buffer time, hostname>\n</buffer>",
                "`${$.hostname}`",
            ),
            ("/%Y%m%d%k", "", "always midnight"),
            ("/%Y%n", "", "unlike in Flume"),
            ("/%[FQDN]", "", "unlike in Flume"),
        ] {
            let report = report(path, lines, DAY_SECONDS);
            assert!(report.contains(advice), "{path}: {report}");
        }
        let usual = "/%{tag}/${index}/%Y%m%d%H/%{hostname}.${hostname}.%{uuid}.%{index}";
        assert_eq!(report(usual, "<buffer time,index>\n</buffer>", 3600), "");
    }

    #[test]
    fn the_placeholder_that_gives_nothing_is_named() {
        let template = PathTemplate::parse("/${tag[1]}/${k}", "h").unwrap();
        let empty = |tag, value: &str| template.empty_placeholder(tag, &[value.as_bytes()]);
        assert_eq!(empty("a.b", "v"), None);
        assert_eq!(empty("a", "v").unwrap(), "${tag[1]}");
        assert_eq!(empty("a.b", "").unwrap(), "${k}");
    }
}
