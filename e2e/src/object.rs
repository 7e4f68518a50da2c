//! Reading and writing Kubernetes objects as plain JSON.

use serde_json::Value;

/// Objects or a patch, as YAML text (indented as you like) or as JSON values.
pub trait Manifest {
    /// Every document.
    fn documents(&self) -> Vec<Value>;

    /// The only document.
    #[track_caller]
    fn document(&self) -> Value {
        let mut documents = self.documents();
        assert_eq!(documents.len(), 1, "expected exactly one document");
        documents.remove(0)
    }
}

impl Manifest for str {
    fn documents(&self) -> Vec<Value> {
        let filled = self.lines().filter(|line| !line.trim().is_empty());
        let margin = filled
            .map(|line| line.len() - line.trim_start_matches(' ').len())
            .min()
            .unwrap_or(0);
        let text: String = self
            .lines()
            .flat_map(|line| [line.get(margin..).unwrap_or(""), "\n"])
            .collect();
        let documents: Vec<Value> =
            serde_saphyr::from_multiple(&text).unwrap_or_else(|error| panic!("bad YAML: {error}"));
        documents
            .into_iter()
            .filter(|document| !document.is_null())
            .collect()
    }
}

impl Manifest for String {
    fn documents(&self) -> Vec<Value> {
        self.as_str().documents()
    }
}

impl Manifest for Value {
    fn documents(&self) -> Vec<Value> {
        vec![self.clone()]
    }
}

impl Manifest for Vec<Value> {
    fn documents(&self) -> Vec<Value> {
        self.clone()
    }
}

impl<T: Manifest + ?Sized> Manifest for &T {
    fn documents(&self) -> Vec<Value> {
        (**self).documents()
    }
}

/// Shorthands on a Kubernetes object. What is absent reads as empty.
pub trait Object {
    /// The string at a JSON pointer such as `/status/phase`.
    fn text(&self, pointer: &str) -> &str;

    /// The array at a JSON pointer.
    fn items(&self, pointer: &str) -> &[Value];

    /// The value of a label.
    fn label(&self, key: &str) -> Option<&str>;

    /// The value of an annotation.
    fn annotation(&self, key: &str) -> Option<&str>;

    /// A copy with a JSON merge patch applied: `null` removes a key, and an array replaces the old one.
    fn with(&self, patch: impl Manifest) -> Value;

    /// `metadata.name`.
    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// `metadata.namespace`.
    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    /// `metadata.uid`.
    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    /// `metadata.resourceVersion`. With one etcd behind all kinds, it orders every change in the cluster.
    fn revision(&self) -> u64 {
        self.text("/metadata/resourceVersion").parse().unwrap_or(0)
    }

    /// Whether the object has a deletion timestamp.
    fn is_terminating(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    /// The condition of a type.
    fn condition(&self, kind: &str) -> Option<&Value> {
        self.items("/status/conditions")
            .iter()
            .find(|condition| condition["type"] == kind)
    }

    /// Whether the condition of a type is `True`.
    fn is(&self, kind: &str) -> bool {
        self.condition(kind)
            .is_some_and(|condition| condition["status"] == "True")
    }

    /// `status.waits`.
    fn waits(&self) -> &[Value] {
        self.items("/status/waits")
    }

    /// Whether a Node has a taint with this key.
    fn has_taint(&self, key: &str) -> bool {
        self.items("/spec/taints")
            .iter()
            .any(|taint| taint["key"] == key)
    }
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        at(self, pointer).and_then(Value::as_str).unwrap_or("")
    }

    fn items(&self, pointer: &str) -> &[Value] {
        at(self, pointer)
            .and_then(Value::as_array)
            .map_or(&[], Vec::as_slice)
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    fn with(&self, patch: impl Manifest) -> Value {
        let mut copy = self.clone();
        merge(&mut copy, patch.document());
        copy
    }
}

#[track_caller]
fn at<'a>(value: &'a Value, pointer: &str) -> Option<&'a Value> {
    // Without the slash nothing would ever be found, and a check for absence could not fail.
    assert!(
        pointer.starts_with('/'),
        "a JSON pointer starts with a slash, unlike {pointer:?}"
    );
    value.pointer(pointer)
}

fn merge(target: &mut Value, patch: Value) {
    let Value::Object(patch) = patch else {
        *target = patch;
        return;
    };
    let mut fields = match target.take() {
        Value::Object(fields) => fields,
        _ => serde_json::Map::new(),
    };
    for (key, value) in patch {
        if value.is_null() {
            fields.remove(&key);
        } else {
            merge(fields.entry(key).or_insert(Value::Null), value);
        }
    }
    *target = Value::Object(fields);
}

/// The current time as Kubernetes writes it.
pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

/// The number of bytes in a quantity such as `10Gi`, rounded up. Empty is zero.
#[track_caller]
pub fn bytes(quantity: &str) -> u128 {
    let (number, suffix) = quantity.split_at(
        quantity
            .find(|c: char| c != '.' && !c.is_ascii_digit())
            .unwrap_or(quantity.len()),
    );
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("0{whole}{fraction}")
        .parse()
        .expect("a quantity starts with a number");
    let mut divisor: u128 = fraction.chars().map(|_| 10).product();
    let power = |prefixes: [&str; 6]| {
        (1..)
            .zip(prefixes)
            .find_map(|(power, prefix)| (prefix == suffix).then_some(power))
    };
    let unit = if let Some(power) = power(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        1024_u128.pow(power)
    } else if let Some(power) = power(["k", "M", "G", "T", "P", "E"]) {
        1000_u128.pow(power)
    } else if let Some(exponent) = suffix
        .strip_prefix(['e', 'E'])
        .and_then(|exponent| exponent.parse().ok())
    {
        10_u128.pow(exponent)
    } else if suffix == "m" {
        divisor *= 1000;
        1
    } else {
        assert!(suffix.is_empty(), "{quantity:?} is not a quantity");
        1
    };
    (digits * unit).div_ceil(divisor)
}

/// A number of bytes in the largest binary unit that divides it.
pub(crate) fn quantity(bytes: u128) -> String {
    let units = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let power = bytes.max(1).trailing_zeros() / 10;
    format!("{}{}", bytes >> (10 * power), units[power as usize])
}

/// An object or a list as YAML, cut down to what helps in a failure's message.
pub(crate) fn describe(value: &Value) -> String {
    const MAX_LINES: usize = 200;
    let brief =
        |object: &Value| object.with(serde_json::json!({"metadata": {"managedFields": null}}));
    let shown = match value["items"].as_array() {
        Some(items) => items.iter().take(10).map(brief).collect(),
        None => brief(value),
    };
    let yaml = serde_saphyr::to_string(&shown).unwrap_or_else(|_| shown.to_string());
    let mut lines: Vec<_> = yaml.lines().collect();
    if lines.len() > MAX_LINES {
        // Names come first and status last.
        lines.splice(MAX_LINES / 2..lines.len() - MAX_LINES / 2, ["…"]);
    }
    lines.join("\n")
}
