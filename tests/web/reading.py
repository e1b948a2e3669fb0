"""Read plots and reports in a browser."""

import re


def plot_data(reader, title):
    """The description that the browser draws a plot from."""
    chart = reader.page.get_by_role("application", name=title)
    return chart.evaluate("one => JSON.parse(one.nextElementSibling.textContent)")


def marked(reader, title, style):
    return [event for one in plot_data(reader, title)["series"] if one["style"] == style for event in one["events"]]


def report(book, reader, *words):
    path = book.state / "report.html"
    book.daqmon("report", "--out", path, *words)
    assert not re.search(r'<script|<a |(href|src)="(?!data:)', path.read_text())
    reader.page.goto(path.as_uri())
