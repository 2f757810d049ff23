//! `cougar completions`.

use std::io::{self, Write};

use clap_complete::Shell;

const EXAMPLES: &str = "\
Examples:
  cougar completions bash > ~/.local/share/bash-completion/completions/cougar
  cougar completions zsh > ~/.zfunc/_cougar
  cougar completions fish > ~/.config/fish/completions/cougar.fish";

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    // The generator panics on a failed write, so it does not get the pipe itself.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::command_line(), "cougar", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
