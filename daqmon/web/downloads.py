"""An event as a file to download."""

import io
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from daqmon.archive import events
from daqmon.files.export import export_capture, file_stem
from daqmon.status.archive_reader import ArchiveReader
from daqmon.web.reports import operation_report

REPORT = "report"
FORMS = {REPORT: "Report", "csv": "CSV", "tdms": "TDMS", "wav": "WAV", "comtrade": "COMTRADE"}


def event_file(source: ArchiveReader, event_id: int, form: str) -> tuple[str, bytes]:
    """The name and content of an event's download. A format of several files comes as one zip."""
    with source.reading() as db:
        event = events.get(db, event_id)
        capture = None if form == REPORT else events.capture(db, event)
    if capture is None:
        return f"{file_stem(event)}.html", operation_report(source, event_id).encode()
    with TemporaryDirectory() as folder:
        first, *others = export_capture(event, capture, form, Path(folder))
        if not others:
            return first.name, first.read_bytes()
        bundle = io.BytesIO()
        with zipfile.ZipFile(bundle, "w") as archive:
            for path in (first, *others):
                archive.write(path, path.name)
        return f"{first.stem}.zip", bundle.getvalue()
