//! Every `@type` and parameter of a conf.

use logchute_conf::{Declaration, Parameter, Parameters};
use logchute_plugins::{Common, table};

use crate::surface::Surface;

fn facts(parameter: &Parameter) -> Vec<String> {
    let kind = (parameter.kind)();
    // A choice lists its words in backquotes, and may gain more.
    let words = kind.split('`').skip(1).step_by(2);
    let mut facts: Vec<_> = words.map(|word| format!("takes {word}")).collect();
    if facts.is_empty() {
        facts.push(format!("type {kind}"));
    }
    facts.extend(parameter.default.map(|it| format!("default {it:?}")));
    if parameter.default.is_some() || parameter.is_optional {
        facts.push("optional".into());
    }
    facts
}

fn add(surface: &mut Surface, owner: &str, declarations: &[Declaration]) {
    surface.add(owner.into(), []);
    for declaration in declarations {
        let place = match declaration.section {
            Some(section) => format!("{owner} {section}"),
            None => owner.into(),
        };
        for parameter in declaration.parameters {
            for name in [parameter.name].iter().chain(parameter.aliases) {
                surface.add(format!("{place} {name}"), facts(parameter));
            }
            for name in parameter.flat_names {
                surface.add(format!("{owner} v0.12 {name}"), facts(parameter));
            }
        }
    }
}

#[test]
fn every_released_parameter_keeps_its_spellings_values_and_default() {
    let mut surface = Surface::default();
    add(&mut surface, "system", logchute::SYSTEM_PARAMETERS);
    add(&mut surface, "every plugin", &[Common::DECLARATION]);
    for plugin in table::reference() {
        let owner = format!("{} {}", plugin.kind, plugin.name);
        add(&mut surface, &owner, plugin.parameters);
    }
    surface.assert_keeps_releases("parameters.txt");
}
