//! Restores the files in `compat/release/records/`. `docs/compatibility.md` lists their placeholders.

use std::fmt::Write;
use std::fs;

use holdkeeper_e2e::{Cluster, Manifest, Object, json, workspace};
use jiff::{SignedDuration, Timestamp};
use ring::digest::{SHA256, digest};

/// Creates each object in the file `name`, or merges it into the object of that name.
pub fn restore(cluster: &Cluster, name: &str) {
    restore_with(cluster, name, &[]);
}

/// [`restore`], with values for the placeholders that only the scenario can fill.
pub fn restore_with(cluster: &Cluster, name: &str, values: &[(&str, &str)]) {
    let path = workspace().join(format!("compat/release/records/{name}.yaml"));
    let file = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{name}: {error}"));
    let now = Timestamp::now();

    // One document at a time, since a placeholder may name an object from an earlier one.
    for document in file.split("\n---\n") {
        let object = fill(document, |placeholder| {
            resolve(cluster, now, values, placeholder)
        })
        .document();
        let api = cluster.within(object.namespace());
        let id = format!("{}/{}", object.text("/kind"), object.name());
        let without_status = object.with(json!({"status": null}));
        if api.find(&id).is_some() {
            api.patch(&id, without_status);
        } else {
            api.create(without_status);
        }
        if let Some(status) = object.get("status") {
            api.patch_status(&id, status);
        }
    }
}

/// Replaces each `${…}`, from the last to the first so that they can nest.
fn fill(document: &str, resolve: impl Fn(&str) -> String) -> String {
    let mut text = document.to_owned();
    while let Some(start) = text.rfind("${") {
        let end = start + text[start..].find('}').expect("a placeholder is closed");
        let value = resolve(&text[start + 2..end]);
        text.replace_range(start..=end, &value);
    }
    text
}

fn resolve(
    cluster: &Cluster,
    now: Timestamp,
    values: &[(&str, &str)],
    placeholder: &str,
) -> String {
    let value = match placeholder.splitn(3, ' ').collect::<Vec<_>>()[..] {
        ["namespace"] => cluster.namespace().to_owned(),
        ["now"] => format!("{now:.0}"),
        ["now", "+", later] => format!("{:.0}", now + later.parse::<SignedDuration>().unwrap()),
        ["now", "as", format] => now.strftime(format).to_string(),
        ["uid", object] => cluster.get(object).uid().to_owned(),
        ["field", object, pointer] => cluster.get(object).text(pointer).to_owned(),
        ["sha256", digits, text] => sha256(text)[..digits.parse().unwrap()].to_owned(),
        _ => {
            let given = values.iter().find(|(name, _)| *name == placeholder);
            given.map_or("", |(_, value)| value).to_owned()
        }
    };
    assert!(!value.is_empty(), "${{{placeholder}}} has no value");
    value
}

/// Not the product's function: a change to that would rename stored objects, and must fail here.
fn sha256(text: &str) -> String {
    let mut hex = String::new();
    for byte in digest(&SHA256, text.as_bytes()).as_ref() {
        write!(hex, "{byte:02x}").unwrap();
    }
    hex
}
