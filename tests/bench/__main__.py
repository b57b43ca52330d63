"""Times every feature through every interface, beside navcom and agentsview. Linux only.

    python -m tests.bench DATA_DIR PEERS_BIN MODEL_DIR [--histories 200 2000 real 20000]

DATA_DIR has the corpus generator and the real sessions, PEERS_BIN the peers' commands, and
MODEL_DIR the embedding model. Each program runs alone, in a scratch home and a private network.
"""

import argparse
import os
import random
import socket
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bench import features, histories, programs, race
from tests.bench.figures import Table


def options():
    parser = argparse.ArgumentParser("python -m tests.bench", description=__doc__)
    for name in "data", "peers", "model":
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--histories", nargs="+", default=["200", "2000", "real"])
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument("--only", nargs="+", help="programs, such as crystal navcom")
    parser.add_argument("--skip-features", action="store_true", help="only compare the programs")
    parser.add_argument("--patience", type=float, default=600, help="seconds for a peer's import")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the generated histories")
    return parser.parse_args()


def enter_private_network():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        flags = ["-n"] if os.geteuid() == 0 else ["-r", "-n"]
        os.execvp("unshare", ["unshare", *flags, sys.executable, *sys.orig_argv[1:]])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def main():
    given = options()
    enter_private_network()
    print(f"Seed {given.seed}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}", flush=True)
    with TemporaryDirectory() as scratch:
        library = histories.Library(
            given.data, (given.keep or Path(scratch)).absolute(), given.seed
        )
        by_feature = Table("crystal's features, p50 and p95 in ms")
        for name in given.histories:
            history = library.real() if name == "real" else library.generated(int(name))
            by_program = Table(history.title)
            for program in programs.all_of(given.peers, given.model, given.patience):
                if program.name in (given.only or [program.name]):
                    with history.copied() as home:
                        env = program.environment(home)
                        race.run(program, history, env, by_program.column(program.name))
                        if program.name == "crystal" and not given.skip_features:
                            features.run(history, library, env, by_feature.column(name))
            print(by_program, flush=True)
        if not given.skip_features:
            print(by_feature)


main()
