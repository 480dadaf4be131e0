//! The sources in fluent-package's stock `conf.d`, which must not stop the start.

use std::sync::Arc;

use logchute_conf::{Invalid, Section};
use logchute_core::Plugin;
use logchute_core::api::Input;

use super::inert::Inert;

/// The `obsolete_plugins` input.
pub const OBSOLETE_PLUGINS: Plugin<dyn Input> = Plugin {
    name: "obsolete_plugins",
    summary: "Is ignored, with a warning: there are no gems to check.",
    parameters: &[],
    configure: |section, _| {
        let message = "obsolete_plugins is ignored, as logchute loads no gems; remove it";
        ignore(section, message)
    },
};

/// The `fluent_package_update_notifier` input.
pub const UPDATE_NOTIFIER: Plugin<dyn Input> = Plugin {
    name: "fluent_package_update_notifier",
    summary: "Is ignored, with a warning: logchute does not look for updates.",
    parameters: &[],
    configure: |section, _| {
        let message = "fluent_package_update_notifier is ignored, as logchute does not look for \
                       updates; remove it";
        ignore(section, message)
    },
};

fn ignore(section: &Section, message: &str) -> Result<Arc<dyn Input>, Invalid> {
    section.warn("", message);
    section.ignore();
    Ok(Arc::new(Inert(())))
}
