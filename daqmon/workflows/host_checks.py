"""Checks of the host. Each failure says what to do."""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from daqmon.archive import database, events
from daqmon.base.errors import DaqmonError
from daqmon.base.system import clock_is_synchronised
from daqmon.base.text import utc
from daqmon.config import Config
from daqmon.rig.thermometer import read_temperature_c
from daqmon.workflows.check_result import CheckResult, check

_CLOCK_SLACK_S = 60


def check_host(config: Config, state_dir: Path) -> Iterator[CheckResult]:
    """Check the permissions, the disk, the clock, the archive and the thermometer."""
    existing = next(folder for folder in (state_dir.absolute(), *state_dir.absolute().parents) if folder.exists())
    for path in filter(None, [existing, state_dir / database.FILE_NAME, config.log.file and config.log.file.parent]):
        if path.exists() or path.name != database.FILE_NAME:
            advice = f"cannot write to {path}; run this as the service's user, or create it and correct its owner"
            yield check("permissions", f"{path} is writable", None if os.access(path, os.W_OK) else advice)
    free_mb = shutil.disk_usage(existing).free / 1e6
    low = f"only {free_mb:.0f} MB is free; clear space on {existing}" if free_mb < config.limits.free_disk_mb else None
    yield check("disk", f"{free_mb:,.0f} MB free", low)
    yield _check_clock()
    if (state_dir / database.FILE_NAME).exists():
        yield _check_archive(state_dir)
    if config.conditions.temperature_file:
        yield _check_thermometer(config.conditions.temperature_file)


def _check_clock() -> CheckResult:
    now, synchronised = utc(time.time(), "seconds"), clock_is_synchronised()
    if synchronised is None:
        return CheckResult("note", "clock", f"{now}; check that this is right, since operations are dated by it")
    advice = "not synchronised; point chrony or systemd-timesyncd at the station's time source"
    return check("clock", f"synchronised, {now}", None if synchronised else advice, "warn")


def _check_thermometer(path: Path) -> CheckResult:
    try:
        return CheckResult("ok", "thermometer", f"{read_temperature_c(path):.1f} °C")
    except DaqmonError as error:
        return CheckResult("FAIL", "thermometer", f"{path}: {error}; check the sensor and conditions.temperature_file")


def _check_archive(state_dir: Path) -> CheckResult:
    try:
        with database.opened(state_dir) as db:
            damage, last = database.damage(db), events.latest(db, 1, events.Filter(imported=False))
    except database.ERRORS as error:
        return CheckResult("FAIL", "archive", database.describe_error(error))
    if last and last[0].time_s > time.time() + _CLOCK_SLACK_S:
        return CheckResult("FAIL", "clock", f"it is behind the last operation, at {utc(last[0].time_s)}; set the time")
    return check("archive", "undamaged", damage and f"damaged ({damage}); move it away and restore a backup")
