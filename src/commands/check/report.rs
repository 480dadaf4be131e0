//! The lines that `check` prints, each as soon as it is known.

use std::fmt::Display;
use std::io::{self, Write};

use crate::printable::printable;

/// Proof that a failed step has been printed.
pub struct Failed(());

/// A step's result: later ones are not tried after a failure.
pub type Step<T = ()> = Result<T, Failed>;

/// Ignores a closed standard output, so that the check still deletes its scratch file and sets the
/// exit status.
pub fn line(text: impl Display) {
    let _ = writeln!(io::stdout(), "{text}");
}

/// Escapes `text`, because it may come from a server.
fn row(verdict: &str, name: &str, text: impl Display) {
    let text = printable(&text.to_string());
    line(format_args!("  {verdict:<8}{name:<13}{text}"));
}

pub fn note(name: &str, text: impl Display) {
    row("", name, text);
}

pub fn ok(step: &str, text: impl Display) {
    row("ok", step, text);
}

pub fn warn(step: &str, text: impl Display) {
    row("warning", step, text);
}

pub fn fail(step: &str, text: impl Display) -> Failed {
    row("FAILED", step, text);
    Failed(())
}
