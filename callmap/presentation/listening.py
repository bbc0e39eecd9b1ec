"""Calls as sound that people can hear and browsers will play."""

import base64
import html
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import soundfile

from callmap.presentation import palette
from helpers.errors import CallmapError

if TYPE_CHECKING:
    from IPython.display import HTML

BROWSER_RATES_HZ = (8_000, 96_000)
HIGHEST_AUDIBLE_HZ = 14_000  # for most adults
MAX_PLAYERS = 200
MAX_WAV_BYTES = 50_000  # longer sounds are compressed, or a notebook or report would grow too large to send
MP3_RATE_HZ = 32_000


def audible_speed(samples: np.ndarray, rate: float, *, fmin_hz: float = 0.0) -> float:
    """Choose a playback speed: 1, or 1/10 or 1/20 if the call is loudest in ultrasound.

    Parameters
    ----------
    samples : (samples,) array
    rate : float
        In Hz.
    fmin_hz : float
        Sound below this, and rumble under 2 kHz, does not count as the call.

    Returns
    -------
    float
    """
    frames = np.pad(samples, (0, -len(samples) % 256)).reshape(-1, 256)
    power = (np.abs(np.fft.rfft(frames * np.hanning(256))) ** 2).sum(axis=0)
    hz = np.fft.rfftfreq(256, 1 / rate)
    # A call that is really low has next to nothing higher up, and its hiss must not pass for ultrasound.
    counted = np.where(hz >= max(fmin_hz, 2_000), power, 0)
    if counted.max() <= max(4 * np.median(power), 0.01 * power[hz >= fmin_hz].max(initial=0)):
        return 1.0
    peak_hz = hz[counted.argmax()]
    return 1.0 if peak_hz <= HIGHEST_AUDIBLE_HZ else 0.1 if peak_hz <= 100_000 else 0.05


def wav_bytes(samples: np.ndarray, rate: float, speed: float | None = None) -> bytes:
    """Encode sound as a 16-bit WAV file that browsers play, at a common loudness.

    Parameters
    ----------
    samples : (samples,) array
    rate : float
        In Hz.
    speed : float, optional
        0.1 is ten times slower and lower; by default `audible_speed`.

    Returns
    -------
    bytes
    """
    speed = audible_speed(samples, rate) if speed is None else speed
    if not 0.01 <= speed <= 100:
        raise CallmapError(f"speed={speed} is impossible. Give 0.01 to 100: 0.1 is ten times slower, and 1 is as is.")
    heard_hz, (lowest, highest) = rate * speed, BROWSER_RATES_HZ
    up, down = int(np.ceil(lowest / heard_hz)), int(np.ceil(heard_hz / highest))
    sound = np.asarray(samples, dtype=float) - np.mean(samples)
    if up != down:
        from scipy.signal import resample_poly

        sound = resample_poly(sound, up, down)
    buffer = io.BytesIO()
    sound *= 0.8 / (np.abs(sound).max() or 1)
    soundfile.write(buffer, sound, round(heard_hz * up / down), format="WAV", subtype="PCM_16")
    return buffer.getvalue()


def embedded(wav: bytes) -> str:
    """Give a WAV file as a player's `src`, compressed if it is long."""
    if len(wav) <= MAX_WAV_BYTES:
        return data_uri(wav)
    from scipy.signal import resample_poly

    (sound, rate), buffer = soundfile.read(io.BytesIO(wav)), io.BytesIO()
    level = float(np.interp(len(sound) / rate, [5, 15], [0.9, 0.99]))  # from 64 down to 32 kbit/s
    sound = resample_poly(sound, MP3_RATE_HZ, rate)
    soundfile.write(buffer, sound, MP3_RATE_HZ, format="MP3", bitrate_mode="CONSTANT", compression_level=level)
    return data_uri(buffer.getvalue(), "audio/mpeg")


def call_sound(
    study: Any, call: int, *, speed: float | None = None, max_samples: int | None = 3_000_000
) -> tuple[bytes, str]:
    """Give a call as a WAV file of its first `max_samples`, and a note if it was slowed or cut short."""
    samples, rate = study.audio(int(call)) if hasattr(study, "audio") else study[call]
    fmin_hz = study.settings.fmin_hz or 0 if hasattr(study, "settings") else 0
    speed = audible_speed(samples, rate, fmin_hz=fmin_hz) if speed is None else speed
    kept = samples[:max_samples]
    sound = wav_bytes(kept, rate, speed)
    notes = [f"{1 / speed:g}× slower"] if speed < 1 else [f"{speed:g}× faster"] if speed > 1 else []
    return sound, ", ".join(notes + ([f"first {len(kept) / rate:.2g} s"] if len(kept) < len(samples) else []))


def data_uri(content: bytes, kind: str = "audio/wav") -> str:
    """Embed a file in a page.

    Parameters
    ----------
    content : bytes
    kind : str
        Its media type.

    Returns
    -------
    str
        An address for `src`.
    """
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def listen(
    study: Any, indices: Any, titles: Sequence[str] | None = None, *, labels: Any = None, speed: float | None = None
) -> "HTML":
    """Show a player for each of some calls, in a notebook.

    Parameters
    ----------
    study : list of (samples, rate), Study or Projection
    indices : array-like of int
        The calls' rows; at most 200.
    titles : list of str, optional
        One for each call; by default its row and label.
    labels : (calls,) array-like of str, optional
        The labels of a list of sounds.
    speed : float, optional
        0.1 is ten times slower and lower. By default only ultrasound is slowed.

    Returns
    -------
    IPython.display.HTML
    """
    from IPython.display import HTML

    calls = [int(call) for call in np.ravel(indices)]
    if len(calls) > MAX_PLAYERS:
        raise CallmapError(f"A cell can hold {MAX_PLAYERS} players, not {len(calls):,}. Choose fewer calls.")
    if titles is not None and len(titles) != len(calls):
        raise CallmapError(f"There are {len(calls)} calls but {len(titles)} titles. Give one for each call.")
    if hasattr(study, "calls"):
        named = np.array([palette.display_name(study, label) for label in study.calls["label"]], dtype=object)
        labels = np.where(palette.given_by_model(study), named + " (model)", named)
    names = np.full(len(study), "") if labels is None else np.asarray(labels)
    players = []
    for place, call in enumerate(calls):
        if not 0 <= call < len(names):
            raise CallmapError(f"There is no call #{call}. They are numbered from 0 to {len(names) - 1:,}.")
        sound, note = call_sound(study, call, speed=speed)
        caption = f"#{call} {names[call]}" if titles is None else str(list(titles)[place])
        caption += f" ({note})" if note else ""
        players.append(
            f'<figure style="margin:0;width:170px;font-size:12px"><figcaption>{html.escape(caption)}</figcaption>'
            f'<audio controls style="width:170px;height:32px" src="{embedded(sound)}"></audio></figure>'
        )
    # The classes keep Jupyter from typesetting a label such as $x$ as mathematics.
    box = '<div class="tex2jax_ignore mathjax_ignore" style="display:flex;flex-wrap:wrap;gap:8px">'
    return HTML(f"{box}{''.join(players)}</div>")
