//! The dashboard's files. What they do is tested in a browser, from `dashboard/tests/`.

use crate::support::Site;

#[test]
fn the_files_that_the_page_names_are_served_and_its_tooling_is_not() {
    let site = Site::with(Default::default());
    let page = site.get("/");
    assert_eq!((page.status, &*page.headers["content-type"]), (200, "text/html; charset=utf-8"));
    let named = Vec::from_iter(page.body.split('"').filter(|text| text.starts_with("dashboard/")));
    assert!(named.contains(&"dashboard/src/main.js"), "{named:?}");
    for path in named {
        let file = site.get(&format!("/{path}"));
        assert!(file.status == 200 && !file.headers["content-type"].contains("plain"), "{path}");
    }
    assert!(site.get("/dashboard/vendor/uplot/LICENSE").body.contains("MIT"));
    site.get("/dashboard/package.json").refused(404, "its page is at /");
}
