//! The commands.

mod admin;
mod connection;
mod explain;
mod format;
mod import;
mod record;
mod replay;
mod run;
mod scheduler;
mod top;

use std::io::Write;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use clap::{CommandFactory, Parser};
use connection::{Access, Connection};
use indicatif::{ProgressBar, ProgressStyle};

use crate::api::{self, Routing, parse_duration};
use crate::report::{reference, yaml};
use crate::telemetry::Metrics;

const EXTENDER_ADDRESS: &str = "127.0.0.1:8888";

/// Runs the same Kubernetes workloads on fewer nodes, at a stated risk
#[derive(Parser)]
#[command(name = "plimsoll", version)]
enum Command {
    /// Run the operator: the webhook, the scheduler extender, the usage history and the scalers
    Run(Box<run::Run>),
    /// Print the custom resource definitions
    Crds,
    /// Print a kube-scheduler configuration that calls the extender
    SchedulerConfig(scheduler::SchedulerConfig),
    /// Run a kube-scheduler for as long as the operator beside it leads
    Standby(scheduler::Standby),
    #[command(flatten)]
    Admin(admin::Admin),
    /// Show what nodes, workloads, tenants or targets request and use, and their risk
    Top(top::Top),
    /// Say why a pod, node, target, tenant or job is as it is, and what would change that
    Explain(explain::Explain),
    /// Convert another autoscaler's object
    #[command(subcommand)]
    Import(import::Import),
    /// Save a cluster's past from Prometheus, as a trace to replay
    Record(record::Record),
    /// Run a policy over a recorded trace, in virtual time
    #[command(subcommand)]
    Replay(replay::Replay),
    /// Print a generated page of the manual
    #[command(hide = true)]
    Reference {
        /// The page
        #[arg(value_parser = ["api", "metrics"])]
        page: String,
    },
    /// Print a script that completes these commands in a shell
    Completion {
        /// The shell
        shell: clap_complete::Shell,
    },
}

// What the operator and its scheduler must agree on.
#[derive(clap::Args)]
struct Placement {
    /// Which scheduler calls the extender
    #[arg(long, default_value = "own")]
    scheduler: Routing,
    /// Where the extender listens without TLS. It can bind pods, so this must be a loopback address
    #[arg(long, value_name = "ADDRESS", default_value = EXTENDER_ADDRESS, value_parser = loopback)]
    extender_address: SocketAddr,
}

/// What a command prints.
#[derive(Default)]
struct Output {
    text: String,
    /// The exit code, which is not zero if the text reports trouble.
    code: u8,
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { text, code: 0 }
    }
}

fn duration(text: &str) -> anyhow::Result<Duration> {
    let duration = parse_duration(text).map_err(anyhow::Error::msg)?;
    ensure!((10..=3650 * 86_400_000).contains(&duration.as_millis()), "it must lie between 10ms and 3650d");
    Ok(duration)
}

fn loopback(text: &str) -> anyhow::Result<SocketAddr> {
    let address: SocketAddr = text.parse()?;
    ensure!(
        address.ip().is_loopback(),
        "anyone who reaches the extender can bind pods, so without TLS it listens on loopback only"
    );
    Ok(address)
}

fn namespace(text: &str) -> anyhow::Result<String> {
    let allowed = text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    ensure!(allowed && (1..=63).contains(&text.len()), "a namespace has 1 to 63 lower-case letters, digits and dashes");
    Ok(text.to_owned())
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// A bar that says that the input is being read, until it is given a length.
fn progress_bar() -> anyhow::Result<ProgressBar> {
    let bar = ProgressBar::no_length().with_message("reading");
    bar.set_style(ProgressStyle::with_template("{msg:16} {wide_bar} {percent:>3}%")?);
    bar.tick();
    Ok(bar)
}

fn completion(shell: clap_complete::Shell) -> anyhow::Result<String> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "plimsoll", &mut script);
    Ok(String::from_utf8(script)?)
}

/// Runs the command line. The exit code is 2 for a bad flag, 3 for trouble that `explain` found, and 1 for a failure.
pub fn main() -> ExitCode {
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
    let output = match Command::parse() {
        Command::Run(run) => run.run().map(|()| Output::default()),
        Command::Crds => yaml(&api::definitions()).map(Output::from),
        Command::Reference { page } if page == "api" => Ok(reference::api(&api::definitions()).into()),
        Command::Reference { .. } => {
            Metrics::descriptions().map(|all| reference::metrics(&all).into()).map_err(Into::into)
        }
        Command::SchedulerConfig(configuration) => block_on(configuration.run()).map(Output::from),
        Command::Standby(standby) => block_on(standby.run()).map(|()| Output::default()),
        Command::Admin(admin) => block_on(admin.run()),
        Command::Top(top) => block_on(top.run()),
        Command::Explain(explain) => block_on(explain.run()),
        Command::Record(record) => block_on(record.run()).map(Output::from),
        Command::Completion { shell } => completion(shell).map(Output::from),
        Command::Import(import) => import.run().map(Output::from),
        Command::Replay(replay) => replay.run().map(Output::from),
    };
    match output.and_then(|output| print(&output.text).map(|_| output.code)) {
        Ok(code) => code.into(),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Returns whether anyone still reads. A reader that stops early, as `head` does, is no failure.
fn print(output: &str) -> anyhow::Result<bool> {
    match std::io::stdout().write_all(output.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        written => Ok(written.is_ok()),
    }
}
