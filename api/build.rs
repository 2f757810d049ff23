//! Lists the dashboard's files, for `routes/dashboard.rs` to embed.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// What the browser needs of `dashboard/`. The rest is for its lint and tests.
const SERVED: [&str; 5] = ["index.html", "icon.svg", "src", "styles", "vendor"];

fn main() -> io::Result<()> {
    let folder = |variable| PathBuf::from(env::var_os(variable).expect("Cargo sets it"));
    let root = folder("CARGO_MANIFEST_DIR").join("dashboard");
    let mut entries = Vec::new();
    for name in SERVED {
        println!("cargo::rerun-if-changed=dashboard/{name}");
        list(&root, name, &mut entries)?;
    }
    entries.sort();
    fs::write(folder("OUT_DIR").join("dashboard.rs"), format!("&[{}]", entries.join(",\n")))
}

fn list(root: &Path, name: &str, entries: &mut Vec<String>) -> io::Result<()> {
    if root.join(name).is_file() {
        let path = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/dashboard/", {name:?})"#);
        entries.push(format!("({name:?}, include_bytes!({path}))"));
        return Ok(());
    }
    for entry in fs::read_dir(root.join(name))? {
        let child = entry?.file_name().to_string_lossy().into_owned();
        // Editors leave hidden files about.
        if !child.starts_with('.') {
            list(root, &format!("{name}/{child}"), entries)?;
        }
    }
    Ok(())
}
