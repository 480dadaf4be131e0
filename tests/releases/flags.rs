//! Every command, flag and argument, hidden ones too.

use clap::{Arg, Command};

use crate::surface::Surface;

fn spellings(argument: &Arg) -> Vec<String> {
    let longs = argument.get_long().into_iter();
    let longs = longs.chain(argument.get_all_aliases().unwrap_or_default());
    let shorts = argument.get_short().into_iter();
    let shorts = shorts.chain(argument.get_all_short_aliases().unwrap_or_default());
    let position = argument.get_index().map(|it| format!("argument {it}"));
    longs
        .map(|long| format!("--{long}"))
        .chain(shorts.map(|short| format!("-{short}")))
        .chain(position)
        .collect()
}

fn facts(argument: &Arg) -> Vec<String> {
    let count = argument.get_num_args().unwrap();
    let mut facts = Vec::new();
    if count.min_values() == 0 {
        facts.push("stands alone".into());
    }
    if !argument.is_required_set() {
        facts.push("optional".into());
    }
    facts.extend(
        argument
            .get_env()
            .map(|it| format!("from {}", it.display())),
    );
    if count.takes_values() {
        facts.push("takes a value".into());
        let defaults = argument.get_default_values().iter();
        facts.extend(defaults.map(|it| format!("default {it:?}")));
        let choices = argument.get_possible_values();
        facts.extend(choices.iter().map(|it| format!("takes {}", it.get_name())));
    }
    facts
}

fn add(surface: &mut Surface, name: &str, command: &Command) {
    surface.add(name.into(), []);
    for argument in command.get_arguments() {
        for spelling in spellings(argument) {
            surface.add(format!("{name} {spelling}"), facts(argument));
        }
    }
    for inner in command.get_subcommands() {
        for word in inner.get_all_aliases().chain([inner.get_name()]) {
            add(surface, &format!("{name} {word}"), inner);
        }
    }
}

#[test]
fn every_released_command_and_flag_keeps_its_spellings_values_and_default() {
    let mut command = logchute::command_line().disable_help_subcommand(true);
    command.build();
    let mut surface = Surface::default();
    add(&mut surface, "logchute", &command);
    surface.assert_keeps_releases("flags.txt");
}
