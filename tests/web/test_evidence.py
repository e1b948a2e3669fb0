"""For every simulated fault, the plots show each change that the evidence names."""

import re

import numpy as np
import pytest

from daqmon.domain.assessment import not_assessed
from daqmon.domain.event import Event
from daqmon.status.archive_reader import ArchiveReader
from daqmon.web.analysis import waveform_plots
from daqmon.web.operation import operation_view
from daqmon.web.plot import Style
from daqmon_drivers.sim.mechanism import FAULTS, NOISE_G
from daqmon_models.explain.plot_data import comparison_plots
from tests.support.outdoors import commissioned, operation
from tests.support.signals import BREAKER, capture


class Plots:
    """One event's plots, found by the start of their titles."""

    def __init__(self, view):
        self.all = [*view["waveforms"], *view["sensors"][0].plots]

    def __getitem__(self, title):
        (plot,) = [plot for plot in self.all if plot.title.startswith(title)]
        return plot

    def series(self, title, *styles):
        """The x, y and upper edge of these styles' series, in the order of x."""
        chosen = [one for one in self[title].drawn if one.style in styles]
        x, y, high = (np.concatenate([[], *(getattr(one, part) for one in chosen)]) for part in ("x", "y", "y_high"))
        order = np.argsort(x)
        return x[order], y[order], high[order] if high.size else high

    def points(self, title):
        return self.series(title, Style.POINTS, Style.FAULTS)[:2]

    def outside_at(self, title, at_ms):
        """The value of the point at that time, which must be marked as outside its range, and be so."""
        (x, y, _), (every_x, low, high) = self.series(title, Style.FAULTS), self.series(title, Style.RANGES)
        (value,), (bar,) = y[np.abs(x - float(at_ms)) <= 0.5], np.flatnonzero(np.abs(every_x - float(at_ms)) <= 0.5)
        assert not low[bar] <= value <= high[bar]
        return value, (low[bar] + high[bar]) / 2

    def against_healthy(self, title):
        """The x, this operation's curve, and the middle of the healthy band."""
        (x, own, _), (_, low, high) = self.series(title, Style.LINE), self.series(title, Style.BAND)
        return x, own, (low + high) / 2


def starts_late(plots, size_ms):
    ms, shift_ms = plots.points("Time shift of each")
    start = np.flatnonzero(ms < plots.points("Time shift since")[0][0])[-1]  # the first main impact
    assert shift_ms[start] == pytest.approx(float(size_ms), abs=0.1)


def stroke_is_longer(plots, size_ms):
    assert plots.points("Time shift since")[1][-1] == pytest.approx(float(size_ms), abs=0.1)


def impact_is_late(plots, at_ms, size_ms):
    assert plots.outside_at("Time shift since", at_ms)[0] == pytest.approx(float(size_ms), abs=1)


def later_impacts_are_late(plots, at_ms, size_ms):
    ms, shift_ms = plots.points("Time shift of each")
    first = np.abs(ms - float(at_ms)).argmin()
    assert shift_ms[first] - shift_ms[first - 1] > float(size_ms) / 2


def level_changes(plots, size_db):
    assert plots.points("Change in each mode")[1].mean() == pytest.approx(float(size_db), abs=0.1)


def high_frequencies_are_weaker(plots, size_db):
    khz, change_db = plots.points("Change in each mode")
    assert np.polyfit(np.log2(khz), change_db, 1)[0] == pytest.approx(-float(size_db), rel=0.5)


def ringing_dies_slower(plots):
    ms, own_db, usual_db = plots.against_healthy("Envelope")
    tail = (ms > 100) & (ms < 120)
    assert np.polyfit(ms[tail], (own_db - usual_db)[tail], 1)[0] > 0


def impact_level_changes(plots, at_ms, size_db):
    assert plots.outside_at("Change in each impact", at_ms)[0] == pytest.approx(float(size_db), rel=0.25)


def impact_is_missing(plots, at_ms):
    assert plots.outside_at("Change in each impact", at_ms)[0] < -6


def band_level_changes(plots, size_db, at_ms, group):
    """The evidence's size allows for its other findings, so only the direction is the plotted one."""
    value_db, middle_db = plots.outside_at(f"LSVD of {group}", at_ms)
    assert np.sign(value_db - middle_db) == np.sign(float(size_db))


def has_extra_impact(plots, at_ms):
    (mark,) = plots["Envelope"].marks
    ms, own_db, usual_db = plots.against_healthy("Envelope")
    assert mark.x == pytest.approx(float(at_ms), abs=0.5)
    assert np.interp(mark.x + 1, ms, own_db - usual_db) > 10


