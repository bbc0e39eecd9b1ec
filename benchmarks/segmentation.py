"""Time and memory of finding calls in an hour at 48 kHz, beside ten minutes and beside only reading the file.

Run: python benchmarks/segmentation.py
Targets: the hour in under 30 s and 500 MB, in no more memory than the ten minutes, with every planted call found.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import soundfile as sf
from scipy.signal import chirp

RATE = 48_000
READ = "import sys, soundfile; [None for _ in soundfile.blocks(sys.argv[1], 2**19, dtype='float32')]"
SEGMENT = "import sys; from callmap.input.segmentation import segment; segment(sys.argv[1], out=sys.argv[2])"


def write_recording(path: Path, seconds: int) -> np.ndarray:
    """Write one synthetic sweep a second, over noise that drifts by 24 dB, and return the onsets."""
    rng = np.random.default_rng(0)
    call = 5 * chirp(np.arange(RATE // 10) / RATE, 4000, 0.1, 2500)
    starts = rng.integers(RATE // 10, RATE * 8 // 10, seconds)
    with sf.SoundFile(path, "w", RATE, 1, "PCM_16") as file:
        for second, start in enumerate(starts):
            sound = rng.normal(size=RATE)
            sound[start : start + len(call)] += call
            file.write(sound * 0.01 * 10 ** (0.6 * np.sin((second + np.arange(RATE) / RATE) / 40)))
    return np.arange(seconds) + starts / RATE


def measure(code: str, *arguments: Path) -> tuple[float, float, float]:
    """Run code as a whole process: wall seconds, CPU seconds and peak MB."""
    began, cpu_s, peak = time.perf_counter(), 0.0, 0
    process = psutil.Popen([sys.executable, "-c", code, *arguments], stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak, cpu_s = max(peak, process.memory_info().rss), sum(process.cpu_times()[:2])
        time.sleep(0.01)
    if process.returncode:
        sys.exit(f"This failed: {code}")
    return time.perf_counter() - began, cpu_s, peak / 1e6


def main() -> None:
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        recording, table = Path(folder, "recording.wav"), Path(folder, "calls.csv")
        for minutes in (10, 60):
            planted = write_recording(recording, 60 * minutes)
            figures = measure(SEGMENT, recording, table)
            found = pd.read_csv(table)["onset_s"].to_numpy()
            hits = sum(np.abs(found - onset).min() <= 0.01 for onset in planted)
            results[f"segment {minutes} min"] = (*figures, 2 * hits / (len(found) + len(planted)))
        results["only read 60 min"] = (*measure(READ, recording), np.nan)
    report = pd.DataFrame(results, index=["wall s", "CPU s", "peak MB", "onset F1"]).T
    print(report.round(3).to_string(na_rep=""))
    print(f"Peak memory, 60 min over 10 min: {report['peak MB'].iloc[1] / report['peak MB'].iloc[0]:.2f}")


if __name__ == "__main__":
    main()
