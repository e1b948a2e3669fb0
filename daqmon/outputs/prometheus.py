"""A client of Prometheus's HTTP API."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import urlsplit

import requests

from daqmon.base.errors import DaqmonError

Labels = dict[str, str]

_CONNECT_S, _ANSWER_S = 5, 30
_INSTANCES_A_QUERY = 50  # which keeps its URL short enough for a proxy


def without_password(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


class Prometheus:
    """One Prometheus server. No error message holds the password in its URL."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise DaqmonError("write Prometheus's URL as http://HOST:9090, or as https://USER:PASSWORD@HOST/PATH")
        self._url, self.name = url.rstrip("/"), without_password(url)

    def present(self, metrics: Iterable[str], unless_zero: Iterable[str]) -> list[tuple[Labels, float]]:
        """The current sample of each series of these metrics, all at one moment by Prometheus's own clock."""
        # Two queries, since PromQL's `or` would take series that differ only in name for the same one.
        queries = (_selector(metrics), f"{_selector(unless_zero)} != 0")
        moment = f"{self._ask('query', query='time()')['result'][0]}"
        found = [series for query in queries for series in self._ask("query", query=query, time=moment)["result"]]
        return [(series["metric"], float(series["value"][1])) for series in found]

    def last(self, metrics: Iterable[str], instances: Sequence[str], within_s: int) -> list[tuple[Labels, float]]:
        """The last sample, within that time before now, of each series of these metrics at these instances."""
        names, found = "|".join(metrics), []
        for start in range(0, len(instances), _INSTANCES_A_QUERY):
            pattern = "|".join(map(re.escape, instances[start : start + _INSTANCES_A_QUERY]))
            selector = f'{{__name__=~"{names}",instance=~{json.dumps(pattern, ensure_ascii=False)}}}'
            found += self._ask("query", query=f"last_over_time({selector}[{within_s}s])")["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]

    def seen(self, metrics: Iterable[str], since_s: float) -> list[Labels]:
        """The labels of every series that these metrics have had since then. Only the index is read."""
        found: list[Labels] = self._ask("series", **{"match[]": _selector(metrics), "start": f"{since_s:.0f}"})
        return found

    def targets(self) -> list[dict[str, Any]]:
        """The targets that Prometheus scrapes; empty from a server that only answers queries."""
        try:
            return list(self._ask("targets", state="active")["activeTargets"] or [])
        except DaqmonError:
            return []

    def _ask(self, path: str, **parameters: str) -> Any:
        """The data of one answer. The library's errors quote the URL, so their words are not passed on."""
        try:
            response = requests.get(
                f"{self._url}/api/v1/{path}",
                parameters,
                headers={"Accept-Encoding": "identity"},  # compressing a large answer takes longer than sending it
                timeout=(_CONNECT_S, _ANSWER_S),
            )
        except requests.exceptions.SSLError:
            problem = "its TLS certificate is not trusted, or it has no TLS; REQUESTS_CA_BUNDLE can name your CA's file"
            raise self._error(problem) from None
        except requests.Timeout:
            raise self._error("it did not answer in time") from None
        except requests.RequestException:
            raise self._error("it cannot be reached") from None
        if response.status_code in (requests.codes.unauthorized, requests.codes.forbidden):
            raise self._error("it wants a user and password that it accepts, as in https://USER:PASSWORD@HOST")
        try:
            answer = response.json()
            if answer["status"] != "success":
                raise self._error(f"it refused the query: {answer['error']}")
            return answer["data"]
        except (ValueError, KeyError, TypeError):
            raise self._error(f"what answers there is not Prometheus (HTTP {response.status_code})") from None

    def _error(self, problem: str) -> DaqmonError:
        return DaqmonError(f"cannot ask Prometheus at {self.name}: {problem}")


def _selector(metrics: Iterable[str]) -> str:
    return f'{{__name__=~"{"|".join(metrics)}"}}'
