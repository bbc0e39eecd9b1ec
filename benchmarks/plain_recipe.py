"""The paper's recipe written the plain way, as a baseline: plain_recipe.py CALLS.csv MAP.npy."""

import sys
from pathlib import Path

import librosa
import numpy as np
import pandas as pd
import umap

table = Path(sys.argv[1])
paths = [table.parent / "audio" / Path(name).name for name in pd.read_csv(table)["filename"]]
clips = [librosa.load(path, sr=None) for path in paths]
fmax = min(rate for _, rate in clips) / 2

spectrograms = []
for samples, rate in clips:
    power = librosa.feature.melspectrogram(
        y=samples, sr=rate, n_fft=int(0.03 * rate), hop_length=int(0.00375 * rate), n_mels=40, fmax=fmax
    )
    decibels = librosa.power_to_db(power, ref=np.max)
    spectrograms.append((decibels - decibels.mean()) / decibels.std())

longest = max(spectrogram.shape[1] for spectrogram in spectrograms)
padded = np.zeros((len(spectrograms), 40, longest))
for row, spectrogram in zip(padded, spectrograms, strict=True):
    row[:, : spectrogram.shape[1]] = spectrogram
np.save(sys.argv[2], umap.UMAP(n_components=3, min_dist=0).fit_transform(padded.reshape(len(padded), -1)))
