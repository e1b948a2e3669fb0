"""The points that the SCADA protocols share."""

import asyncio
import os

from daqmon.outputs import live
from daqmon.status import pulse
from daqmon.status.points import Quality
from tests.support.processes import PATIENCE_S
from tests.support.scripted import ScriptedDaemon


def test_a_disk_that_stops_answering_makes_the_points_invalid_until_it_answers(tmp_path, monkeypatch):
    pulse_file, kept, pipe = tmp_path / pulse.FILE_NAME, tmp_path / "kept", tmp_path / "pipe"

    async def follow(points):
        def state():
            return points.present["monitor_failed"].value, points.present["breaker_alarm"].quality

        async def until(*expected):
            async with asyncio.timeout(PATIENCE_S):
                while state() != expected:
                    await asyncio.sleep(0.01)

        os.link(pulse_file, kept)
        os.mkfifo(pipe)
        with pipe.open("r+b", buffering=0):
            pipe.replace(pulse_file)  # reading a pipe that stays open never ends
            following = asyncio.create_task(points.follow())
            await until(1, Quality.INVALID)
            assert points.present["breaker_alarm"].value == 1
            monkeypatch.undo()
            kept.replace(pulse_file)
        await until(0, Quality.GOOD)
        following.cancel()

    monkeypatch.setattr(live, "_STUCK_S", 0.05)
    with ScriptedDaemon(tmp_path) as daemon:
        daemon.operate("core_jam")
        points = live.Live(daemon.source)
        asyncio.run(follow(points))
    changes = [change.reading for change in points.flags.after(0)]
    assert [one.value for one in changes if one.point == "monitor_failed"] == [1, 0]
    assert [one.quality for one in changes if one.point == "breaker_alarm"] == [Quality.INVALID, Quality.GOOD]
