//! `completions`, `man` and `parameters`: documents made from the program's own definitions.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Args, CommandFactory};
use logchute_conf::{Declaration, Parameter, Parameters};
use logchute_core::{Common, Reference, System};
use logchute_plugins::table;

use super::{CommandLine, Outcome, print};
use crate::logging;

const INTRODUCTION: &str = "\
# Parameters

`logchute parameters` prints this page from the declarations that the program reads a conf with.
[Configuration](configuration.md) explains the syntax and the types of value. A name marked v0.12
stands directly in the plugin's own section, and counts when the inner section is absent.
";

/// What `<system>` takes.
pub const SYSTEM_PARAMETERS: &[Declaration] =
    &[System::DECLARATION, logging::Settings::DECLARATION];

#[derive(Args)]
#[command(after_help = "Example:\n  logchute completions bash > /etc/bash_completion.d/logchute")]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

#[derive(Args)]
#[command(after_help = "Example:\n  logchute man | man -l -")]
pub struct Man {
    /// Where to write logchute.1 and a page for each command
    folder: Option<PathBuf>,
}

/// The definition of every command and flag.
pub fn command_line() -> clap::Command {
    CommandLine::command()
}

pub fn completions(arguments: &Completions) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(
        arguments.shell,
        &mut command_line(),
        "logchute",
        &mut script,
    );
    print(&script)
}

pub fn man(arguments: &Man) -> Outcome {
    if let Some(folder) = &arguments.folder {
        return std::fs::create_dir_all(folder)
            .and_then(|()| clap_mangen::generate_to(command_line(), folder))
            .map_err(|error| format!("cannot write into {}: {error}", folder.display()).into());
    }
    let mut page = Vec::new();
    clap_mangen::Man::new(command_line()).render(&mut page)?;
    print(&page)
}

pub fn parameters() -> Outcome {
    let plugins = table::reference();
    let mut page = format!("{INTRODUCTION}\n{}", contents(&plugins));
    page += "\n## System\n";
    page.extend(SYSTEM_PARAMETERS.iter().map(group));
    page += "\n## Every plugin\n";
    page += &group(&Common::DECLARATION);
    for (index, plugin) in plugins.iter().enumerate() {
        page += &format!("\n## {}\n\n{}\n", title(plugin), plugin.summary);
        page += &groups(plugin, &plugins[..index]);
    }
    print(page.as_bytes())
}

fn title(plugin: &Reference) -> String {
    format!("{} {}", plugin.name, plugin.kind)
}

fn link(text: &str, plugin: &Reference) -> String {
    format!("[{text}](#{})", title(plugin).replace(' ', "-"))
}

fn contents(plugins: &[Reference]) -> String {
    let mut table = String::from("| Kind | `@type` |\n|---|---|\n");
    for kind in plugins.chunk_by(|left, right| left.kind == right.kind) {
        let links: Vec<String> = kind
            .iter()
            .map(|plugin| link(plugin.name, plugin))
            .collect();
        table += &format!("| {} | {} |\n", kind[0].kind, links.join(", "));
    }
    table
}

fn group(declaration: &Declaration) -> String {
    let place = declaration.section.map(|name| format!("In `{name}`: "));
    let rows: String = declaration.parameters.iter().map(row).collect();
    format!(
        "\n{}{}\n\n| Parameter | Type | Default | Meaning |\n|---|---|---|---|\n{rows}",
        place.unwrap_or_default(),
        declaration.doc.trim()
    )
}

/// A table for each group of `plugin`, but only a link for one that an `earlier` plugin has too.
fn groups(plugin: &Reference, earlier: &[Reference]) -> String {
    let mut tables = String::new();
    let mut shared = BTreeMap::<usize, Vec<String>>::new();
    for declaration in plugin.parameters {
        let table = group(declaration);
        let has_it = |other: &Reference| other.parameters.iter().any(|it| group(it) == table);
        let Some(index) = earlier.iter().position(has_it) else {
            tables += &table;
            continue;
        };
        let names = declaration
            .parameters
            .iter()
            .map(|parameter| parameter.name);
        let names = declaration
            .section
            .map_or_else(|| names.collect(), |section| vec![section]);
        shared
            .entry(index)
            .or_default()
            .extend(names.iter().map(|name| format!("`{name}`")));
    }
    for (index, mut names) in shared {
        names.dedup();
        let first = link(&title(&earlier[index]), &earlier[index]);
        tables += &format!("\nAs for the {first}: {}.\n", names.join(", "));
    }
    tables
}

fn row(parameter: &Parameter) -> String {
    let mut names = format!("`{}`", parameter.name);
    names.extend(parameter.aliases.iter().map(|name| format!(", `{name}`")));
    names.extend(
        parameter
            .flat_names
            .iter()
            .map(|name| format!(", v0.12 `{name}`")),
    );
    let default = match parameter.default {
        Some("") => "empty".into(),
        Some(default) => format!("`{}`", default.replace('\t', "\\t").replace('\n', "\\n")),
        None if parameter.is_optional => String::new(),
        None => "required".into(),
    };
    let cells = [
        names,
        (parameter.kind)(),
        default,
        parameter.doc.trim().into(),
    ];
    format!(
        "| {} |\n",
        cells.map(|cell| cell.replace('|', "\\|")).join(" | ")
    )
}
