//! The labels that come from a file's path.

use std::path::Path;

use cougar_ingest::format::{Decoder, Labels};

const NAMES: [&str; 5] = ["path", "file", "namespace", "pod", "container"];

/// If so, files in different folders are different sources, however alike.
pub fn reads_paths(decoder: &Decoder) -> bool {
    NAMES.iter().any(|name| decoder.reads_label(name))
}

pub fn of_path(path: &str) -> Labels {
    let file = Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path);
    let kubernetes = of_pod_folder(path).or_else(|| of_container_link(file));
    let values = [path, file].into_iter().chain(kubernetes.into_iter().flatten());
    NAMES.into_iter().zip(values).map(|(name, value)| (name.into(), value.into())).collect()
}

/// `/var/log/pods/NAMESPACE_POD_UID/CONTAINER/0.log`
fn of_pod_folder(path: &str) -> Option<[&str; 3]> {
    let mut folders = path.rsplit('/').skip(1);
    let container = folders.next()?;
    let [namespace, pod, uid] = three_words(folders.next()?)?;
    (folders.next() == Some("pods") || is_id(uid)).then_some([namespace, pod, container])
}

/// `/var/log/containers/POD_NAMESPACE_CONTAINER-ID.log`
fn of_container_link(file: &str) -> Option<[&str; 3]> {
    let (names, id) = file.strip_suffix(".log")?.rsplit_once('-')?;
    let [pod, namespace, container] = three_words(names)?;
    is_id(id).then_some([namespace, pod, container])
}

/// Kubernetes allows no underscore in a name.
fn three_words(text: &str) -> Option<[&str; 3]> {
    Vec::from_iter(text.split('_')).try_into().ok()
}

fn is_id(text: &str) -> bool {
    text.len() >= 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_kubernetes_paths_name_a_pod() {
        let id = "0f3c1d2e".repeat(8);
        for (path, is_pod) in [
            ("/var/log/pods/shop_web-1_7/api-v2/0.log".to_owned(), true),
            (format!("/mnt/shop_web-1_{id}/api-v2/0.log.20260310-090000"), true),
            (format!("/var/log/containers/web-1_shop_api-v2-{id}.log"), true),
            ("/srv/my_old_logs/app/my_app_log-2.log".to_owned(), false),
        ] {
            let labels = of_path(&path);
            let found = NAMES.map(|name| labels.get(name).map_or("", String::as_str));
            assert!(found[0] == path && path.ends_with(&format!("/{}", found[1])));
            assert_eq!(found[2..], if is_pod { ["shop", "web-1", "api-v2"] } else { [""; 3] });
        }
    }
}
