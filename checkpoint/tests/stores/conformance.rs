//! What every store must do. Each case gets a new store, and opens as many handles on it as it likes.

use std::path::Path;
use std::sync::{Arc, Barrier};
use std::thread;

use bytes::Bytes;
use cougar_checkpoint::store::{self, MAX_PAGE_BYTES, Store};

use crate::hbase;

macro_rules! for_every_store {
    ($($case:ident),* $(,)?) => {
        mod folder {
            $(#[test]
            fn $case() {
                let parent = tempfile::tempdir().unwrap();
                super::$case(parent.path().join("new/store").to_str().unwrap());
            })*
        }
        mod hbase_buffered_binary {
            $(#[test]
            #[ignore = "needs HBase"]
            fn $case() {
                super::$case(&super::hbase::new_url(&super::hbase::gateway(), ""));
            })*
        }
        mod hbase_framed_compact {
            $(#[test]
            #[ignore = "needs HBase"]
            fn $case() {
                super::$case(&super::hbase::new_url(&super::hbase::framed_gateway(), super::hbase::FRAMED));
            })*
        }
    };
}

for_every_store!(
    a_new_store_reads_as_empty,
    pages_come_back_in_the_order_asked,
    many_of_the_largest_pages_fit_in_one_call,
    listing_pages_through_names_in_byte_order,
    a_swap_needs_the_present_manifest,
    racing_swaps_have_one_winner_each,
    bad_names_and_sizes_are_refused,
);

pub fn open(url: &str) -> Arc<dyn Store> {
    store::open(url, Path::new("unused")).unwrap()
}

pub fn page(name: &str, size: usize) -> (String, Bytes) {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(crc32fast::hash(name.as_bytes()).into()).fill(&mut bytes);
    (name.to_owned(), bytes.into())
}

pub fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| name.to_string()).collect()
}

fn a_new_store_reads_as_empty(url: &str) {
    let store = open(url);
    assert_eq!(store.manifest().unwrap(), None);
    assert_eq!(store.get(&names(&["a", "b"])).unwrap(), [None, None]);
    assert_eq!(store.list("", 10).unwrap(), names(&[]));
    store.delete(&names(&["a"])).unwrap();
    store.put(&[]).unwrap();

    open(url).put(&[page("a", 1)]).unwrap();
    assert_eq!(store.list("", 10).unwrap(), ["a"]);
}

fn pages_come_back_in_the_order_asked(url: &str) {
    let pages = [page("b", 100), page("manifest", 7), page("empty", 0)];
    // Twice, as after a failure.
    open(url).put(&pages).unwrap();
    open(url).put(&pages).unwrap();
    let store = open(url);
    let stored = |index: usize| Some(pages[index].1.clone());
    let asked = names(&["empty", "missing", "b", "manifest", "b"]);
    assert_eq!(store.get(&asked).unwrap(), [stored(2), None, stored(0), stored(1), stored(0)]);
    assert_eq!(store.get(&[]).unwrap(), Vec::<Option<Bytes>>::new());
    assert_eq!(store.manifest().unwrap(), None);

    store.delete(&names(&["b", "missing"])).unwrap();
    assert_eq!(open(url).get(&asked).unwrap(), [stored(2), None, None, stored(1), None]);
    assert_eq!(store.list("", 10).unwrap(), ["empty", "manifest"]);
}

fn many_of_the_largest_pages_fit_in_one_call(url: &str) {
    let pages: Vec<_> =
        (0..40).map(|index| page(&format!("{index:0>200}"), MAX_PAGE_BYTES)).collect();
    let store = open(url);
    store.put(&pages).unwrap();
    let (names, bytes): (Vec<_>, Vec<_>) =
        pages.into_iter().map(|(name, bytes)| (name, Some(bytes))).unzip();
    assert!(store.get(&names).unwrap() == bytes);
}

fn listing_pages_through_names_in_byte_order(url: &str) {
    let mut all = names(&["-", "0", "Z", "a", "a-", "a-1", "a0", "z"]);
    all.extend((0..100).map(|index| format!("p{index}")));
    let store = open(url);
    store.put(&all.iter().map(|name| page(name, 1)).collect::<Vec<_>>()).unwrap();
    assert!(store.swap(None, b"not a page").unwrap());
    all.sort();

    assert_eq!(store.list("", usize::MAX).unwrap(), all);
    assert_eq!(store.list("", 0).unwrap(), names(&[]));
    assert_eq!(store.list("a", 2).unwrap(), ["a-", "a-1"]);
    assert_eq!(store.list("q", 5).unwrap(), ["z"]);
    assert_eq!(store.list("~~", 5).unwrap(), names(&[]));
    let mut after = "";
    for expected in all.chunks(17) {
        assert_eq!(store.list(after, 17).unwrap(), expected);
        after = expected.last().unwrap();
    }
    assert_eq!(store.list(after, 17).unwrap(), names(&[]));
    store.delete(&all).unwrap();
    assert_eq!(store.list("", 17).unwrap(), names(&[]));
}

fn a_swap_needs_the_present_manifest(url: &str) {
    let (old, new) = (open(url), open(url));
    let (first, second) = (page("first", MAX_PAGE_BYTES).1, page("second", MAX_PAGE_BYTES).1);
    assert!(!old.swap(Some(b"never written"), b"refused").unwrap());
    assert!(!old.swap(Some(b""), b"refused").unwrap());
    assert_eq!(old.manifest().unwrap(), None);
    assert!(old.swap(None, &first).unwrap());
    assert!(!new.swap(None, b"refused").unwrap());
    assert!(new.swap(Some(&first), &second).unwrap());
    assert!(!old.swap(Some(&first), b"fenced").unwrap());
    assert!(old.manifest().unwrap() == Some(second));
}

/// They also race to create the store.
fn racing_swaps_have_one_winner_each(url: &str) {
    const WRITERS: u8 = 4;
    const WINS: usize = 10;
    let start = Barrier::new(WRITERS.into());
    thread::scope(|scope| {
        for writer in 0..WRITERS {
            let start = &start;
            scope.spawn(move || {
                let (store, mut wins) = (open(url), 0);
                start.wait();
                while wins < WINS {
                    let present = store.manifest().unwrap();
                    let next = [present.as_deref().unwrap_or_default(), &[writer]].concat();
                    wins += usize::from(store.swap(present.as_deref(), &next).unwrap());
                }
            });
        }
    });
    let history = open(url).manifest().unwrap().unwrap();
    for writer in 0..WRITERS {
        assert_eq!(history.iter().filter(|&&winner| winner == writer).count(), WINS);
    }
}

fn bad_names_and_sizes_are_refused(url: &str) {
    let store = open(url);
    for name in ["", "../manifest", "a b", "é", &"a".repeat(201)] {
        assert!(
            store
                .put(&[page("good", 1), page(name, 1)])
                .unwrap_err()
                .0
                .contains("not a page's name")
        );
        assert!(store.get(&names(&[name])).is_err());
        assert!(store.delete(&names(&[name])).is_err());
    }
    assert!(
        store.put(&[page("large", MAX_PAGE_BYTES + 1)]).unwrap_err().0.contains("over the limit")
    );
    assert!(store.swap(None, b"").is_err());
    assert!(store.swap(None, &vec![1; MAX_PAGE_BYTES + 1]).is_err());
    assert_eq!((store.list("", 10).unwrap(), store.manifest().unwrap()), (names(&[]), None));
}
