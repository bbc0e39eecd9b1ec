"""`distance="features"`: each call is a row of numbers, measured from its sound or supplied by the user."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from callmap.input.feature_tables import ARRAY_SUFFIXES
from callmap.representation.calls import Calls
from callmap.representation.pictures import Representation
from callmap.representation.store import Arrays
from callmap.settings import DistanceSettings, FeatureSettings, Settings
from helpers.errors import CallmapError
from helpers.features import MAP_COLUMNS
from helpers.spaces import Space, VectorSpace


def _matrix(calls: Calls) -> pd.DataFrame:
    return calls.features[list(MAP_COLUMNS)] if calls.supplied is None else calls.supplied


class Features(Representation):
    """Measurements in mixed units are z-scored. A model's embeddings share one scale, which is kept."""

    def resolve(self, calls: Calls) -> Settings:
        settings = self.settings if self.settings.features_file else calls.with_f0_range()
        if settings.scale_features is not None:
            return settings
        embeddings = Path(settings.features_file or "").suffix.lower() in ARRAY_SUFFIXES
        return settings.model_copy(update={"scale_features": settings.zscore and not embeddings})

    def depends_on(self, calls: Calls) -> Any:
        supplied = None if calls.supplied is None else [list(calls.supplied), calls.supplied.to_numpy()]
        return [self.settings.values_in(DistanceSettings, FeatureSettings), supplied]

    def fit(self, calls: Calls) -> Arrays:
        matrix = _matrix(calls)
        state = {"names": np.array(matrix.columns, dtype=str), "mean": matrix.mean().to_numpy()}
        varies = matrix.max() > matrix.min()
        return state | {"spread": matrix.std(ddof=0).where(varies, np.inf).to_numpy()}

    def space(self, calls: Calls, state: Arrays) -> Space:
        matrix, names = _matrix(calls), state["names"].tolist()
        if absent := [name for name in names if name not in matrix]:
            raise CallmapError(f"The new calls lack the study's features {', '.join(absent[:5])}. Use the same ones.")
        values = matrix[names].to_numpy()
        if self.settings.scale_features:
            values = (values - state["mean"]) / state["spread"]
        return VectorSpace(values, self.settings.metric)

    def describe(self) -> str:
        kind = "features supplied by the user" if self.settings.features_file else "acoustic features"
        scaling = "each z-scored over the calls" if self.settings.scale_features else "unscaled"
        return f"Calls were described by {kind}, {scaling}, and compared by {self.metric_name} distance."
