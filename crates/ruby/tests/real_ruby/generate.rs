//! Random expressions, from `grammar.txt`.

use std::collections::{HashMap, HashSet};

/// One hole in so many gets a value of any kind.
const WRONG_KIND_ONE_IN: u8 = 16;

/// The kinds of a whole expression.
const ROOTS: [&str; 11] = ["S", "S", "S", "V", "V", "I", "L", "F", "B", "A", "H"];

struct Generator {
    forms: HashMap<&'static str, Vec<&'static str>>,
    random: fastrand::Rng,
}

/// So many different expressions, each with at least one hole filled.
pub fn expressions(count: usize, seed: u64) -> Vec<String> {
    let mut forms: HashMap<_, Vec<_>> = HashMap::new();
    for line in include_str!("grammar.txt")
        .lines()
        .filter(|it| !it.starts_with('#'))
    {
        let (kind, listed) = line.split_once(' ').unwrap();
        forms.entry(kind).or_default().extend(listed.split(" ¦ "));
    }
    let mut generator = Generator {
        forms,
        random: fastrand::Rng::with_seed(seed),
    };
    let mut seen = HashSet::new();
    let all = std::iter::repeat_with(|| {
        let (kind, depth) = (
            generator.random.choice(ROOTS).unwrap(),
            generator.random.u8(1..=4),
        );
        generator.code(kind, depth)
    });
    all.filter(|code| seen.insert(code.clone()))
        .take(count)
        .collect()
}

impl Generator {
    fn code(&mut self, kind: &str, depth: u8) -> String {
        // At the bottom a form has no hole, or is nothing but one.
        let may_stand = |form: &&&str| {
            depth > 0 || !form.contains('‹') || form.chars().count() == 3 && kind != "V"
        };
        let forms: Vec<_> = self.forms[kind].iter().filter(may_stand).copied().collect();
        let mut pieces = self.random.choice(forms).unwrap().split('‹');
        let mut code = pieces.next().unwrap().to_owned();
        for (hole, after) in pieces.map(|it| it.split_once('›').unwrap()) {
            let is_wrong = depth > 0 && hole < "a" && self.random.u8(..WRONG_KIND_ONE_IN) == 0;
            let inner = self.code(if is_wrong { "X" } else { hole }, depth.saturating_sub(1));
            // At the start of a statement or after a name, a brace could be a block's.
            code += &if inner.starts_with('{') {
                format!("({inner})")
            } else {
                inner
            };
            code += after;
        }
        code
    }
}
