use holdkeeper_api::k8s::CONFIG_MAP;
use parking_lot::Mutex;
use serde_json::{Deserializer, Value, json};

use super::*;
use crate::error::decode;

/// An item is readable if its field `n` is a number.
#[derive(Default)]
struct Taken(Mutex<Vec<(bool, Value)>>);

impl Items for Taken {
    fn take_readable(&self, json: &[u8]) -> Option<usize> {
        let mut values = Deserializer::from_slice(json).into_iter::<Value>();
        let item = values.next()?.ok().filter(|item| item["n"].is_number())?;
        self.0.lock().push((true, item));
        Some(values.byte_offset())
    }

    fn take(&self, json: &[u8]) -> Result<(), Error> {
        self.0.lock().push((false, decode(&CONFIG_MAP, json)?));
        Ok(())
    }

    fn take_protobuf(&self, message: &[u8]) -> bool {
        self.take_readable(message) == Some(message.len())
    }
}

type Split = (String, Vec<(bool, Value)>);
const JSON: Encoding = Encoding::Json;
const PROTOBUF: Encoding = Encoding::Protobuf;

/// Parses after each part, however short.
fn split(encoding: Encoding, parts: &[&[u8]]) -> Result<Split, Error> {
    let taken = Taken::default();
    let mut splitter = Splitter::new(encoding, &CONFIG_MAP, &taken);
    for part in parts {
        splitter.feed(part)?;
        splitter.parse()?;
    }
    let version = splitter.finish()?.version.to_string();
    Ok((version, taken.0.into_inner()))
}

fn field(number: u8, value: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = vec![number << 3 | 2];
    prost::encode_length_delimiter(value.as_ref().len(), &mut bytes).unwrap();
    [&bytes, value.as_ref()].concat()
}

/// Without the envelope's last fields, which say nothing.
fn envelope(list: &[Vec<u8>]) -> Vec<u8> {
    let kind = field(1, field(2, "ConfigMapList"));
    [b"k8s\0".to_vec(), kind, field(2, list.concat())].concat()
}

fn list_meta(version: &str) -> Vec<u8> {
    field(1, field(2, version))
}

/// JSON as the server writes its own kinds, and a CRD's with white space added. Then protobuf.
fn lists() -> [(Encoding, Vec<u8>, Split); 3] {
    let mixed = [
        json!({"n": -1.5e-7, "text": "]}\"\\,{\u{1}é😀", "items": [{}]}),
        json!({"n": "odd", "more": [true, null, -7]}),
        json!({"n": 20}),
    ];
    let readable = [json!({"n": 1, "long": "x".repeat(200)}), json!({"n": 2})];
    let expected = |items: &[Value]| {
        let taken = items
            .iter()
            .map(|item| (item["n"].is_number(), item.clone()));
        ("7".to_owned(), taken.collect())
    };
    let (items, metadata) = (json!(mixed), json!({"resourceVersion": "7"}));
    let own = format!(r#"{{"kind":"List","count":123,"metadata":{metadata},"items":{items}}}"#);
    let spaced = format!("{:#}", json!({"items": items, "metadata": metadata}));
    let [first, second] = readable.clone().map(|item| field(2, item.to_string()));
    let binary = envelope(&[list_meta("7"), first, second]);
    [
        (JSON, own.into(), expected(&mixed)),
        (JSON, spaced.into(), expected(&mixed)),
        (PROTOBUF, binary, expected(&readable)),
    ]
}

#[test]
fn a_list_gives_the_same_items_wherever_it_is_divided() {
    for (encoding, mut list, expected) in lists() {
        list.push(b'\n');
        for at in 0..list.len() {
            let parts = [&list[..at], &list[at..]];
            assert_eq!(split(encoding, &parts).unwrap(), expected, "{at}");
        }
        let bytes: Vec<_> = list.chunks(1).collect();
        assert_eq!(split(encoding, &bytes).unwrap(), expected);
    }
}

#[test]
fn a_list_that_is_cut_short_is_refused() {
    for (encoding, list, _) in lists() {
        for at in 0..list.len() {
            assert!(split(encoding, &[&list[..at]]).is_err(), "{at}");
        }
    }
}

#[test]
fn only_a_json_list_is_taken_for_one() {
    let with = |items| format!(r#"{{"metadata":{{"resourceVersion":"7"}},"items":{items}}}"#);
    for empty in ["null", "[]"].map(with) {
        assert_eq!(split(JSON, &[empty.as_bytes()]).unwrap().1, []);
    }
    let odd = ["{}", "[{]", "[]}{"].map(with);
    let others = ["<html>", r#"{"items":[]}"#];
    for text in odd.iter().map(String::as_str).chain(others) {
        assert!(split(JSON, &[text.as_bytes()]).is_err(), "{text}");
    }
}

#[test]
fn a_protobuf_list_is_refused_unless_all_of_it_is_readable() {
    let empty = envelope(&[list_meta("7")]);
    assert_eq!(split(PROTOBUF, &[&empty]).unwrap().1, []);
    let overlong = [
        envelope(&[list_meta("7"), vec![0x12, 7]]),
        br#"{"n":1}"#.to_vec(),
    ];
    for odd in [
        b"<html>".to_vec(),
        envelope(&[]),
        envelope(&[list_meta("seven")]),
        envelope(&[list_meta("7"), field(2, r#"{"n":"odd"}"#)]),
        envelope(&[list_meta("7"), field(3, r#"{"n":1}"#)]),
        overlong.concat(),
    ] {
        assert!(split(PROTOBUF, &[&odd]).is_err(), "{odd:?}");
    }
}

#[test]
fn a_long_list_is_not_held() {
    let item = format!(r#"{{"n":1,"text":"{:1000}"}}"#, "");
    let json = format!(r#"{{"items":[{}"#, format!("{item},").repeat(1000));
    let binary = envelope(&vec![field(2, item); 1000]);
    for (encoding, list) in [(JSON, json.into_bytes()), (PROTOBUF, binary)] {
        let taken = Taken::default();
        let mut splitter = Splitter::new(encoding, &CONFIG_MAP, &taken);
        for frame in list.chunks(1000) {
            splitter.feed(frame).unwrap();
            assert!(splitter.pending.len() < BATCH_BYTES);
        }
    }
}
