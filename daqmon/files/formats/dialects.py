"""What the settings in a file's header mean: under their common names, and in each instrument's dialect.

Patterns match a setting's key, which is its name in lower case without blanks, marks or a unit.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

TIME_NAME = re.compile(
    r"t|x|x[-_ ]?(axis|value)|time\*?|time[ _]?stamp|(relative|elapsed)[ _]time|seconds?|zeit|temps|tiempo|время|时间",
    re.I,
)


class SettingRole(Enum):
    """What a setting in a header means."""

    RATE = auto()
    OTHER_RATE = auto()  # the sample rate only if nothing else is, since a shaft's speed is called `rate` too
    STEP = auto()
    START = auto()  # of the first sample: from time zero, or by the clock
    LEAD = auto()  # how much was recorded before time zero
    TRIGGER_TIME = auto()
    DATE = auto()
    TIME_UNIT = auto()
    UNIT = auto()
    CHANNEL_NAME = auto()
    UNITS_PER_DIVISION = auto()
    LAYOUT = auto()  # other than a column for each channel, so the samples cannot be read
    # Instruments differ in the sign, unit or reference of these, so they are grounds for a refusal.
    UNKNOWN_TIMING = auto()
    MULTIPLIER = auto()  # which may or may not have been applied
    GAIN = auto()  # the same, except that values in g are taken as calibrated
    COUNT_SCALE = auto()  # which has been applied, unless the samples are whole numbers


_PLACE = r"(pos(ition)?|points?|index|idx|samples?|time|offset|delay|percent|ref(erence)?|location|address|at)"
_SAVED = r"(acq(uisition|uired)?|record(ed|ing)?|meas(ured|urement)?|captured?|saved?|creat(ed|ion)|test)"
_COMMON_KEYS = {
    SettingRole.RATE: r"fs|sr|srate|fsamp(le)?|sps|samplespersecond|(sampl(e|ing)|scan)(rate|freq(uency)?)|abtastrate",
    SettingRole.OTHER_RATE: r"rate",
    SettingRole.STEP: r"d[tx]|ts|delta[tx]|(sampl(e|ing)|time)period|(x|t|time)(incr?|step|delta)"
    r"|(x|t|time|wf|sampl(e|ing)|horiz(ontal)?)?(interval|increment)",
    SettingRole.START: r"start(time|offset|value|zeit)?|[tx]0|(x|t|time)(start|org|origin|zero)|wfstartoffset",
    SettingRole.LEAD: r"pretrig(ger)?(time|length|samples|points)?",
    SettingRole.TRIGGER_TIME: r"trig(ger)?(time|timestamp|datetime)",
    SettingRole.DATE: rf"({_SAVED}|start|trigger)?(date(and)?(time)?|time(stamp)?)|{_SAVED}(on|at)?|datum|(uhr)?zeit",
    SettingRole.TIME_UNIT: r"(wf)?(x|h|time|horz|horizontal)units?(string)?",
    SettingRole.UNIT: r"(y|v|vert|vertical)?units?(string|label)?",
    SettingRole.UNKNOWN_TIMING: rf".*pretrig.*|.*(trig(ger)?|command|cmd|zero|start|first){_PLACE}+|trig(ger)?|leadtime"
    r"|(.*time|[txh]|horiz(ontal)?)(offset|position)|(time|[txh]|horiz(ontal)?|acq(uisition)?)?delay(time)?"
    r"|(time|[tx])(begin|first|min|trig(ger)?)|n?pre(fault|event)?(samples|points|time|length|cycles)?"
    r"|begin(time)?|(vorlauf|vorgeschichte).*",
    SettingRole.MULTIPLIER: r"(ch(annel)?\d+)?((scal(e|ing)|conversion)factor|y?mult(iplier)?)",
    SettingRole.GAIN: r"(ch(annel)?\d+)?(gain|scal(e|ing)|factor)",
    SettingRole.COUNT_SCALE: r"(?!h|time|x).*(scal(e|ing)|div(ision)?|lsb|per(count|bit|point)|[yv]inc|slope|ratio\b).*"
    r"|[yv](ertical)?resolution",
}


@dataclass(frozen=True)
class Dialect:
    """How one maker's instruments write a header."""

    name: str
    marks: tuple[str, ...]  # it is recognised if each of these matches a key
    keys: Mapping[SettingRole, str] = field(default_factory=dict)  # beside the common ones, which they override
    # Settings that have no plain name and value: a name for each, and a pattern that finds its value in a line.
    phrases: Mapping[str, str] = field(default_factory=dict)
    has_headings: bool = True  # whether rows above the samples name the columns
    headings_end_at: str | None = None  # the key of the row below the names and units, if other rows come after them
    date_order: str | None = None  # as `--date-order` gives it
    points_per_division: float | None = None  # where it saves screen points
    trigger_is_unstated: bool = False  # whether, without a time column, its trigger is at an unknown sample

    def role(self, key: str) -> SettingRole | None:
        """What the setting with this key means; None if it does not bear on the samples."""
        patterns = (*self.keys.items(), *_COMMON_KEYS.items())
        return next((role for role, pattern in patterns if re.fullmatch(pattern, key)), None)


PLAIN = Dialect("plain", marks=())
DIALECTS = (
    Dialect(
        "Audacity",
        marks=("valuescale",),
        keys={SettingRole.UNIT: "valuescale", SettingRole.LAYOUT: "channellayout"},
        phrases={
            "value scale": r"Sample values on (?:linear|(dB)) scale",
            "sample rate": r"Sample Rate:? +(\d+ Hz)\.",
            "channel layout": r"(channels on alternate lines|One row per channel|Left channel first)",
        },
        has_headings=False,
    ),
    Dialect("catman", marks=("hbmcatmandatafile.*",), headings_end_at="t0"),
    Dialect(
        "GW Instek",
        marks=("memorylength", "waveformdata"),
        keys={SettingRole.CHANNEL_NAME: "source", SettingRole.UNITS_PER_DIVISION: "verticalscale"},
        has_headings=False,
        points_per_division=25,
        trigger_is_unstated=True,
    ),
    Dialect(
        "Hioki", ("vertunits", "signal"), {SettingRole.CHANNEL_NAME: "signal"}, has_headings=False, date_order="mdy"
    ),
    Dialect("Keysight", marks=("xorg", "xinc")),
    Dialect("LeCroy", marks=("lecroy.*", "trigtime"), phrases={"TrigTime": r"^#1 +(\d+-\w+-\d+ +\d+:[\d:.,]+)"}),
    Dialect("Moku", marks=("moku.*", "acquisitionrate"), phrases={"sample rate": r"Acquisition rate:? +(\S+ Hz)"}),
    Dialect("Rigol", marks=("sequence", "start", "increment")),
    Dialect("Tektronix", marks=("recordlength", "sampleinterval"), keys={SettingRole.CHANNEL_NAME: "source"}),
    Dialect(
        "Yokogawa",
        marks=("hresolution",),
        keys={SettingRole.CHANNEL_NAME: "tracename", SettingRole.STEP: "hresolution", SettingRole.START: "hoffset"},
        has_headings=False,
    ),
)


def recognise(keys: Collection[str]) -> Dialect:
    """The first dialect whose marks are all among a header's keys."""
    lines = "\n".join(keys)
    return next((d for d in DIALECTS if all(re.search(f"(?m)^({mark})$", lines) for mark in d.marks)), PLAIN)
