"""How each program lays out its tables. To read another program's, add an entry here.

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
        "(sound|audio|wave?|recording|clip|in)?(file|path)(s|names?|path)?|fname",
        "recording(name)?|clip(name)?|wav|audio|sound",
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
    # Rows are dropped when this column's cell matches: they hold a place, and mark no sound.
    placeholder: tuple[str, str] | None = None
    # Rows are skipped when this column says no.
    accepted: str | None = None
    # Whether it writes a file for each recording, so that a folder of them is one source.
    per_recording: bool = False
    # What it calls the left channel.
    first_channel: int = 1
    # Whether it gives the animal's time and pitch, though the recording was slowed.
    real_time: bool = False
    # Whether a selection has a row in each view and channel.
    selections: bool = False
    # Whether its tiers are named in a column, or each has a column.
    tier_column: str | None = None
    column_per_tier: bool = False

    def patterns(self, role: str) -> tuple[str, ...]:
        """Give the columns that may play a role, best first."""
        return self.roles.get(role, SYNONYMS[role])


def _elan_times(name: str) -> tuple[str, ...]:
    return (f"{name}ssmsec", f"{name}hhmmssms", f"{name}msec")


_RAVEN = "selection|selec|selecfile|view|channel|(begin|end).*|fileoffsets?|occupancy|notes?|comments?"

PLAIN = Layout("a table", ())

# The first that fits is used.
LAYOUTS = (
    Layout(
        "DeepSqueak",
        ("accepted", "begintimes", "calllengths"),
        accepted="accepted",
    ),
    Layout(
        "BirdNET",
        ("begintimes", "speciescode", "confidence"),
        built_in=_RAVEN,
        placeholder=("speciescode", "nocall"),
        selections=True,
    ),
    Layout(
        "Raven",
        ("begintimes",),
        built_in=_RAVEN,
        selections=True,
    ),
    Layout(
        "Kaleidoscope",
        ("infile", "offset", "duration"),
        roles={
            "filename": ("infile",),
            "onset": ("offset",),
            "offset": (),
            "duration": ("duration",),
            "label": ("label", "manualid", "autoid", "top1match", "commonname"),
            "confidence": ("confidence", "matchratio"),
        },
        folders=("indir", "folder"),
        first_channel=0,
    ),
    Layout(
        "BirdNET",
        ("starts?", "ends?", "commonname", "confidence"),
        placeholder=("commonname", "nocall"),
        per_recording=True,
    ),
    Layout(
        "BatDetect2",
        ("detprob", "starttime", "endtime", "classprob"),
        per_recording=True,
        real_time=True,
    ),
    Layout(
        "DAS",
        ("name", "startseconds", "stopseconds"),
        roles={"label": ("label", "name")},
        placeholder=("startseconds", "|nan|na"),
        first_channel=0,
    ),
    Layout(
        "crowsetta",
        ("notatedpath", "annotpath"),
        roles={"filename": ("notatedpath", "annotpath")},
    ),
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
        placeholder=("text", r"|\?"),
        tier_column="tier",
    ),
    Layout(
        "Sonic Visualiser",
        ("time", "value", "duration"),
        roles={"onset": (*SYNONYMS["onset"], "time")},
    ),
)

NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
_NANOSECONDS = r"\d+\.\d{9}"

# Files with no header, by the pattern that all their lines follow. Its groups become the header.
HEADERLESS = {
    "BirdNET's Audacity form": (
        rf"(?P<start_s>{NUMBER})\t(?P<end_s>{NUMBER})\t(?!{NUMBER}\t)(?P<common_name>[^\t]+)"
        r"\t(?P<confidence>[01](?:[.,]\d+)?)"
    ),
    "Sonic Visualiser's regions": (
        rf"(?P<time>{_NANOSECONDS})[\t,](?!{_NANOSECONDS})(?P<value>[-+.\deE]+)[\t,](?P<duration>{_NANOSECONDS})"
        r"(?:[\t,](?![.\d]+[\t,])(?P<label>[^\t]*))?"
    ),
}
