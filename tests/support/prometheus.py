"""A real Prometheus, on loopback."""

import json
import subprocess
import urllib.parse
import urllib.request
from contextlib import contextmanager, suppress

from tests.support.processes import until
from tests.support.receivers import free_port


@contextmanager
def running(program, folder, scrape_configs, interval_s=1):
    """Run Prometheus, and yield its URL. Its configuration is written as JSON, which is valid YAML."""
    config, address = folder / "prometheus.yml", f"127.0.0.1:{free_port()}"
    config.write_text(json.dumps({"global": {"scrape_interval": f"{interval_s}s"}, "scrape_configs": scrape_configs}))
    words = [f"--config.file={config}", f"--storage.tsdb.path={folder}/tsdb", f"--web.listen-address={address}"]
    with subprocess.Popen([program, *words], stderr=subprocess.DEVNULL) as process:
        try:
            yield f"http://{address}"
        finally:
            process.kill()


def wait_for(url, query, patience_s=60):
    """Wait until the query has a result."""

    def holds():
        asked = f"{url}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        with suppress(OSError), urllib.request.urlopen(asked, timeout=patience_s) as answer:
            return json.load(answer)["data"]["result"]
        return None

    until(holds, query, patience_s)
