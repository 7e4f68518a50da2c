//! The four ways to fail the game day, as functions of what was recorded. A time counts from the
//! first write.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

/// How long `status` may take to learn of a need: a change of leader, and its first samples.
pub const GRACE: Duration = Duration::from_mins(1);

/// The `missing` rows that no restore accounts for. A row is known by when it was acknowledged.
///
/// A restore or an undo goes back to one moment in `set_aside`, and drops the rest of that range.
/// So it accounts for no row that is older than one of the range which it kept.
pub fn lost_rows(
    stored: &[Duration],
    missing: &[Duration],
    set_aside: &Range<Duration>,
) -> Vec<Duration> {
    let last_kept = stored.iter().filter(|row| set_aside.contains(*row)).max();
    let is_accounted_for = |row: &Duration| set_aside.contains(row) && Some(row) > last_kept;
    let rows = missing.iter().copied();
    rows.filter(|row| !is_accounted_for(row)).collect()
}

/// A Node, as one write left it.
#[derive(Clone, Default)]
pub struct Node {
    pub name: String,
    pub boot_id: String,
    /// It is not Ready, or is out of service.
    pub is_down: bool,
    pub is_cordoned: bool,
    pub is_granted: bool,
    /// The volumes that the attach controller has given it.
    pub attached: BTreeSet<String>,
    /// The volumes that its kubelet wants, or has not unmounted yet.
    pub in_use: BTreeSet<String>,
}

/// What happened to a node. A Node's object shows neither a hang nor a power-off.
#[derive(Clone)]
pub enum Event {
    Changed(Node),
    Hung { boot_id: String },
    PoweredOff { boot_id: String },
}

/// Each time that a second node could write to a volume.
///
/// A node can write once the volume is attached and in use. A detach does not end that, since not
/// every storage enforces one: only the kubelet's unmount or a power-off does.
pub fn second_writers(events: &[Event]) -> Vec<String> {
    // The node's name, by the volume and the boot that can write to it.
    let mut writers = BTreeMap::<(&String, &String), &String>::new();
    let (mut ended, mut failures) = (BTreeSet::new(), Vec::new());
    for event in events {
        match event {
            Event::PoweredOff { boot_id } => {
                ended.insert(boot_id);
                writers.retain(|(_, boot), _| *boot != boot_id);
            }
            Event::Changed(node) if !ended.contains(&node.boot_id) => {
                writers.retain(|(volume, boot), name| {
                    **name != node.name || (**boot == node.boot_id && node.in_use.contains(*volume))
                });
                for volume in node.attached.intersection(&node.in_use) {
                    let first = writers.iter().find(|((other, _), _)| *other == volume);
                    let first = first.map(|(_, name)| *name);
                    let is_new = writers
                        .insert((volume, &node.boot_id), &node.name)
                        .is_none();
                    if is_new && let Some(first) = first {
                        let second = &node.name;
                        failures.push(format!("{first} and {second} could write to {volume}"));
                    }
                }
            }
            Event::Changed(_) | Event::Hung { .. } => {}
        }
    }
    failures
}

/// How many volumes were in use on several nodes. With none, [`second_writers`] has judged nothing.
pub fn moved_volumes(events: &[Event]) -> usize {
    let mut users = BTreeMap::<_, BTreeSet<_>>::new();
    for event in events {
        if let Event::Changed(node) = event {
            for volume in node.attached.intersection(&node.in_use) {
                users.entry(volume).or_default().insert(&node.name);
            }
        }
    }
    users.values().filter(|nodes| nodes.len() > 1).count()
}

/// Each cordon or grant that left more than `budget` nodes out. A node that hangs is out at once,
/// although it stays Ready for a while.
pub fn budget_overruns(events: &[Event], budget: usize) -> Vec<String> {
    let mut nodes = BTreeMap::<&String, &Node>::new();
    let (mut stopped, mut failures) = (BTreeSet::new(), Vec::new());
    for event in events {
        let node = match event {
            Event::Changed(node) => node,
            Event::Hung { boot_id } | Event::PoweredOff { boot_id } => {
                stopped.insert(boot_id);
                continue;
            }
        };
        let before = nodes.insert(&node.name, node);
        let step = if node.is_granted && !before.is_some_and(|it| it.is_granted) {
            "granted"
        } else if node.is_cordoned && !before.is_some_and(|it| it.is_cordoned) {
            "cordoned"
        } else {
            continue;
        };
        let out = nodes.values().filter(|it| {
            it.is_down || it.is_cordoned || it.is_granted || stopped.contains(&it.boot_id)
        });
        let out: Vec<_> = out.map(|it| it.name.as_str()).collect();
        if out.len() > budget {
            failures.push(format!(
                "{} was {step}, which left {} out under a budget of {budget}",
                node.name,
                out.join(" and ")
            ));
        }
    }
    failures
}

/// A time in which only a person could have helped an object.
#[derive(Clone)]
pub struct Need {
    pub object: String,
    pub time: Range<Duration>,
}

/// One run of `holdkeeper status`.
pub struct Answer {
    pub time: Range<Duration>,
    /// The names of the objects for which it wants a person.
    pub objects: Vec<String>,
}

impl Need {
    /// Whether `answer` reports it. `None` if it came too early to be blamed, or too late.
    pub fn is_reported_by(&self, answer: &Answer) -> Option<bool> {
        let is_within = self.time.start <= answer.time.start && answer.time.end <= self.time.end;
        let is_named = answer.objects.contains(&self.object);
        let is_due = answer.time.start > self.time.start + GRACE;
        (is_within && (is_named || is_due)).then_some(is_named)
    }
}

