//! Runs logchute and its peers through the same loads and prints Markdown tables.
//! `docs/performance.md` describes the method.

mod collector;
mod files;
mod hadoop;
mod loads;
mod process;
mod records;
mod sender;
mod sink;
mod table;
mod work;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, fs, thread};

use clap::Parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use collector::{Collector, Kind};
use loads::Load;

type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

/// Measures logchute beside Fluent Bit and Fluentd. Needs Linux and a quiet machine.
#[derive(Parser)]
struct Options {
    /// The loads to run [default: all but hadoop]
    #[arg(value_enum)]
    loads: Vec<Load>,
    /// The logchute binary [default: a release build of this checkout]
    #[arg(long, env = "LOGCHUTE")]
    logchute: Option<PathBuf>,
    /// Only compare CPU time per event with this other logchute [default loads: access container gzip tags]
    #[arg(long)]
    baseline: Option<PathBuf>,
    /// Also measure this Fluent Bit
    #[arg(long, env = "FLUENT_BIT")]
    fluent_bit: Option<PathBuf>,
    /// Also measure this Fluentd, which needs fluent-plugin-webhdfs
    #[arg(long, env = "FLUENTD")]
    fluentd: Option<PathBuf>,
    /// Also measure pyarrow, with this Python
    #[arg(long, env = "PYARROW_PYTHON")]
    pyarrow: Option<PathBuf>,
    /// Multiplies the time and the size of every load
    #[arg(long, default_value_t = 1.0, value_parser = positive)]
    scale: f64,
    /// How often to run each steady load; the run with the median rate is shown [default: 3, or 9 with --baseline]
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..))]
    repeats: Option<u8>,
    /// A folder on the disk to measure, for the buffers [default: beside this program]
    #[arg(long)]
    scratch: Option<PathBuf>,
}

/// What every load needs.
struct Bench {
    /// logchute, then the peers.
    collectors: Vec<Collector>,
    /// A Python that has pyarrow.
    pyarrow: Option<PathBuf>,
    scratch: PathBuf,
    scale: f64,
    repeats: u8,
    failed: Cell<bool>,
}

impl Bench {
    fn new(options: Options) -> Result<Self> {
        let logchute = options.logchute.map_or_else(build_logchute, Ok)?;
        let programs = [
            (Kind::Logchute, Some(logchute)),
            (Kind::FluentBit, options.fluent_bit),
            (Kind::Fluentd, options.fluentd),
        ];
        let collectors = (programs.into_iter())
            .filter_map(|(kind, program)| program.map(|program| Collector { kind, program }))
            .collect();
        let scratch = options.scratch.map_or_else(own_folder, Ok)?;
        fs::create_dir_all(&scratch)?;
        Ok(Self {
            collectors,
            pyarrow: options.pyarrow,
            scratch: scratch.canonicalize()?,
            scale: options.scale,
            repeats: (options.repeats).unwrap_or(if options.baseline.is_some() { 9 } else { 3 }),
            failed: Cell::new(false),
        })
    }

    fn logchute(&self) -> &Collector {
        &self.collectors[0]
    }

    fn seconds(&self, unscaled: f64) -> Duration {
        Duration::from_secs_f64(unscaled * self.scale)
    }

    fn size(&self, unscaled: u64) -> u64 {
        (unscaled as f64 * self.scale).ceil() as u64
    }

    /// Reports a failure and goes on, so that one bad run does not cost all the others.
    fn attempt<T>(&self, what: &str, run: impl FnOnce() -> Result<T>) -> Option<T> {
        eprintln!("{what}");
        let report = |error| {
            println!("\n**Failed:** {what}: {error}");
            self.failed.set(true);
        };
        run().map_err(report).ok()
    }

    fn describe(&self) -> Result<String> {
        let processors = fs::read_to_string("/proc/cpuinfo")?;
        let model = process::field(&processors, "model name").unwrap_or(env::consts::ARCH);
        let versions = self.collectors.iter().map(Collector::version);
        Ok(format!(
            "{} on {} cores of {model}. Scale {}, median of {}.",
            versions.collect::<Result<Vec<_>>>()?.join(", "),
            thread::available_parallelism()?,
            self.scale,
            self.repeats,
        ))
    }
}

fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok();
    (number.filter(|number| (1e-4..=1e4).contains(number))).ok_or("give 0.0001 to 10000")
}

fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn own_folder() -> Result<PathBuf> {
    let mut path = env::current_exe()?;
    path.pop();
    Ok(path)
}

fn build_logchute() -> Result<PathBuf> {
    let status = Command::new(env!("CARGO"))
        .args(["build", "--release", "--package", "logchute"])
        .current_dir(checkout())
        .status()?;
    if !status.success() {
        return Err("logchute could not be built".into());
    }
    Ok(own_folder()?.with_file_name("release").join("logchute"))
}

fn run(mut options: Options) -> Result<bool> {
    // The collectors inherit this, and one load opens 1,000 connections.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;

    let chosen = std::mem::take(&mut options.loads);
    let baseline = (options.baseline.clone()).map(|program| Collector {
        kind: Kind::Logchute,
        program,
    });
    let bench = Bench::new(options)?;
    println!("{}", bench.describe()?);
    match baseline {
        Some(baseline) => {
            println!("The baseline is {}.", baseline.version()?);
            loads::compare(&bench, &baseline, &chosen);
        }
        None => loads::run(&bench, &chosen),
    }
    Ok(!bench.failed.get())
}

fn main() -> ExitCode {
    match run(Options::parse()) {
        Ok(true) => return ExitCode::SUCCESS,
        Ok(false) => eprintln!("error: some runs failed"),
        Err(error) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}
