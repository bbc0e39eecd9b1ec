"""The headers that name each role, and the few programs whose tables mean something that their values cannot show.

Columns are named by regular expressions for headers reduced to lower-case letters and digits: `IN FILE*` is `infile`.
"""

from dataclasses import dataclass, field

_TIME = "(time)?(in)?(s|secs?|seconds|ms|msecs?|millis|milliseconds)?"
_FREQUENCY = "(freq|frequency|f)(k?hz)?"

# The columns that may play each role in any table. An earlier pattern beats a later one.
SYNONYMS = {
    "filename": (
        "filename",
        "beginpath",
        "beginfile",
        "(sound|audio|wave?|recording|clip|in|notated)?(file|path)(s|names?|path)?|fname",
        "clip(name)?|wav|audio|sound",
        "recording(name)?",
        "annotpath|selecfile",  # an annotation file, which is named after its recording
    ),
    "label": (
        "label",
        "labels|(call|syllable|sound|vocali[sz]ation)(type|label|class|category)s?|annotation|type|class|category",
        "call|syllable|species|commonname|manualid",
    ),
    "individual": ("individual", "(individual|indv|indiv|ind|caller|animal|bird|subject|singer|emitter)(id|name)?"),
    "onset": ("onsets", "begintimes", f"t?(onset|start|begin){_TIME}|[tx]min"),
    "offset": ("offsets", "endtimes", f"t?(offset|end|stop){_TIME}|[tx]max"),
    "duration": (f"(duration|dur|delta){_TIME}",),
    "file_offset": ("fileoffsets?",),
    "channel": ("channel", "chan|ch"),
    "low": ("lowhz", f"(low|bottom){_FREQUENCY}"),
    "high": ("highhz", f"(high|top){_FREQUENCY}"),
    "confidence": ("confidence", "detprob", "conf|confidencescore|prob|probability|score"),
}
# In a table of clips, the recording that each was cut from.
CUT_FROM = "(recording|tape|(source|orig|original|parent)(file|recording|wav|audio))(id|name|file|filename)?"
# By column, the cells with which a row only holds a place, and those with which a person rejected it.
PLACEHOLDERS = {"speciescode|commonname": "nocall"}
REJECTIONS = {"validated": "not[ _]present"}


@dataclass(frozen=True)
class Layout:
    """What sets one program's tables apart from a plain call table."""

    program: str
    # A table has this layout when it has all of these columns.
    signature: tuple[str, ...]
    # The columns for the roles in which it differs from `SYNONYMS`.
    roles: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Its own columns, if users add theirs beside them. Failing a label column, a user's one column is the label.
    built_in: str | None = None
    # The columns that lead to the file's name, outermost first.
    folders: tuple[str, ...] = ()
    # Its own `PLACEHOLDERS` and `REJECTIONS`.
    placeholders: dict[str, str] = field(default_factory=dict)
    rejections: dict[str, str] = field(default_factory=dict)
    # What it calls the left channel.
    first_channel: int = 1
    # Whether it gives the animal's time and pitch, though the recording was slowed.
    real_time: bool = False
    # Whether a selection has a row in each view and channel, and times may run on through a sequence of files.
    selections: bool = False
    # Whether its tiers are named in a column, or each has a column.
    tier_column: str | None = None
    column_per_tier: bool = False

    def patterns(self, role: str) -> tuple[str, ...]:
        """Give the columns that may play a role, best first."""
        return self.roles.get(role, SYNONYMS[role])


def _elan_times(name: str) -> tuple[str, ...]:
    return (f"{name}ssmsec", f"{name}hhmmssms", f"{name}msec")


PLAIN = Layout("a table", ())

# The first that fits is used.
LAYOUTS = (
    Layout("DeepSqueak", ("accepted", "calllengths"), rejections={"accepted": "0|false|no|falsch|faux|falso"}),
    Layout(
        "Raven",
        ("begintimes",),
        built_in="selection|selec|selecfile|view|channel|(begin|end).*|fileoffsets?|occupancy|notes?|comments?",
        selections=True,
    ),
    Layout(
        "Kaleidoscope",
        ("infile", "offset", "duration"),
        roles={
            "onset": ("offset",),
            "offset": (),
            "label": ("label", "manualid", "autoid", "top1match", "commonname"),
            "confidence": ("confidence", "matchratio"),
        },
        folders=("indir", "folder"),
        first_channel=0,
    ),
    # Its individuals are numbered afresh in each recording, so they are not callers.
    Layout("BatDetect2", ("detprob", "classprob"), {"label": ("label", "class"), "individual": ()}, real_time=True),
    Layout("DAS", ("name", "startseconds", "stopseconds"), placeholders={"startseconds": "|nan|na"}, first_channel=0),
    Layout("crowsetta", ("notatedpath", "annotpath")),
    Layout(
        "ELAN",
        ("begintime(ssmsec|hhmmssms|msec)",),
        roles={
            "filename": ("filepath", *SYNONYMS["filename"]),
            "onset": _elan_times("begintime"),
            "offset": _elan_times("endtime"),
            "duration": _elan_times("duration"),
        },
        built_in="(begintime|endtime|duration).*|file|filename|filepath|tier|participant",
        tier_column="tier",
        column_per_tier=True,
    ),
    Layout(
        "Praat",
        ("[tx]min", "[tx]max", "text"),
        roles={"label": ("label", "text")},
        placeholders={"text": r"|\?"},
        tier_column="tier",
    ),
)

NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
