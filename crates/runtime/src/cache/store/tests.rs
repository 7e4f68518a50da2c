use holdkeeper_api::Meta;
use holdkeeper_api::k8s::Pod;

use super::*;

fn pod(name: &str, node: &str, version: u64) -> Pod {
    let meta = Meta {
        key: Key::new("ns", name),
        version: version.into(),
        ..Meta::default()
    };
    Pod {
        meta,
        node: Some(node.into()),
        ..Pod::default()
    }
}

fn broken(name: &str, version: u64) -> Item<Pod> {
    Err(Box::new(Unreadable {
        target: pod(name, "", version).target(),
        cause: "bad".into(),
    }))
}

fn list(
    store: &mut Store<Pod>,
    version: u64,
    items: impl IntoIterator<Item = Item<Pod>>,
) -> Vec<Delta<Pod>> {
    store.expect_list();
    answer_list(store, version, items)
}

fn answer_list(
    store: &mut Store<Pod>,
    version: u64,
    items: impl IntoIterator<Item = Item<Pod>>,
) -> Vec<Delta<Pod>> {
    store.begin_list(version.into());
    let mut deltas: Vec<_> = items
        .into_iter()
        .filter_map(|item| store.listed(item))
        .collect();
    deltas.extend(store.end_list());
    deltas
}

fn synced() -> Store<Pod> {
    let mut store = Store::default();
    let deltas = list(
        &mut store,
        10,
        [Ok(pod("a", "n1", 1)), Ok(pod("b", "n1", 2))],
    );
    assert_eq!(deltas, [Delta::Everything]);
    store
}

fn on_node(store: &Store<Pod>, node: &str) -> Vec<String> {
    let found = store.find(&Pod::ON_NODE, &Key::cluster(node)).unwrap();
    found
        .readable()
        .iter()
        .map(|pod| pod.name().to_owned())
        .collect()
}

#[test]
fn a_kind_cannot_be_read_until_its_list_has_ended() {
    let mut store = Store::default();
    store.begin_list(10.into());
    store.listed(Ok(pod("a", "n1", 1)));
    assert!(
        store
            .get(&Key::new("ns", "b"))
            .unwrap_err()
            .is(&Reason::KIND_SYNCING)
    );
    assert!(store.all().is_err());
}

#[test]
fn a_lost_kind_is_not_an_empty_one() {
    let mut store = synced();
    assert_eq!(store.reset(Availability::Missing), Some(Delta::Everything));
    assert!(store.all().unwrap_err().is(&Reason::KIND_MISSING));
    assert_eq!(store.reset(Availability::Missing), None);
}

#[test]
fn a_relist_announces_deletions_and_nothing_that_is_unchanged() {
    let mut store = synced();
    let deltas = list(&mut store, 20, [Ok(pod("b", "n1", 15))]);
    assert_eq!(
        deltas,
        [Delta::Object {
            old: Some(pod("a", "n1", 1).into()),
            new: None
        }]
    );
    assert_eq!(on_node(&store, "n1"), ["b"]);
}

#[test]
fn a_relist_replaces_objects_in_place() {
    let mut store = synced();
    let before = Arc::downgrade(&store.get(&Key::new("ns", "a")).unwrap().unwrap());
    store.begin_list(20.into());
    store.listed(Ok(pod("a", "n1", 15)));
    assert!(
        before.upgrade().is_none(),
        "the old copy outlived its replacement"
    );
    assert_eq!(on_node(&store, "n1"), ["a", "b"]);
}

#[test]
fn a_relist_keeps_the_copy_of_an_unchanged_object() {
    let mut store = synced();
    let before = Arc::downgrade(&store.get(&Key::new("ns", "a")).unwrap().unwrap());
    list(
        &mut store,
        20,
        [Ok(pod("a", "n1", 1)), Ok(pod("b", "n2", 2))],
    );
    assert!(before.upgrade().is_some());
    assert_eq!(on_node(&store, "n1"), ["a"]);
    assert_eq!(on_node(&store, "n2"), ["b"]);
}

#[test]
fn a_change_outside_the_view_wakes_nobody_but_moves_the_version() {
    let mut store = synced();
    assert_eq!(store.changed(Ok(pod("a", "n1", 11))), None);
    assert_eq!(
        store
            .get(&Key::new("ns", "a"))
            .unwrap()
            .unwrap()
            .meta
            .version,
        11.into()
    );
}

#[test]
fn indexes_follow_their_objects() {
    let mut store = synced();
    store.changed(Ok(pod("a", "n2", 11)));
    store.deleted(&Key::new("ns", "b"), 12.into());
    assert_eq!(
        (on_node(&store, "n1"), on_node(&store, "n2")),
        (vec![], vec!["a".to_owned()])
    );
}

