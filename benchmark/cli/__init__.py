"""The command line. Each command is a module with `main(arguments)`, which returns the exit code.

A command's module is imported only when it is asked for, so that `--help` is instant.
"""

import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from benchmark.errors import DISK_FULL, UserError, is_disk_full, suggest
from benchmark.progress import holding_warnings, say, stage
from benchmark.version import __version__

COMMANDS = {
    "audit": "benchmark.cli.audit",
    "list": "benchmark.cli.listing",
    "plan": "benchmark.cli.plan",
    "decide": "benchmark.cli.decide",
    "download": "benchmark.cli.download",
    "doctor": "benchmark.cli.doctor",
    "report": "benchmark.cli.report",
    "dashboard": "benchmark.cli.dashboard",
}
DEFAULT_COMMAND = "benchmark.cli.run"
HELP = """\
glassbench: compare NLP interpretability methods, with intervals and controls.

  python -m benchmark +experiment=quickstart               a first comparison, with its verdict
  python -m benchmark +method=classifsae +model=llama8b    one cell (the + is optional)
  python -m benchmark +method=bcos +dataset=sst2           a model that explains itself, token by token
  python -m benchmark -m +method=classifsae,ica seed=0,1   a sweep over every combination
  python -m benchmark +method=occlusion +model=custom model.path=./ckpt +dataset=custom dataset.path=./texts.csv
  python -m benchmark -m +method=classifsae hydra/sweeper=optuna objective=racc 'method.lr=interval(1e-4,1e-2)'
  python -m benchmark audit <overrides>                    what is wrong with a classifier: cues, errors, groups, labels
  python -m benchmark list                                 methods, models, datasets, experiments
  python -m benchmark plan <overrides>                     cells, GPU-hours, memory, disk and SLURM's jobs; runs nothing
  python -m benchmark decide <overrides>                   a sweep that stops explaining once every verdict is decided
  python -m benchmark download <overrides>                 fetch all that those cells need, for a node with no network
  python -m benchmark doctor                               check this machine, and print a summary for a bug report
  python -m benchmark report [DIR]                         verdicts on all results in DIR (outputs)
  python -m benchmark report [DIR] focus=METHOD            the same, with every method tested against yours
  python -m benchmark dashboard [--dry-run]                a W&B workspace for each family of methods

Settings, as key=value:
  method, model, dataset   what to run; a method brings a default model and dataset
  seed                     the method's randomness; the classifier has model.seed
  scale                    smoke (seconds), small (minutes on a CPU) or paper; the model sets the default
  output_dir               default: outputs
  cache_dir                default: $GLASSBENCH_CACHE, else your cache folder
  data_dir                 default: $GLASSBENCH_DATA; <data_dir>/<dataset>/ if it exists, else the hub
  device                   auto, cpu, cuda or cuda:N
  tf32                     true allows quicker, less exact float32 arithmetic on a GPU
  wandb.mode               auto (online if logged in, else offline), online, offline or disabled
  hydra/launcher           joblib (this machine's cores) or slurm; by default, one cell after another
  hydra/sweeper            optuna tunes on validation rows; hydra.sweeper.n_trials says for how long
  objective                the metric that ranks a table, or those that a search tunes for
  resources.gpus, .cpus, .memory_gb, .minutes    what a SLURM job asks for; the model sets the defaults
  force                    true runs a finished cell again; false keeps even one that has code of yours
  method.lr, model.layer, dataset.test_size, ...    --cfg job shows them all

Flags:
  -m, --multirun           read comma lists as a sweep
  --cfg job [--resolve]    print the settings and stop
  --info [WHAT]            print Hydra's config, defaults, defaults-tree, plugins or searchpath, and stop
  --config-dir DIR         also look for methods, models, datasets and experiments in DIR
  --config-name NAME       start from DIR/NAME.yaml, which begins with defaults: [config, _self_]
  --cells                  have plan list every cell of a large sweep
  --figures, --no-figures  whether report draws the PDF figures of a paper; by default, for a few tables
  -h, --help, --version"""


def main(argv: Sequence[str] | None = None) -> None:
    """Run a command, by default that of `sys.argv`, and exit. An error that the user can cure gets no traceback."""
    gc.set_threshold(50_000)  # at Python's 700, the collector takes a fifth of the time of importing and composing
    if isinstance(sys.stdout, io.TextIOWrapper):  # a cluster's log file may be ASCII, and our tables are not
        sys.stdout.reconfigure(errors="replace")
    try:
        with holding_warnings(), stage("Working"):
            code = _dispatch(list(sys.argv[1:] if argv is None else argv))
    except UserError as error:
        say(f"Error: {error}", "red")
        code = 1
    except OSError as error:
        if not is_disk_full(error):
            raise
        say(f"Error: {DISK_FULL}", "red")
        code = 1
    except KeyboardInterrupt:
        say("Interrupted. The same command goes on from the last checkpoint.")
        code = 130
    gc.freeze()  # or Python walks through all objects once more as it ends
    sys.exit(code)


def _dispatch(argv: list[str]) -> int:
    if not argv or {"-h", "--help"} & set(argv) or argv == ["help"]:
        print(HELP)
        return 0 if argv else 1
    if argv == ["--version"]:
        print(f"glassbench {__version__}")
        return 0
    name, *arguments = argv
    if name in COMMANDS:
        return import_module(COMMANDS[name]).main(arguments)
    if name.isalpha() and (hint := suggest(name, COMMANDS)):
        raise UserError(f"Unknown command '{name}'.{hint}")
    return import_module(DEFAULT_COMMAND).main(argv)