def resonances_are_lower(plots, percent):
    khz, own_db, usual_db = plots.against_healthy("Spectrum, dB")
    tried = np.arange(-15, 15, 0.1)
    fits = [np.corrcoef(np.interp(khz * (1 - one / 100), khz, own_db), usual_db)[0, 1] for one in tried]
    assert tried[np.argmax(fits)] == pytest.approx(float(percent), abs=0.5)


def impact_rings_otherwise(plots, at_ms):
    own_db, usual_db = (
        plots.series(f"Spectrum of the impact at {at_ms} ms", one)[1] for one in (Style.LINE, Style.OTHER)
    )
    assert (usual_db - own_db)[usual_db > usual_db.max() - 10].max() > 10  # a strong line has gone


def nothing_moves(plots):
    assert plots.series("Sensor A", Style.LINE)[1].std() == pytest.approx(NOISE_G, rel=0.1)


SHOWN_BY = {
    r"impacts from (\d+) ms on come (\S+) ms late": later_impacts_are_late,
    r"starts (\S+) ms late": starts_late,
    r"stroke takes (\S+) ms longer": stroke_is_longer,
    r"impact at (\d+) ms comes (\S+) ms late": impact_is_late,
    r"level (\S+) dB": level_changes,
    r"high frequencies weaker, by (\S+) dB an octave": high_frequencies_are_weaker,
    r"ringing dies slower": ringing_dies_slower,
    r"impact at (\d+) ms (\S+) dB": impact_level_changes,
    r"impact at (\d+) ms is missing": impact_is_missing,
    r"(\S+) dB around (\d+) ms in the (\w+) modes": band_level_changes,
    r"extra impact at (\d+) ms": has_extra_impact,
    r"resonances (\S+)% lower": resonances_are_lower,
    r"impact at (\d+) ms rings at other frequencies": impact_rings_otherwise,
    r"nothing rises above the resting noise.*": nothing_moves,
}


@pytest.mark.parametrize("fault", [name for name in FAULTS if name != "normal"])
def test_the_plots_show_each_change_that_the_evidence_names(book, model, fault):
    book.use(model)
    judged = {number: book.operate(fault) for number in (1, 2, 3)}
    faulty = {number: found for number, found in judged.items() if found.verdict.is_fault}
    assert faulty
    for number, found in faulty.items():
        check_evidence(found.evidence, Plots(operation_view(ArchiveReader(book.state), number)))


def check_evidence(lines, plots):
    changes = [line for line in lines if not re.match("distance|like ", line)]
    assert changes
    for line in changes:
        checks = [(check, match) for pattern, check in SHOWN_BY.items() if (match := re.fullmatch(pattern, line))]
        assert checks, f"no plot is known to show: {line}"
        for check, match in checks:
            check(plots, *match.groups())


@pytest.mark.parametrize(("how", "late_ms"), [({"breaker": BREAKER.slowed(7)}, [7, 7]), ({"latch_ms": 7}, [0, 7])])
def test_the_coils_plot_tells_a_slow_plunger_from_a_slow_latch(how, late_ms):
    comparison = commissioned().model_.compare(operation(np.random.default_rng(1), **how))
    curve = comparison_plots(comparison).coil_shifts
    assert curve.x[0] == pytest.approx(BREAKER.start_ms[0], abs=0.5)
    assert curve.own == pytest.approx(late_ms, abs=1)
    assert (curve.own[0] > curve.high[0]) == bool(late_ms[0])


def test_a_healthy_operation_has_no_point_outside_and_its_impact_rings_as_usual(book, model):
    book.use(model)
    book.operate("normal")
    plots = Plots(operation_view(ArchiveReader(book.state), 1))
    assert not [plot.title for plot in plots.all if plot.marks or "outside" in plot.legend]
    with pytest.raises(AssertionError):
        impact_rings_otherwise(plots, re.search(r"\d+", plots["Spectrum of the impact"].title)[0])


def test_the_waveform_plots_span_a_window_that_was_lengthened():
    one = capture(np.zeros(3_840), window_ms=300.0)
    event = Event(1, one.kind, one.context, 0, False, not_assessed(""), None, None)
    assert {plot.x_range for plot in waveform_plots(event, one)} == {(-50, 300)}


def test_an_overlay_matches_sensors_by_name_when_their_order_has_changed():
    quiet, loud = np.zeros(3_840), np.ones(3_840)
    own, other = capture(quiet, loud, names="AB"), capture(loud, quiet, names="BA")
    first, second = (Event(1, one.kind, one.context, 0, False, not_assessed(""), None, None) for one in (own, other))
    for plot in waveform_plots(first, own, (second, other))[:2]:
        assert plot.series[0].y[-1] == plot.series[1].y[-1]
