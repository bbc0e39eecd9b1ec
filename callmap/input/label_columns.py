"""Telling from a column's values, as well as its header, whether it holds the labels."""

import numpy as np
import pandas as pd

from callmap.input.headers import RESERVED, Roles, is_measurement, layout_of, matching, names_audio

# Headers that give the label only where the usual ones do not.
_LOOSE = (
    "name|cluster|behaviou?r|text|tag|event|kind|sonotype|vocali[sz]ation"
    "|(song|note|usv|voc|call|signal|element|event|cluster|class|label)(type|name|label)"
    "|(cluster|class|label)id|(primary|true|manual)label|species(id|code|name)"
)
# Headers that describe a call and do not name it, and what editors call their kinds of marker.
_DESCRIBING = (
    ".*(note|comment|remark|quality|valid|accept|status|date|time|format|site|locat|context|treatment|condition|group"
    "|bout|trial|session|phase|observ|annotator|reviewer|harmonic|noisy|overlap|confiden|split|url|by$).*|sex|age|day"
)
_NO_NAMES = ("", "cue", "subclip", "marker", "region", "state", "point")
_FLAGS = {"", "y", "n", "yes", "no", "true", "false", "na", "x", "ok"}
_FEW = 5  # too few rows to expect two names, or one twice


def _counts_up(column: pd.Series, recordings: np.ndarray) -> bool:
    """Tell a running number, such as `7` or `Marker 07`, which may start afresh in each recording."""
    if len(column) < _FEW or pd.MultiIndex.from_arrays([column, recordings]).has_duplicates:
        return False
    numbers = column.str.extract(r"(\d+)\D*$")[0].astype(float)
    steps = numbers.groupby(recordings).diff().dropna()
    return bool(numbers.notna().all() and (steps > 0).all())


def ranked(table: pd.DataFrame, by_header: list[list[str]], roles: Roles, recordings: np.ndarray) -> list[list[str]]:
    """List the columns that could give the label, in groups from the likeliest down.

    Parameters
    ----------
    by_header : the same, by the headers alone.
    roles : the columns that are spoken for.
    recordings : (rows,) a number for each row's recording.
    """
    first = next((rank for rank in by_header if rank), [])
    if "label" in layout_of(table).roles or matching(table, "sampleshash"):  # the program's word holds
        return by_header
    clips = 2 * len(set(recordings)) > len(table)
    recordings = recordings * (not clips)

    def names(name: str) -> pd.Series:
        return table[name][~table[name].str.lower().isin(_NO_NAMES)]

    def counts_up(name: str) -> bool:
        return _counts_up(table[name], recordings)

    def varies(name: str) -> bool:
        """Tell whether names recur and differ within a recording, as a site's or a season's do not."""
        values = names(name)
        differ = values.groupby(recordings[values.index]).nunique().max() > 1
        return differ and values.duplicated().any() and not counts_up(name)

    if sound := [name for name in first if names(name).nunique() > (len(table) >= _FEW) and not counts_up(name)]:
        return [sound, *by_header]
    own = [name for name in matching(first, "label") if not counts_up(name)]
    if own and (clips or not any(table[own[0]])):
        return by_header
    free = [name for name in table if name and name not in roles.values() and not is_measurement(table[name])]
    free = [name for name in free if not names_audio(table[name])]
    loose = matching(free, _LOOSE)
    unnamed = matching(free, r"column\d+") if table.attrs.get("headerless") else []
    words = [name for name in free if name not in RESERVED and table[name].str.contains(r"[^\W\d_]").mean() > 0.5]
    words = [name for name in words if not set(table[name].str.casefold()) <= _FLAGS]
    pools = [*by_header, loose, unnamed, [] if own or (clips and not first) else words]
    describing = set(matching(table, _DESCRIBING)) - set(loose)
    telling = [[name for name in pool if name not in describing and varies(name)] for pool in pools]
    # Failing those, a study may well have a single type, or too few rows to repeat one.
    plain = [name for name in loose + unnamed if len(table) < _FEW or table[name].duplicated().any()]
    rest = [[name for name in pool if len(names(name)) and not counts_up(name)] for pool in (*by_header, plain)]
    return [*telling, *rest, matching(first, "labels?|annotation|.+(type|label)")]
