//! Finds the programs and files that scenarios use, and reads the harness's settings.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Once;
use std::{env, fs, thread};

/// The root of the repository.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("e2e/ is inside the workspace")
}

/// The path of a program on `PATH`, or else among those that `make tools` fetched.
pub fn find_tool(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain([workspace().join(".tools/bin")])
        .map(|dir| dir.join(name))
        .find(|path| path.is_file())
}

/// [`find_tool`], for a program that `make tools` provides.
pub fn tool(name: &str) -> PathBuf {
    find_tool(name)
        .unwrap_or_else(|| panic!("{name} is neither on PATH nor in .tools/bin: run `make tools`"))
}

/// Says that the current test is skipped for want of something, such as `ceph`. Fails instead if
/// `HOLDKEEPER_REQUIRE_<WANTED>` is 1.
#[track_caller]
pub fn skip(wanted: &str, why: &str) {
    let variable = format!("HOLDKEEPER_REQUIRE_{}", wanted.to_uppercase());
    assert!(
        setting(&variable) != Some(1_u8),
        "{variable} is set, but {why}"
    );
    announce(&format!("SKIPPED: {why}"));
}

/// Prints past the test runner's capture, so that the line shows for a passing test too.
pub(crate) fn announce(line: &str) {
    let line = format!(
        "{}: {line}\n",
        thread::current().name().unwrap_or("scenario")
    );
    let _ = io::stderr().write_all(line.as_bytes());
}

/// The variable with which the images tune the allocator, and its value.
pub fn allocator_settings() -> (&'static str, &'static str) {
    let mut lines = include_str!("../../Containerfile").lines();
    let value = lines.find_map(|line| line.strip_prefix("ENV GLIBC_TUNABLES="));
    ("GLIBC_TUNABLES", value.expect("the image sets it"))
}

/// The binary under test: `HOLDKEEPER_BIN`, or else the one in cargo's target directory.
pub fn holdkeeper_binary() -> PathBuf {
    static CHECKED: Once = Once::new();
    let target = setting("CARGO_TARGET_DIR").unwrap_or_else(|| PathBuf::from("target"));
    let path = workspace()
        .join(setting("HOLDKEEPER_BIN").unwrap_or_else(|| target.join("debug/holdkeeper")));
    assert!(
        path.is_file(),
        "{} is missing: run `make build`, or set HOLDKEEPER_BIN",
        path.display()
    );
    CHECKED.call_once(|| {
        if let Some(source) = newer_source(&path) {
            announce(&format!(
                "WARNING: the binary under test is older than {source}: run `make build`"
            ));
        }
    });
    path
}

/// A source that has changed since `binary` was built, going by the list that cargo leaves beside it.
fn newer_source(binary: &Path) -> Option<String> {
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    let built = modified(binary)?;
    let sources = fs::read_to_string(binary.with_extension("d")).ok()?;
    sources
        .split_whitespace()
        // A commit changes only what `--version` prints.
        .filter(|source| !source.contains("/.git/"))
        .find(|source| modified(Path::new(source)) > Some(built))
        .map(str::to_owned)
}

/// An environment variable. Empty counts as unset, and a malformed value is a failure.
pub fn setting<T: FromStr>(name: &str) -> Option<T> {
    let text = env::var(name).ok().filter(|text| !text.trim().is_empty())?;
    Some(
        text.trim()
            .parse()
            .unwrap_or_else(|_| panic!("{name} cannot be {text:?}")),
    )
}