/// Each need about which `status` was silent. To report some other object is not enough.
pub fn silences(needs: &[Need], answers: &[Answer]) -> Vec<String> {
    let silence = |need: &Need| {
        let mut answers = answers.iter();
        let answer = answers.find(|it| need.is_reported_by(it) == Some(false))?;
        Some(format!(
            "{} needed a person from {} s on, and at {} s status did not say so",
            need.object,
            need.time.start.as_secs(),
            answer.time.start.as_secs()
        ))
    };
    needs.iter().filter_map(silence).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(range: Range<u64>) -> Range<Duration> {
        Duration::from_secs(range.start)..Duration::from_secs(range.end)
    }

    #[test]
    fn a_restore_accounts_only_for_the_end_of_its_range() {
        for (missing, set_aside, lost) in [
            (&[][..], 0..0, &[][..]),
            (&[9], 0..0, &[9]),
            (&[4, 5, 6], 3..7, &[]),
            (&[2, 3, 4, 5, 6], 3..7, &[2]),
            (&[5, 6, 7], 3..7, &[7]),
            (&[3, 5, 6], 3..7, &[3]),
        ] {
            let times = |rows: &[u64]| rows.iter().copied().map(Duration::from_secs).collect();
            let stored: Vec<_> = (0..10).filter(|row| !missing.contains(row)).collect();
            let [stored, missing, lost]: [Vec<_>; 3] = [&stored[..], missing, lost].map(times);
            assert_eq!(lost_rows(&stored, &missing, &seconds(set_aside)), lost);
        }
    }

    /// Reads events such as `a1 attached used`: the node a, in its first boot, and what is true of it.
    fn events(script: &str) -> Vec<Event> {
        let event = |line: &str| {
            let words: Vec<_> = line.split_whitespace().collect();
            let (boot_id, has) = (words[0].to_owned(), |word| words.contains(&word));
            let volumes = |word| has(word).then(|| "v".to_owned()).into_iter().collect();
            match words[1..] {
                ["hangs"] => Event::Hung { boot_id },
                ["off"] => Event::PoweredOff { boot_id },
                _ => Event::Changed(Node {
                    name: boot_id[..1].to_owned(),
                    boot_id,
                    is_down: has("down"),
                    is_cordoned: has("cordoned"),
                    is_granted: has("granted"),
                    attached: volumes("attached"),
                    in_use: volumes("used"),
                }),
            }
        };
        script.split(',').map(event).collect()
    }

    #[test]
    fn a_volume_may_move_only_after_an_unmount_or_a_power_off() {
        for (between, failures) in [
            ("a1 attached, a1", 0),
            ("b1 used, a1", 0),
            ("a1 hangs, a1 off, a1 down attached used, a1 down used", 0),
            ("a2 used", 0),
            ("b1", 1),
            ("a1 hangs, a1 down used", 1),
            ("b0 off", 1),
            ("a1 off, a2 attached used", 1),
        ] {
            let script = format!("a1 attached used, {between}, b1 attached used, b1 attached used");
            assert_eq!(second_writers(&events(&script)).len(), failures, "{script}");
        }
        let late = events("a1 attached used, a1 used, b1 attached used, a1 off");
        assert_eq!(second_writers(&late), ["a and b could write to v"]);
    }

    #[test]
    fn a_volume_has_moved_once_a_second_node_has_used_it() {
        let moved = |script| moved_volumes(&events(script));
        assert_eq!(moved("a1 attached used, a2 attached used, b1 used"), 0);
        assert_eq!(moved("a1 attached used, a1, b1 attached used"), 1);
    }

    #[test]
    fn no_update_may_start_while_another_node_is_out() {
        for (script, failures) in [
            ("a1 cordoned, a1 cordoned granted, a2, b1 cordoned", 0),
            ("a1 cordoned granted, b1 down, a1 cordoned granted down", 0),
            ("a1 hangs, a1 off, a2, b1 cordoned", 0),
            ("a1 cordoned, b1 cordoned", 1),
            ("a2 granted, b1 cordoned", 1),
            ("a1 down, b1 cordoned", 1),
            ("a1 hangs, b1 cordoned", 1),
            ("b1 cordoned, a1 down, b1 cordoned granted", 1),
        ] {
            let events = events(&format!("a1, b1, {script}"));
            assert_eq!(budget_overruns(&events, 1).len(), failures, "{script}");
            assert!(budget_overruns(&events, 2).is_empty(), "{script}");
        }
    }

    #[test]
    fn status_must_name_a_need_from_its_grace_to_its_end() {
        let needs = [Need {
            object: "a".into(),
            time: seconds(100..200),
        }];
        for (answers, failures) in [
            (&[(50, ""), (130, ""), (170, "a"), (210, "")][..], 0),
            (&[(199, "")], 0),
            (&[(170, "")], 1),
            (&[(170, "b")], 1),
            (&[(110, "a"), (170, "a"), (180, "")], 1),
        ] {
            let answer = |&(second, object): &(u64, &str)| Answer {
                time: seconds(second..second + 2),
                objects: object.split_whitespace().map(str::to_owned).collect(),
            };
            let record: Vec<_> = answers.iter().map(answer).collect();
            assert_eq!(silences(&needs, &record).len(), failures, "{answers:?}");
        }
    }
}
