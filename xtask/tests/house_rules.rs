//! The rules of the workspace's layout.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use cargo_metadata::{DependencyKind, Metadata, MetadataCommand, Package, Target};

/// The crates from the bottom up, each with the earlier ones that it must not know.
const LAYERS: &[(&str, &[&str])] = &[
    ("shape", &[]),
    ("storage", &["shape"]),
    ("runtime", &["shape", "storage"]),
    ("tensor-core", &[]),
    ("transforms", &[]),
    ("kernels", &[]),
    ("ir", &["runtime", "kernels"]),
    ("autodiff", &["runtime", "kernels"]),
    ("compiler", &["runtime", "kernels"]),
    ("cpu", &[]),
    ("gpu", &[]),
    ("derive", &[]),
    ("ops", &[]),
    ("nn", &["kernels"]),
    ("io", &["kernels"]),
    ("onnx", &["kernels"]),
    ("models", &["kernels"]),
    ("mpi", &["kernels"]),
    ("lawgrad", &[]),
    ("cli", &[]),
    ("benches", &[]),
];

/// Packages that stand beside the layers and depend on none of them.
const TOOLS: &[&str] = &["laws", "xtask"];

/// The buffers, the thread pool and the mapping of files.
const MAY_BE_UNSAFE: &[&str] = &["storage", "runtime", "io"];

/// Besides these there are only dot files and the build folder.
const TOP_LEVEL: &[&str] = &[
    "CHANGELOG.md",
    "Cargo.lock",
    "Cargo.toml",
    "LICENSE-APACHE",
    "LICENSE-MIT",
    "README.md",
    "benches",
    "crates",
    "docs",
    "rust-toolchain.toml",
    "xtask",
];

static WORKSPACE: LazyLock<Metadata> =
    LazyLock::new(|| MetadataCommand::new().no_deps().exec().unwrap());

fn short(package: &str) -> &str {
    package.strip_prefix("lawgrad-").unwrap_or(package)
}

fn layer(name: &str) -> Option<usize> {
    LAYERS.iter().position(|&(layer, _)| layer == name)
}

fn assert_none(violations: impl IntoIterator<Item = String>) {
    let violations = Vec::from_iter(violations);
    assert!(violations.is_empty(), "\n{}", violations.join("\n"));
}

/// The rule that a dependency of `user` on `used` breaks, if any.
fn broken_rule(user: &str, used: &str, kind: DependencyKind) -> Option<&'static str> {
    // A crate turns on its own features for its tests by depending on itself.
    if user == used && kind == DependencyKind::Development {
        return None;
    }
    if used == "laws" {
        return (kind != DependencyKind::Development).then_some("is only ever a dev-dependency");
    }
    match (layer(user), layer(used)) {
        (Some(user), _) if LAYERS[user].1.contains(&used) => Some("it must not know"),
        (Some(user), Some(used)) if used < user => None,
        _ => Some("is not an earlier layer"),
    }
}

#[test]
fn the_layering_rule_tells_good_from_bad() {
    use DependencyKind::{Development, Normal};
    for (user, used, kind, allowed) in [
        ("transforms", "shape", Normal, true),
        ("shape", "laws", Development, true),
        ("shape", "laws", Normal, false),
        ("shape", "transforms", Development, false),
        ("storage", "shape", Normal, false),
        ("compiler", "kernels", Normal, false),
        ("compiler", "cpu", Normal, false),
        ("laws", "shape", Normal, false),
        ("cli", "unheard-of", Normal, false),
    ] {
        assert_eq!(broken_rule(user, used, kind).is_none(), allowed, "{user} on {used}");
    }
}

#[test]
fn crates_depend_only_on_earlier_layers() {
    let mut violations = Vec::new();
    for package in &WORKSPACE.packages {
        let user = short(&package.name);
        if layer(user).is_none() && !TOOLS.contains(&user) {
            violations.push(format!("{user} has no place in LAYERS"));
        }
        for dependency in package.dependencies.iter().filter(|d| d.path.is_some()) {
            let used = short(&dependency.name);
            let rule = broken_rule(user, used, dependency.kind);
            violations.extend(rule.map(|rule| format!("{user} depends on {used}, which {rule}")));
        }
    }
    assert_none(violations);
}

/// A workspace build unites everyone's features, which hides one that a crate forgot to ask for.
#[test]
fn each_crate_builds_alone() {
    let failure = |package: &Package| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["check", "--quiet", "--package", &package.name, "--target-dir"]);
        let output = cargo.arg(WORKSPACE.target_directory.join("alone")).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        (!output.status.success()).then(|| format!("{} alone:\n{errors}", package.name))
    };
    let is_published = |package: &&Package| package.publish != Some(Vec::new());
    assert_none(WORKSPACE.packages.iter().filter(is_published).filter_map(failure));
}

#[test]
fn crates_forbid_unsafe_code() {
    let is_root = |t: &&Target| t.is_lib() || t.is_bin() || t.is_proc_macro();
    let packages = WORKSPACE.packages.iter().filter(|p| !MAY_BE_UNSAFE.contains(&short(&p.name)));
    let roots = packages.flat_map(|package| &package.targets).filter(is_root);
    assert_none(roots.filter_map(|Target { src_path, .. }| {
        let source = fs::read_to_string(src_path).unwrap();
        let forbids = source.lines().any(|line| line == "#![forbid(unsafe_code)]");
        (!forbids).then(|| format!("{src_path} lacks #![forbid(unsafe_code)]"))
    }));
}

#[test]
fn the_top_level_holds_nothing_else() {
    let entries = WORKSPACE.workspace_root.read_dir_utf8().unwrap().map(Result::unwrap);
    assert_none(entries.filter_map(|entry| {
        let name = entry.file_name();
        let built = name == "target" || WORKSPACE.target_directory.starts_with(entry.path());
        let belongs = built || name.starts_with('.') || TOP_LEVEL.contains(&name);
        (!belongs).then(|| format!("{name} does not belong at the top level"))
    }));
}

/// Each law target checks the rows of its own section.
#[test]
fn the_laws_page_has_a_section_for_each_crate_with_laws() {
    const ADVICE: &str = "docs/laws.md is out of date: run `cargo xtask laws --write-docs`";
    let page = fs::read_to_string(WORKSPACE.workspace_root.join("docs/laws.md")).expect(ADVICE);
    let introduction = include_str!("../src/laws_introduction.md");
    assert_eq!(page.split("\n## ").next().map(str::trim), Some(introduction.trim()), "{ADVICE}");
    let sections = Vec::from_iter(page.lines().filter_map(|line| line.strip_prefix("## ")));
    let has_laws = |p: &&Package| p.targets.iter().any(|t| t.is_test() && t.name == "laws");
    let crates = WORKSPACE.packages.iter().filter(has_laws).map(|package| package.name.as_str());
    assert_eq!(sections, Vec::from_iter(BTreeSet::from_iter(crates)), "{ADVICE}");
}
