//! The folder store's files.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use cougar_checkpoint::store::{self, MAX_PAGE_BYTES};

use crate::conformance::{names, open, page};

#[test]
fn embedded_is_under_the_data_folder_and_is_made_by_the_first_write() {
    let data = tempfile::tempdir().unwrap();
    let store = store::open("embedded", data.path()).unwrap();
    assert_eq!((store.manifest().unwrap(), store.list("", 1).unwrap()), (None, names(&[])));
    assert_eq!(fs::read_dir(data.path()).unwrap().count(), 0);
    store.put(&[("a".to_owned(), "page".into())]).unwrap();
    assert!(store.swap(None, b"first").unwrap());
    assert_eq!(fs::read(data.path().join("store/pages/a")).unwrap(), b"page");
    assert_eq!(fs::read(data.path().join("store/manifest")).unwrap(), b"first");
}

#[test]
fn a_mistyped_address_is_not_taken_for_a_folder() {
    for url in ["", "s3://bucket/cougar", "hbase:/host:9090/table", "hbase://host/table"] {
        let error = store::open(url, "unused".as_ref()).err().unwrap().0;
        assert!(error.contains("hbase://HOST:PORT/TABLE"), "{error}");
    }
}

#[test]
fn a_reader_beside_a_writer_sees_only_whole_pages_and_manifests() {
    let folder = tempfile::tempdir().unwrap();
    let url = folder.path().to_str().unwrap();
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let store = open(url);
            for name in (0..20).map(|index| format!("page-{index}")) {
                store.put(&[page(&name, 100_000)]).unwrap();
                assert!(store.swap(store.manifest().unwrap().as_deref(), name.as_bytes()).unwrap());
            }
        });
        let store = open(url);
        while !writer.is_finished() {
            let mut seen = store.list("", 100).unwrap();
            seen.extend(
                store.manifest().unwrap().map(|name| String::from_utf8(name.to_vec()).unwrap()),
            );
            for (name, bytes) in seen.iter().zip(store.get(&seen).unwrap()) {
                assert!(bytes == Some(page(name, 100_000).1));
            }
        }
    });
}

#[test]
fn files_left_by_a_crash_go_but_those_being_written_stay() {
    let folder = tempfile::tempdir().unwrap();
    let (store, incoming) = (open(folder.path().to_str().unwrap()), folder.path().join("incoming"));
    store.put(&[page("a", 1)]).unwrap();
    let [old, new] = ["old", "new"].map(|name| format!("{}-{name}", std::process::id()));
    File::create(incoming.join(old))
        .unwrap()
        .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(3600))
        .unwrap();
    [&*new, "0-of-another"]
        .iter()
        .for_each(|name| drop(File::create(incoming.join(name)).unwrap()));
    assert!(store.swap(None, b"first").unwrap());
    assert_eq!(
        fs::read_dir(incoming).unwrap().map(|entry| entry.unwrap().file_name()).collect::<Vec<_>>(),
        [&*new]
    );
}

#[test]
fn errors_name_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let manifest = folder.path().join("manifest");
    fs::write(&manifest, vec![0; MAX_PAGE_BYTES + 1]).unwrap();
    let path = manifest.to_str().unwrap();
    assert!(
        open(folder.path().to_str().unwrap())
            .manifest()
            .unwrap_err()
            .0
            .starts_with(&format!("{path} is damaged"))
    );
    assert!(
        open(path)
            .put(&[page("a", 1)])
            .unwrap_err()
            .0
            .starts_with(&format!("cannot create {path}"))
    );
    assert!(open(path).manifest().unwrap_err().0.starts_with(&format!("cannot read {path}")));
}
