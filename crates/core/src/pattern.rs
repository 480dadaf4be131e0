//! The patterns of `<match>` and `<filter>`.

use std::str::FromStr;

use crate::regexp::{Flags, Regexp};

/// Each level of nested braces recurses, so the depth is bounded.
const MAX_NESTING: usize = 32;

/// A set of tags, such as `access.** app.{a,b}.*`.
#[derive(Debug)]
pub struct Pattern(Vec<Alternative>);

#[derive(Debug)]
enum Alternative {
    Glob(Vec<Step>),
    Regexp(Regexp),
}

#[derive(Debug)]
enum Step {
    Byte(u8),
    /// `*`: anything within one part of the tag.
    WithinPart,
    /// `**`: anything.
    Anything,
    /// The dot in `a.**`, which may be the end of the tag instead.
    EndOfPart,
    /// `**.`: any number of whole parts.
    Parts,
    /// `{a,b}`
    Either(Vec<Vec<Step>>),
}

impl Pattern {
    /// Whether `tag` is in the set.
    pub fn matches(&self, tag: &str) -> bool {
        self.0.iter().any(|alternative| match alternative {
            Alternative::Glob(steps) => {
                let mut reached = vec![false; tag.len() + 1];
                reached[0] = true;
                advance(steps, tag.as_bytes(), &mut reached);
                reached[tag.len()]
            }
            Alternative::Regexp(regexp) => regexp.is_match(tag).unwrap_or_else(|reason| {
                tracing::warn!(%reason, "a tag counts as not matching");
                false
            }),
        })
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = if text.trim().is_empty() { "**" } else { text };
        let alternatives = text.split_whitespace().map(alternative);
        alternatives.collect::<Result<_, _>>().map(Self)
    }
}

fn alternative(text: &str) -> Result<Alternative, String> {
    let Some(rest) = text.strip_prefix('/') else {
        // Fluentd leaves out a final dot.
        let text = text
            .strip_suffix('.')
            .filter(|it| !it.ends_with('\\') && !it.ends_with("**"))
            .unwrap_or(text);
        return steps(&mut text.as_bytes(), 0).map(Alternative::Glob);
    };
    let expression = rest
        .strip_suffix('/')
        .ok_or_else(|| format!("`{text}` needs a closing slash; write a space in it as \\s"))?;
    // Fluentd adds the anchors without a group, so `/a|b/` also takes `ax`.
    Regexp::new(&format!(r"\A{expression}\Z"), Flags::default()).map(Alternative::Regexp)
}

/// Parses up to the end, or up to the `,` or `}` that ends a choice.
fn steps(rest: &mut &[u8], depth: usize) -> Result<Vec<Step>, String> {
    let mut steps = Vec::new();
    loop {
        let (step, length) = match **rest {
            [] => return Ok(steps),
            [b',' | b'}', ..] if depth > 0 => return Ok(steps),
            [b'{', ..] => (choices(rest, depth + 1)?, 1),
            [b'.', b'*', b'*', ..] => (Step::EndOfPart, 1),
            [b'*', b'*', b'.', ..] => (Step::Parts, 3),
            [b'*', b'*', ..] => (Step::Anything, 2),
            [b'*', ..] => (Step::WithinPart, 1),
            [b'\\', byte, ..] => (Step::Byte(byte), 2),
            [byte, ..] => (Step::Byte(byte), 1),
        };
        steps.push(step);
        *rest = rest.get(length..).unwrap_or_default();
    }
}

/// Parses from a `{`, and stops at its `}` or, as Fluentd does, at the end.
fn choices(rest: &mut &[u8], depth: usize) -> Result<Step, String> {
    if depth > MAX_NESTING {
        return Err(format!("braces nest more than {MAX_NESTING} deep"));
    }
    let mut choices = Vec::new();
    loop {
        match rest.split_first() {
            None | Some((b'}', _)) => return Ok(Step::Either(choices)),
            Some((_, after)) => *rest = after,
        }
        choices.push(steps(rest, depth)?);
    }
}

