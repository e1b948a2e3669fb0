"""`kill -9` at random moments while the daemon works flat out."""

import argparse

import numpy as np

from benchmarks.common import station_and_model, table
from tests.support.kills import kill_repeatedly

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    kills = parser.parse_args().kills
    with station_and_model() as (station, model_file):
        logged, recovered = kill_repeatedly(station, model_file, kills, np.random.default_rng(1))
    headings = ["Kills", "Verdicts logged, each found in the archive", "of which given at the next start"]
    table("Random kills (stand-in device)", headings, [[kills, logged, recovered]])
