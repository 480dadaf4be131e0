//! The layout that `docs/architecture.md` describes: imports point one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each library crate, and those of this workspace that it may depend on.
const LAYERS: [(&str, &[&str]); 17] = [
    ("crates/regexp", &[]),
    ("crates/ruby", &["event", "regexp"]),
    ("crates/conf", &["regexp", "ruby"]),
    ("crates/event", &[]),
    ("crates/buffer", &[]),
    ("crates/simhdfs", &[]),
    ("crates/core", &["conf", "event", "regexp"]),
    ("crates/net", &["conf", "event", "core"]),
    ("crates/manifest", &["event", "buffer"]),
    (
        "crates/delivery",
        &["conf", "event", "core", "buffer", "manifest"],
    ),
    ("crates/parquet", &["event", "core"]),
    ("crates/tail", &["core", "buffer"]),
    ("crates/kerberos", &[]),
    (
        "crates/kafka",
        &["conf", "event", "core", "buffer", "delivery", "kerberos"],
    ),
    ("crates/metastore", &["kerberos"]),
    ("crates/webhdfs", &["core", "kerberos", "simhdfs"]),
    (
        "plugins",
        &[
            "conf",
            "event",
            "core",
            "buffer",
            "net",
            "delivery",
            "tail",
            "webhdfs",
            "simhdfs",
            "ruby",
            "kafka",
            "kerberos",
            "manifest",
            "metastore",
            "parquet",
        ],
    ),
];

const PLUGIN_FOLDERS: [&str; 6] = ["input", "filter", "parse", "format", "codec", "output"];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Each source file of a crate, as its path below `src` and its text.
fn sources(folder: &str) -> Vec<(PathBuf, String)> {
    let source = root().join(folder).join("src");
    let (mut folders, mut files) = (vec![source.clone()], Vec::new());
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|it| it == "rs") {
                let text = fs::read_to_string(&path).unwrap();
                files.push((path.strip_prefix(&source).unwrap().to_owned(), text));
            }
        }
    }
    files
}

fn top_module(path: &Path) -> String {
    let first = Path::new(path.iter().next().unwrap());
    first.file_stem().unwrap().to_str().unwrap().to_owned()
}

fn leading_name(text: &str) -> String {
    let is_in_name = |it: &char| it.is_alphanumeric() || *it == '_';
    text.trim_start().chars().take_while(is_in_name).collect()
}

/// The names that follow `prefix` in `code`, also within braces.
fn names_after(prefix: &str, code: &str) -> Vec<String> {
    let mut names = Vec::new();
    for (position, _) in code.match_indices(prefix) {
        let rest = &code[position + prefix.len()..];
        names.push(leading_name(rest));
        let mut depth = 0;
        for (position, character) in rest.char_indices().filter(|_| rest.starts_with('{')) {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (0, _) => break,
                (1, '{' | ',') => names.push(leading_name(&rest[position + 1..])),
                _ => {}
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

/// For each top-level module of a crate, the others that it uses.
fn imports(folder: &str) -> BTreeMap<String, BTreeSet<String>> {
    let files = sources(folder);
    let modules: BTreeSet<String> = files.iter().map(|(path, _)| top_module(path)).collect();
    let lib = fs::read_to_string(root().join(folder).join("src/lib.rs")).unwrap();
    // A name that the crate's root exports stands for the module that it comes from.
    let home = |name: &String| {
        let exports = |it: &&String| names_after(&format!("use {it}::"), &lib).contains(name);
        modules.get(name).or_else(|| modules.iter().find(exports))
    };
    let mut imports: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (path, text) in &files {
        let code = text.lines().filter(|it| !it.trim_start().starts_with("//"));
        let code = code.collect::<Vec<_>>().join("\n");
        let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
        let mut names = names_after("crate::", &code);
        names.extend(names_after(&"super::".repeat(depth), &code));
        let module = top_module(path);
        let others = names.iter().filter_map(home).filter(|it| **it != module);
        let others: Vec<_> = others.cloned().collect();
        imports.entry(module).or_default().extend(others);
    }
    imports
}

#[test]
fn each_crate_depends_only_on_those_below_it() {
    for entry in fs::read_dir(root().join("crates")).unwrap() {
        let folder = format!("crates/{}", entry.unwrap().file_name().display());
        let is_listed = LAYERS.iter().any(|(listed, _)| *listed == folder);
        assert!(is_listed, "add {folder} to LAYERS");
    }
    for (folder, allowed) in LAYERS {
        let manifest = fs::read_to_string(root().join(folder).join("Cargo.toml")).unwrap();
        let lines = manifest.lines();
        for used in lines.filter_map(|line| line.strip_prefix("logchute-")) {
            let used = leading_name(used);
            assert!(allowed.contains(&&*used), "{folder} depends on {used}");
        }
    }
}

#[test]
fn no_import_cycle_joins_two_top_level_modules() {
    for folder in ["plugins", "crates/core", "crates/net", "crates/delivery"] {
        let mut left = imports(folder);
        assert!(left.values().any(|it| !it.is_empty()), "{folder}");
        // Modules that use none of those left are taken away, until only cycles remain.
        loop {
            let names: BTreeSet<String> = left.keys().cloned().collect();
            left.retain(|_, used| !used.is_disjoint(&names));
            if left.len() == names.len() {
                break;
            }
        }
        assert!(left.is_empty(), "{folder} has a cycle among {left:#?}");
    }
}

#[test]
fn the_plugins_crate_holds_plugins_and_none_imports_the_table() {
    let (mut inside, mut all) = (0, 0);
    for (path, text) in sources("plugins") {
        let lines = text.lines().count();
        all += lines;
        if PLUGIN_FOLDERS.contains(&&*top_module(&path)) {
            inside += lines;
        }
    }
    assert!(inside * 100 >= all * 95, "{inside} of {all} lines");
    for (module, used) in imports("plugins") {
        assert!(!used.contains("table"), "{module} imports the table");
    }
}