/// Moves every position in `reached` past `steps`. Keeping them all at once makes the time
/// linear in the tag's length, whatever a sender puts there.
fn advance(steps: &[Step], tag: &[u8], reached: &mut [bool]) {
    let follows_dot = |at: usize| at > 0 && tag[at - 1] == b'.';
    for step in steps {
        match step {
            Step::Byte(byte) => {
                for at in (0..=tag.len()).rev() {
                    reached[at] = at > 0 && reached[at - 1] && tag[at - 1] == *byte;
                }
            }
            Step::WithinPart | Step::Anything => {
                let crosses_dots = matches!(step, Step::Anything);
                for at in 1..=tag.len() {
                    reached[at] |= reached[at - 1] && (crosses_dots || !follows_dot(at));
                }
            }
            Step::EndOfPart => {
                for (reached, byte) in reached.iter_mut().zip(tag) {
                    *reached &= *byte == b'.';
                }
            }
            Step::Parts => {
                let mut has_begun = reached[0];
                for (at, reached) in reached.iter_mut().enumerate().skip(1) {
                    has_begun |= std::mem::replace(reached, has_begun && follows_dot(at));
                }
            }
            Step::Either(choices) => {
                let before = reached.to_vec();
                reached.fill(false);
                for choice in choices {
                    let mut after = before.clone();
                    advance(choice, tag, &mut after);
                    reached
                        .iter_mut()
                        .zip(after)
                        .for_each(|(any, one)| *any |= one);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pattern_takes_the_tags_that_fluentd_gives_it() {
        let cases: [(&str, &[&str], &[&str]); 15] = [
            ("", &["a", "a.b", ""], &[]),
            ("a", &["a"], &["b", "a.b", "aa"]),
            ("a.*", &["a.b", "a."], &["a", "a.b.c", "ab"]),
            ("a*", &["a", "abc"], &["a.b", "ba"]),
            ("a.**", &["a", "a.b", "a.b.c"], &["ab", "ab.c", "b.a"]),
            ("a**", &["a", "ab", "ab.c"], &["b.a"]),
            ("**.a", &["a", "b.a", "c.b.a"], &["ba", "a.b"]),
            (
                "a.**.b",
                &["a.b", "a.c.b", "a.c.d.b"],
                &["ab", "a.cb", "ac.b"],
            ),
            (
                "a.{b,c.**,}",
                &["a.b", "a.c", "a.c.d", "a."],
                &["a.b.d", "a"],
            ),
            ("{a,{b,c}d}.*", &["a.x", "cd.x"], &["b.x", "ad.x"]),
            (r"/(?!a\.)\w\.\d/", &["b.1"], &["a.1", "b.12", "xb.1"]),
            ("a.{b, c}", &["a.b", "c}"], &["a.c"]),
            ("a.", &["a"], &["a.b"]),
            ("a.* b", &["a.x", "b"], &["a", "b.x"]),
            (r"a\*,東京", &["a*,東京"], &["ab,東京"]),
        ];
        for (text, taken, left) in cases {
            let pattern: Pattern = text.parse().unwrap();
            for tag in taken {
                assert!(pattern.matches(tag), "{text} should take {tag}");
            }
            for tag in left {
                assert!(!pattern.matches(tag), "{text} should leave {tag}");
            }
        }
    }

    #[test]
    fn no_tag_makes_a_pattern_backtrack() {
        let pattern: Pattern = "**a**a**a**a**a**a**b".parse().unwrap();
        assert!(!pattern.matches(&"a".repeat(100_000)));
    }

    #[test]
    fn an_unfinished_pattern_is_refused() {
        for text in ["/a", "/(/", &"{".repeat(10_000)] {
            assert!(text.parse::<Pattern>().is_err(), "{text}");
        }
    }
}
