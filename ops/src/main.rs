//! The `cougar` command. Each subcommand has a file, with its `Args` and its `run`.

mod backfill;
mod bench;
mod completions;
mod connect;
mod demo;
mod exit;
mod infer;
mod load;
mod logging;
mod query;
mod serve;
mod sql;
mod status;
mod store;
mod subscribe;
mod tail;
mod terminal;
mod token;
mod watch;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const AFTER_HELP: &str = "\
Examples:
  cougar demo
  cougar serve --sql site.sql
  cougar query traffic --from -1d --step 1h

Every flag can also be set in the environment: --log-size is COUGAR_LOG_SIZE.

Exit codes:
  0  done
  1  failed
  2  the command line is wrong
  3  the node refused the request
  4  the node is unreachable or busy; try again
  5  access was denied";

/// Live, time-bucketed analytics from log lines.
#[derive(Parser)]
#[command(name = "cougar", version, after_help = AFTER_HELP, max_term_width = 100)]
enum Command {
    Serve(serve::Args),
    Demo(demo::Args),
    Watch(watch::Args),
    Infer(infer::Args),
    Tail(tail::Args),
    Backfill(backfill::Args),
    Sql(sql::Args),
    Load(load::Args),
    Query(query::Args),
    Subscribe(subscribe::Args),
    Status(status::Args),
    Token(token::Args),
    Bench(Box<bench::Args>),
    Store(store::Args),
    Completions(completions::Args),
}

fn main() -> ExitCode {
    let command = Command::from_arg_matches(&command_line().get_matches_from(arguments()));
    exit::report(match command.unwrap_or_else(|error| error.exit()) {
        Command::Serve(args) => serve::run(args),
        Command::Demo(args) => demo::run(args),
        Command::Watch(args) => watch::run(args),
        Command::Infer(args) => infer::run(args),
        Command::Tail(args) => tail::run(args),
        Command::Backfill(args) => backfill::run(args),
        Command::Sql(args) => sql::run(args),
        Command::Load(args) => load::run(args),
        Command::Query(args) => query::run(args),
        Command::Subscribe(args) => subscribe::run(args),
        Command::Status(args) => status::run(args),
        Command::Token(args) => token::run(args),
        Command::Bench(args) => bench::run(*args),
        Command::Store(args) => store::run(args),
        Command::Completions(args) => completions::run(args),
    })
}

/// The arguments, with two forms put as clap needs them: SQL that opens with a comment, which looks
/// like a flag, and `--fill true`, whose value may also be left out before the view's name.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<OsString> = Vec::new();
    for argument in std::env::args_os() {
        let text = argument.to_str().unwrap_or_default();
        let flag = text.split('=').next().unwrap_or_default();
        match arguments.last_mut() {
            Some(last) if last == "--fill" && matches!(text, "true" | "false") => {
                last.push(format!("={text}"));
            }
            _ if flag.starts_with("--") && flag.contains(char::is_whitespace) => {
                arguments.push(format!(" {text}").into());
            }
            _ => arguments.push(argument),
        }
    }
    arguments
}

fn command_line() -> clap::Command {
    read_environment(Command::command())
}

/// Lets `COUGAR_<FLAG>` stand for every flag of every subcommand.
fn read_environment(command: clap::Command) -> clap::Command {
    let with_variable = |arg: Arg| {
        let Some(flag) = arg.get_long() else { return arg };
        let variable: &str = format!("COUGAR_{}", flag.to_uppercase().replace('-', "_")).leak();
        // Compose files and unit files pass an unset variable on as an empty one.
        if std::env::var_os(variable).is_none_or(|value| value.is_empty()) {
            return arg;
        }
        let arg = arg.env(variable).hide_env(true);
        match arg.get_action() {
            ArgAction::SetTrue => arg.value_parser(BoolishValueParser::new()),
            _ => arg,
        }
    };
    command.mut_args(with_variable).mut_subcommands(read_environment)
}
