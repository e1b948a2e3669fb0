"""The feature table of some recordings, for a spreadsheet or another program."""

import csv
import math
from collections.abc import Sequence
from typing import TextIO

from daqmon.base.batches import parallel_map
from daqmon.base.errors import DaqmonError
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Capture
from daqmon.files.dataset import CaptureRow
from daqmon.files.formats.delimited import escape_formula


def write_feature_table(rows: Sequence[CaptureRow], model: BreakerModel, file: TextIO) -> None:
    """Write a CSV row for each capture, with its name and label. A feature that cannot be measured is left empty."""
    parts = {index: part for index in range(len(model.sensors)) if (part := model.part(index, model.main_kind))}
    prefixes = {index: f"{model.sensors[index].name} " if len(model.sensors) > 1 else "" for index in parts}
    _require_one_kind(rows, model)

    def cells(capture: Capture) -> list[str]:
        values = [value for index, part in parts.items() for value in part.features(capture.waveforms[index])]
        return ["" if math.isnan(value) else f"{value:.6g}" for value in values]

    writer = csv.writer(file)
    columns = [escape_formula(prefixes[index] + name) for index, part in parts.items() for name in part.feature_names]
    writer.writerow(["file", "label", *columns])
    measured = parallel_map(cells, [row.capture for row in rows], "measuring")
    for row, values in zip(rows, measured, strict=True):
        writer.writerow([escape_formula(row.name), escape_formula(row.label), *values])


def _require_one_kind(rows: Sequence[CaptureRow], model: BreakerModel) -> None:
    for row in rows:
        name, capture = row.name, row.capture
        if refusal := model.refusal(capture.context.sensors, capture.context.source):
            raise DaqmonError(f"{name}: {refusal}")
        if capture.context.command not in (model.main_kind, None):
            raise DaqmonError(f"{name} is no {model.main_kind}, and a table holds one kind of operation")
