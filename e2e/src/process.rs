//! Child processes that log to a file and end with their handle.

use std::fs::OpenOptions;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::AsyncWriteExt;

/// Runs a command to its end. Returns its output and then its warnings, which are the error if it fails.
pub async fn output_of(command: &mut tokio::process::Command, input: &str) -> anyhow::Result<String> {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
    child.stdin.take().context("no input")?.write_all(input.as_bytes()).await?;
    let output = child.wait_with_output().await?;
    let text = String::from_utf8([output.stdout, output.stderr].concat())?;
    ensure!(output.status.success(), "{:?}: {text}", command.as_std().get_args().collect::<Vec<_>>());
    Ok(text)
}

/// The last few lines of a log.
pub fn end_of(log: &Path) -> String {
    let log = std::fs::read_to_string(log).unwrap_or_default();
    log[log.ceil_char_boundary(log.len().saturating_sub(3000))..].to_owned()
}

/// A running program.
pub struct Process {
    child: Child,
    pub(crate) log: PathBuf,
    /// Whether it is asked to stop rather than killed, because it has a child of its own to end.
    pub(crate) is_parent: bool,
}

impl Process {
    /// Starts a program in a folder, with none of the caller's environment, and appends its output to `NAME.log`.
    pub fn start(name: &str, program: &Path, arguments: &[String], folder: &Path) -> anyhow::Result<Self> {
        let log = folder.join(format!("{name}.log"));
        let output = OpenOptions::new().create(true).append(true).open(&log)?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(folder).env_clear().env("HOME", folder);
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        let child = command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn();
        Ok(Self {
            child: child
                .with_context(|| format!("cannot start {}: run `make test` or `make demo`", program.display()))?,
            log,
            is_parent: false,
        })
    }

    /// Freezes the program. Its sockets still accept connections, and never answer.
    pub fn hang(&self) -> std::io::Result<()> {
        self.signal(Signal::STOP)
    }

    /// Lets a frozen program go on.
    pub fn resume(&self) -> std::io::Result<()> {
        self.signal(Signal::CONT)
    }

    /// Asks the program to stop.
    pub fn terminate(&self) -> std::io::Result<()> {
        self.signal(Signal::TERM)
    }

    fn signal(&self, signal: Signal) -> std::io::Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// Its resident memory in mebibytes: now, and at its highest.
    pub fn memory(&self) -> anyhow::Result<[f64; 2]> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let figure = |name| status.split_once(name)?.1.split_whitespace().next()?.parse::<f64>().ok();
        let (now, peak) = figure("VmRSS:").zip(figure("VmHWM:")).context("it has ended")?;
        Ok([now / 1024.0, peak / 1024.0])
    }

    /// The seconds of CPU that it has used.
    pub fn cpu(&self) -> anyhow::Result<f64> {
        let figures = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let ticks = figures.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2);
        Ok(ticks.map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
    }

    /// How the program ended, or an error while it runs.
    pub fn exit_status(&mut self) -> anyhow::Result<ExitStatus> {
        self.child.try_wait()?.context("it is running")
    }

    /// All that has been logged under this name.
    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let is_running = self.exit_status().is_err();
        let ended = if self.is_parent && is_running { self.terminate() } else { self.child.kill() };
        ended.and_then(|()| self.child.wait()).ok();
    }
}