#[test]
fn an_index_that_is_added_later_has_every_object_and_follows_them() {
    let by_name = Index::<Pod> {
        name: "name",
        keys: |pod| vec![Key::cluster(pod.name())],
    };
    let mut store = synced();
    store.add_index(&by_name);
    store.changed(Ok(pod("c", "n1", 11)));
    store.deleted(&Key::new("ns", "b"), 12.into());
    let count = |name| {
        store
            .find(&by_name, &Key::cluster(name))
            .unwrap()
            .readable()
            .len()
    };
    assert_eq!(["a", "b", "c"].map(count), [1, 0, 1]);
}

#[test]
fn a_late_reply_does_not_bring_back_an_object_that_a_relist_dropped() {
    let mut store = synced();
    list(&mut store, 20, [Ok(pod("b", "n1", 2))]);
    assert_eq!(store.written(pod("a", "n1", 11)), None);
}

#[test]
fn an_undecodable_object_never_passes_for_an_absent_one() {
    let mut store = synced();
    assert_eq!(store.changed(broken("a", 11)), Some(Delta::Everything));
    assert!(
        store
            .get(&Key::new("ns", "a"))
            .unwrap_err()
            .is(&Reason::UNREADABLE)
    );
    assert!(
        store
            .find(&Pod::ON_NODE, &Key::cluster("n9"))
            .unwrap()
            .complete()
            .is_err()
    );
    assert!(store.with_prefix("ns", "").unwrap().complete().is_err());
    assert_eq!(on_node(&store, "n1"), ["b"]);
    // It cannot belong to these.
    assert!(store.with_prefix("ns", "b").unwrap().complete().is_ok());
    assert!(
        store
            .find(&Pod::USING_CLAIM, &Key::new("other", "c"))
            .unwrap()
            .complete()
            .is_ok()
    );

    assert_eq!(
        store.deleted(&Key::new("ns", "a"), 12.into()),
        Some(Delta::Everything)
    );
    assert!(store.all().unwrap().complete().is_ok());
}

#[test]
fn a_relist_forgets_an_undecodable_object_that_is_gone() {
    let mut store = synced();
    store.changed(broken("c", 11));
    list(&mut store, 20, []);
    assert_eq!(store.all().unwrap().complete(), Ok(vec![]));
}

#[test]
fn a_late_event_does_not_undo_our_own_write() {
    let mut store = synced();
    assert!(store.written(pod("a", "n3", 14)).is_some());
    assert_eq!(store.changed(Ok(pod("a", "n2", 11))), None);
    assert_eq!(store.deleted(&Key::new("ns", "a"), 12.into()), None);
    assert_eq!(on_node(&store, "n3"), ["a"]);
}

#[test]
fn a_late_reply_does_not_bring_back_a_deleted_object() {
    let mut store = synced();
    store.deleted(&Key::new("ns", "a"), 12.into());
    assert_eq!(store.written(pod("a", "n1", 11)), None);
    assert_eq!(on_node(&store, "n1"), ["b"]);
}

#[test]
fn a_list_from_a_restored_etcd_wins() {
    let mut store = synced();
    store.written(pod("a", "n3", 14));
    list(&mut store, 5, [Ok(pod("a", "n0", 1))]);
    assert_eq!(on_node(&store, "n0"), ["a"]);
}

#[test]
fn a_relist_neither_undoes_nor_drops_a_write_that_overtook_it() {
    for older in [Ok(pod("a", "n1", 1)), broken("a", 15)] {
        let mut store = synced();
        store.expect_list();
        store.written(pod("a", "n3", 21));
        store.written(pod("created", "n3", 22));
        let deltas = answer_list(&mut store, 20, [older, Ok(pod("b", "n1", 2))]);
        assert_eq!(deltas, []);
        assert_eq!(on_node(&store, "n3"), ["a", "created"]);

        // They are protected from this list only.
        list(&mut store, 5, [Ok(pod("a", "n0", 1))]);
        assert!(on_node(&store, "n3").is_empty());
    }
}

#[test]
fn a_write_shows_before_the_page_that_has_it_arrives() {
    let mut store = synced();
    store.expect_list();
    store.begin_list(20.into());
    store.written(pod("a", "n3", 19));
    assert_eq!(on_node(&store, "n3"), ["a"]);
}

#[test]
fn a_relist_overrules_a_write_that_it_postdates() {
    let mut store = synced();
    store.expect_list();
    store.written(pod("a", "n3", 14));
    store.begin_list(20.into());
    store.written(pod("b", "n3", 15));
    store.written(pod("created", "n3", 16));
    store.listed(Ok(pod("a", "n2", 17)));
    store.end_list();
    assert_eq!(on_node(&store, "n2"), ["a"]);
    assert_eq!(store.len(), 1);
}
