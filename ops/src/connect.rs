//! The flags of every command that talks to a running node.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use cougar_api::{Client, Role, Tokens};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Connection")]
pub struct ClientArgs {
    /// The node's address
    #[arg(long, default_value = "http://127.0.0.1:7878")]
    pub url: String,

    /// A file that holds one bare token, or a node's lines of ROLE TOKEN
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,

    /// Trust the certificates in this PEM file, in place of the public authorities
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
}

impl ClientArgs {
    /// `role` is the one that the command needs.
    pub fn client(&self, role: Role) -> anyhow::Result<Client> {
        let token = self.token_file.as_deref().map(|path| read_token(path, role)).transpose()?;
        Ok(Client::new(&self.url, token.as_deref(), self.ca_file.as_deref())?)
    }
}

fn read_token(path: &Path, role: Role) -> anyhow::Result<String> {
    let text = read_text(path)?;
    match text.split_whitespace().collect::<Vec<_>>()[..] {
        [token] => Ok(token.to_owned()),
        _ => Tokens::pick(&text, role)
            .map(String::from)
            .map_err(|cause| anyhow!("cannot use {}: {cause}", path.display())),
    }
}

/// A text file, without the byte-order mark that some editors add.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    let text = std::fs::read_to_string(path);
    let text = text.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub fn read_bytes(path: &Path) -> anyhow::Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
