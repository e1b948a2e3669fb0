"""A capture's context as the archive and rescue files hold it. These keys change only with a migration."""

import json
from typing import Any

from daqmon.domain.capture import Context
from daqmon.domain.channel import Channel
from daqmon_models.conditions import Conditions

_FORMER_WINDOW_MS = 150.0  # of captures that were stored before the window could be set


def dumps(context: Context) -> str:
    return json.dumps(
        {
            "time_s": context.time_s,
            "source": context.source,
            "simulated": context.simulated,
            "channels": [
                {
                    "name": channel.name,
                    "role": channel.role,
                    "identity": channel.identity,
                    "range_g": channel.range_g,
                    "low_rate_hz": channel.low_rate_hz,
                    "position": channel.position,
                    "mounting": channel.mounting,
                }
                for channel in context.channels
            ],
            "breaker": context.breaker,
            "command": context.command,
            "recognised": context.recognised,
            "next_command_ms": context.next_command_ms,
            "trigger_sample": context.trigger_sample,
            "pre_samples": context.pre_samples,
            "window_ms": context.window_ms,
            "rest_noise_g": context.rest_noise_g,
            "conditions": {
                "temperature_c": context.conditions.temperature_c,
                "idle_h": context.conditions.idle_h,
                "command_v": context.conditions.command_v,
            },
            "flaw": context.flaw,
            "command_was_on": context.command_was_on,
            "failed_sensors": context.failed_sensors,
            "origin": context.origin,
        }
    )


def from_stored(stored: dict[str, Any]) -> Context:
    conditions = stored["conditions"]
    return Context(
        time_s=stored["time_s"],
        source=stored["source"],
        simulated=stored["simulated"],
        channels=tuple(
            Channel(
                name=channel["name"],
                role=channel["role"],
                identity=channel["identity"],
                range_g=channel["range_g"],
                low_rate_hz=channel["low_rate_hz"],
                position=channel.get("position"),
                mounting=channel.get("mounting"),
            )
            for channel in stored["channels"]
        ),
        breaker=stored["breaker"],
        command=stored["command"],
        recognised=stored.get("recognised"),
        next_command_ms=stored.get("next_command_ms"),
        trigger_sample=stored["trigger_sample"],
        pre_samples=stored["pre_samples"],
        window_ms=stored.get("window_ms", _FORMER_WINDOW_MS),
        rest_noise_g=stored["rest_noise_g"],
        conditions=Conditions(
            temperature_c=conditions.get("temperature_c"),
            idle_h=conditions.get("idle_h"),
            command_v=conditions.get("command_v"),
        ),
        flaw=stored["flaw"],
        command_was_on=stored.get("command_was_on", False),
        failed_sensors=stored.get("failed_sensors", ()),
        origin=stored["origin"],
    )
