//! Holdkeeper's binary: the command line, the wiring of the four controllers, and HTTP.

mod areas;
mod http;
mod inspect;
mod on_host;
mod reference;
mod run;

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;
use holdkeeper_runtime::{ClusterArgs, OutputArgs};
use serde_json::{Value, json};

const VERSION: &str = concat!(
    env!("CARGO_PKG_VERSION"),
    " (",
    env!("HOLDKEEPER_COMMIT"),
    ")"
);

/// Looks after stateful workloads on Kubernetes: grows volumes, fences dead nodes, runs backups and
/// approves node updates
#[derive(Parser)]
#[command(name = "holdkeeper", version = VERSION, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Runs the controllers
    Run(Box<run::Options>),
    /// Prints the CRDs as YAML
    Crds,
    #[command(flatten)]
    Inspect(inspect::Command),
    #[command(flatten)]
    Area(areas::Command),
    /// Prints a script that completes commands and options in a shell
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: Shell,
    },
    /// In the agent's pod: runs one of the node's own programs
    OnHost(on_host::Options),
    /// Prints the flags, metrics and commands as JSON, for `make generate`
    #[command(hide = true)]
    Reference,
}

/// Few, since tasks mostly wait for the API server, and each thread costs memory.
const WORKER_THREADS: usize = 2;

fn main() -> ExitCode {
    let (cli, output) = parse_arguments();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(WORKER_THREADS)
        .enable_all()
        .build();
    let outcome = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(execute(cli));
        // Does not wait for blocking tasks: a process that has lost the Lease must exit at once.
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(code) => code,
        // The reader, such as `head`, has closed the pipe.
        Err(error)
            if error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            // Exit code 1 also means that something needs a person, so JSON output names the error.
            if output.is_json() {
                let _ = OutputArgs::print_json(&json!({"error": format!("{error:#}")}));
            }
            eprintln!("error: {}", OutputArgs::plain_line(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

/// Under the name `kubectl-holdkeeper` the binary is a kubectl plugin, and its help says so.
fn parse_arguments() -> (Cli, OutputArgs) {
    let mut command = Cli::command();
    let program = std::env::args_os().next().unwrap_or_default();
    if Path::new(&program).ends_with("kubectl-holdkeeper") {
        command = command.bin_name("kubectl holdkeeper");
    }
    let matches = command.get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    (cli, OutputArgs::given(&matches))
}

async fn execute(Cli { command, cluster }: Cli) -> anyhow::Result<ExitCode> {
    match command {
        Command::Run(options) => run::run(&cluster, *options).await?,
        Command::Crds => print_crds()?,
        Command::OnHost(options) => return Ok(on_host::run(options)),
        Command::Reference => writeln!(std::io::stdout(), "{}", reference::of(Cli::command())?)?,
        Command::Completions { shell } => print_completions(shell)?,
        Command::Inspect(command) => return command.execute(&cluster).await,
        Command::Area(command) => return command.execute(&cluster).await,
    }
    Ok(ExitCode::SUCCESS)
}

fn print_crds() -> anyhow::Result<()> {
    let mut out = std::io::stdout().lock();
    for crd in areas::AREAS.iter().flat_map(|area| (area.crds)()) {
        let mut crd = json!(crd);
        write_whole_numbers_as_integers(&mut crd);
        write!(out, "---\n{}", serde_saphyr::to_string(&crd)?)?;
    }
    Ok(())
}

/// k8s-openapi holds a schema's `minimum` and `maximum` as floats, and would print `1.0`.
fn write_whole_numbers_as_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(write_whole_numbers_as_integers),
        Value::Object(fields) => fields
            .values_mut()
            .for_each(write_whole_numbers_as_integers),
        Value::Number(number) => {
            let digits = number.as_f64().unwrap_or_default().to_string();
            *number = digits.parse().unwrap_or(number.clone());
        }
        _ => {}
    }
}

fn print_completions(shell: Shell) -> std::io::Result<()> {
    // Through a buffer, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "holdkeeper", &mut script);
    std::io::stdout().write_all(&script)
}
