//! `<group>`: limits on the rate of files, by what their paths say.

use std::time::Duration;

use logchute_conf::{Invalid, Parameters, Section};
use logchute_core::regexp::{Flags, Regexp};
use logchute_tail::GroupLimit;

use super::settings::{GroupSettings, RuleSettings};

/// How the kubelet names its links.
const CONTAINER_LOG: &str = r"^/var/log/containers/(?<podname>[^_]+)_(?<namespace>[^_]+)_(?<container>.+)-(?<docker_id>\h{64})\.log$";

pub struct Groups {
    pattern: Regexp,
    period: Duration,
    /// Those with the most conditions first.
    rules: Vec<RuleSettings>,
}

impl Groups {
    pub fn configure(section: &Section) -> Result<Self, Invalid> {
        let sections = section.sections("rule");
        let rules: Vec<_> = sections.iter().map(RuleSettings::read).collect();
        let settings = GroupSettings::read(section)?;
        let mut rules = rules.into_iter().collect::<Result<Vec<_>, _>>()?;
        let pattern = settings
            .pattern
            .map_or_else(|| Regexp::new(CONTAINER_LOG, Flags::default()), Ok);
        let pattern = pattern.map_err(|reason| section.error("pattern", reason))?;
        if rules.is_empty() {
            return Err(section.error("", "a <group> needs a <rule>"));
        }
        for (rule, section) in rules.iter().zip(&sections) {
            let is_named = |name: &String| pattern.names().iter().any(|(it, _)| it == name);
            if let Some((name, _)) = rule.conditions.0.iter().find(|(name, _)| !is_named(name)) {
                return Err(
                    section.error("match", format!("`pattern` has no group (?<{name}>...)"))
                );
            }
            if rule.limit < -1 {
                return Err(
                    section.error("limit", "expected a number of lines, or -1 for no limit")
                );
            }
        }
        rules.sort_by_key(|rule| std::cmp::Reverse(rule.conditions.0.len()));
        let period = settings.rate_period;
        Ok(Self {
            pattern,
            period,
            rules,
        })
    }

    pub fn limit_of(&self, path: &str) -> Option<GroupLimit> {
        let captures = self.pattern.captures(path).ok()??;
        let holds = |(name, pattern): &(String, Regexp)| {
            let numbers = self.pattern.names().iter().find(|(it, _)| it == name);
            let text = numbers
                .and_then(|(_, it)| captures.last_of(it))
                .map_or("", |it| &path[it]);
            pattern.is_match(text) == Ok(true)
        };
        let number = self
            .rules
            .iter()
            .position(|rule| rule.conditions.0.iter().all(holds))?;
        Some(GroupLimit {
            number,
            records: self.rules[number].limit.try_into().ok()?,
            period: self.period,
        })
    }
}

#[cfg(test)]
mod tests {
    use logchute_core::testing;

    use super::*;

    #[test]
    fn a_file_belongs_to_the_closest_rule() {
        let (section, _) = testing::section(
            r#"<source>
            <rule>
              match {"namespace": "/shop/"}
              limit 100
            </rule>
            <rule>
              match {"namespace": "/shop/", "podname": "/^db/"}
              limit -1
            </rule>
            </source>"#,
        );
        let groups = Groups::configure(&section).unwrap();
        let limit = |pod| groups.limit_of(&format!("/var/log/containers/{pod}_c-{:064}.log", 0));
        let limits = ["web_shop", "db_shop", "web_blog"].map(|pod| limit(pod).map(|it| it.records));
        assert_eq!(limits, [Some(100), None, None]);
    }
}
