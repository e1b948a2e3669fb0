"""The time and memory that the largest and most awkward files take to be read or refused."""

import io
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.io import wavfile

from benchmarks.common import table
from daqmon.files.recording import MOST_TEXT_BYTES, MOST_VALUES
from tests.support import instruments
from tests.support.instruments import RATE_HZ, written
from tests.support.processes import command, daqmon, environment
from tests.support.signals import made, write_wavs

[SIGNAL] = made("normal", 1, seed=9)
SENSOR = ["--rate", RATE_HZ, "--unit", "g"]
# A child's own peak, which `getrusage` would mix up with that of the parent that it was forked from.
REPORT_PEAK = (
    "import atexit, re, sys; atexit.register(lambda: "
    "print(re.search(r'VmHWM:\\s+(\\d+)', open('/proc/self/status').read())[1], file=sys.stderr))"
)


def long_signal(count, dtype=np.float64):
    """The operation, then noise."""
    samples = np.resize(np.random.default_rng(0).normal(0, 0.02, 100_003).astype(dtype), count)
    samples[: len(SIGNAL)] = SIGNAL
    return samples


def long_text(stem, suffix, head, row):
    text, samples = io.StringIO(), long_signal(MOST_TEXT_BYTES // len(row(0, 0.0))).tolist()
    text.write(head)
    text.writelines(row(n / RATE_HZ, g) for n, g in enumerate(samples))
    kept = text.getvalue()[: MOST_TEXT_BYTES - 100]
    return written(stem, suffix, kept[: kept.rindex("\n") + 1])


def compressed_mat(stem):
    return instruments.mat_file(stem, rig={"a": np.zeros(150_000_000), "fs": RATE_HZ}), "--unit", "g"


def compressed_npz(stem):
    np.savez_compressed(stem, accel_g=np.zeros(MOST_VALUES - 1), fs=RATE_HZ)
    return stem.with_suffix(".npz"), "--onset"


def largest_npz(stem):
    np.savez(stem, accel_g=long_signal(MOST_VALUES - 1_000, np.float32), fs=RATE_HZ)
    return stem.with_suffix(".npz"), "--onset"


def slow_wav(stem):
    wavfile.write(stem.with_suffix(".wav"), 1_000, long_signal(8_000_000, np.float32))
    return stem.with_suffix(".wav"), "--onset"


def largest_wav(stem):
    command_counts = np.zeros(MOST_VALUES // 2, np.int16)
    command_counts[1:1_000] = 4_000
    counts = (100 * long_signal(MOST_VALUES // 2, np.float32)).astype(np.int16)
    wavfile.write(stem.with_suffix(".wav"), RATE_HZ, np.column_stack([counts, command_counts]))
    return stem.with_suffix(".wav"), "--scale", 0.01, "--command", 2


def plain_csv(stem):
    return (long_text(stem, ".csv", "时间 (s),A (g)\n", lambda s, g: f"{s:.7f},{g:.3f}\n"),)


def narrow_csv(stem):
    return written(stem, ".csv", "0\n1\n" * (MOST_TEXT_BYTES // 4)), *SENSOR, "--onset"


def clock_csv(stem):
    def row(s, g):
        return f"2026-03-04 10:{s // 60:02.0f}:{s % 60:09.6f},{g:.3f}\n"

    return (long_text(stem, ".csv", "time,A (g)\n", row),)


def long_lvm(stem):
    head = instruments.lvm_text([(0, [])])
    return (long_text(stem, ".lvm", head, lambda s, g: f"{s:.6f}\t{g:.3f}\n"),)


def ragged_csv(stem):
    return (long_text(stem, ".csv", "time,A (g),B (V)\n", lambda s, g: f"{s:.7f},{g:.3f},{'' if g > 0 else 1}\n"),)


def long_uff(stem):
    return (instruments.uff(stem, long_signal(3_100_000), 0),)


def wide_row(stem):
    return written(stem, ".csv", "0.5," * (MOST_TEXT_BYTES // 4)), *SENSOR


def long_cfg_line(stem):
    configuration, data = instruments.comtrade_parts(SIGNAL, 0)
    return (instruments.comtrade_pair(stem, configuration.replace("BAY", " " * 900_000), data),)


def largest_comtrade(stem):
    return (instruments.comtrade(stem, long_signal(25_000_000, np.float32), 0),)


def largest_workbook(stem):
    return (instruments.xlsx(stem, long_signal(600_000).round(3), 0),)


FILES = {
    "A compressed MAT struct of 1.2 GB": compressed_mat,
    "A compressed `.npz` of 512 MB, with `--onset`": compressed_npz,
    "A 256 MB `.npz`, with `--onset`": largest_npz,
    "A 32 MB WAV at 1 kS/s, with `--onset`": slow_wav,
    "A WAV of 64 million values, with a command channel": largest_wav,
    "A 64 MB CSV": plain_csv,
    "A 64 MB CSV of one-digit rows, with `--onset`": narrow_csv,
    "A 64 MB CSV with clock times": clock_csv,
    "A 64 MB CSV with empty cells throughout": ragged_csv,
    "A 63 MB UFF": long_uff,
    "A 64 MB LVM": long_lvm,
    "One row of 64 MB": wide_row,
    "A line of 900 kB in a `.cfg`": long_cfg_line,
    "A 250 MB COMTRADE record": largest_comtrade,
    "A workbook of 600,000 rows": largest_workbook,
}


def measured(model, path, *options):
    began_s, before = time.perf_counter(), os.times()
    words = command("diagnose", "--model", model, path, *options, patch=REPORT_PEAK)
    done = subprocess.run(words, capture_output=True, text=True, env=environment(), check=False)
    took_s, after = time.perf_counter() - began_s, os.times()
    cpu_s = after.children_user + after.children_system - before.children_user - before.children_system
    assert "Traceback" not in done.stderr, done.stderr
    cause = done.stderr.partition(f"{path}: ")[2].split("\n")[0]
    result, peak_kb = f"refused: {cause}" if done.returncode else "read", done.stderr.split()[-1]
    return took_s, cpu_s, round(int(peak_kb) * 1_024 / 1e6), result


if __name__ == "__main__":
    rows = []
    with TemporaryDirectory() as scratch:
        write_wavs(Path(scratch, "dataset/normal"), made("normal"))
        daqmon("train", Path(scratch, "dataset"), "--out", Path(scratch, "model.json"))
        for name, make in FILES.items():
            if sys.argv[1:] and make.__name__ not in sys.argv[1:]:
                continue
            with TemporaryDirectory() as folder:
                rows.append([name, *measured(Path(scratch, "model.json"), *make(Path(folder, "a")))])
    table("`daqmon diagnose` on one file (synthetic)", ["file", "s", "CPU s", "MB", "result"], rows)
