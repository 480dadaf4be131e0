//! How a plugin describes itself, and how a section chooses one.

use std::sync::Arc;

use logchute_conf::{Declaration, Invalid, Section, did_you_mean};

use super::{Context, Registry};

/// One `@type`.
pub struct Plugin<T: ?Sized> {
    /// The word after `@type`.
    pub name: &'static str,
    /// What it does, for the reference page.
    pub summary: &'static str,
    /// All that it reads, for the reference page.
    pub parameters: &'static [Declaration],
    /// Makes one from its section. This has no effect outside the process, so `--dry-run` is safe.
    pub configure: fn(&Section, &Context) -> Result<Arc<T>, Invalid>,
}

/// All plugins of one kind.
pub struct Table<T: ?Sized + 'static> {
    /// The kind, such as `output`.
    pub kind: &'static str,
    /// The plugins.
    pub plugins: &'static [Plugin<T>],
}

/// What the reference page says of one plugin.
#[derive(Clone, Copy, Debug)]
pub struct Reference {
    /// Its kind.
    pub kind: &'static str,
    /// Its `@type`.
    pub name: &'static str,
    /// What it does.
    pub summary: &'static str,
    /// What it reads.
    pub parameters: &'static [Declaration],
}

impl<T: ?Sized> Table<T> {
    /// The plugin of this name.
    pub fn find(&self, name: &str) -> Option<&'static Plugin<T>> {
        self.plugins.iter().find(|plugin| plugin.name == name)
    }

    /// The plugin that `section` names with `@type` or `type`.
    pub fn select(
        &self,
        section: &Section,
        default_type: Option<&str>,
    ) -> Result<&'static Plugin<T>, Invalid> {
        let mut is_old = section.has("type") && !section.has("@type");
        if let (true, "format" | "parse", Some(default)) = (is_old, section.name(), default_type) {
            let _ = section.get("type");
            let message =
                format!("as in Fluentd, only `@type` counts here, so `{default}` is used");
            section.warn("type", message);
            is_old = false;
        }
        let key = if is_old { "type" } else { "@type" };
        let named: Option<String> = section.value(key)?;
        let name = named.as_deref().or(default_type);
        let name = name.ok_or_else(|| section.missing("@type"))?;
        self.find(name)
            .ok_or_else(|| self.refuse(section, key, name))
    }

    /// Describes each plugin.
    pub fn reference(&self) -> Vec<Reference> {
        let describe = |plugin: &Plugin<T>| Reference {
            kind: self.kind,
            name: plugin.name,
            summary: plugin.summary,
            parameters: plugin.parameters,
        };
        self.plugins.iter().map(describe).collect()
    }

    fn refuse(&self, section: &Section, key: &str, name: &str) -> Invalid {
        let names: Vec<&str> = self.plugins.iter().map(|plugin| plugin.name).collect();
        let hint = did_you_mean(name, names.iter().copied());
        let kind = self.kind;
        let mut message = format!("logchute has no {kind} `{name}`{hint}\n");
        if hint.is_empty() {
            message += &(Registry::linked().advice)(kind, name, section);
        }
        section.error(
            key,
            format!("{message}the {kind} types are: {}", names.join(", ")),
        )
    }
}
