"""What `callmap shapes` does: fit a study's call types, say how far to trust them, and write the results."""

from callmap import files
from callmap.presentation import plots
from callmap.study.shapes import LatentShapes, latent_shapes
from callmap.study.study import Study
from helpers.log import log


def write_shapes(study: Study, *, iterations: int | None = None) -> LatentShapes:
    """Write shape_distances.csv and shapes.png in the study's folder. `iterations=0` is the quick estimate."""
    table_path, figure_path = study.folder / "shape_distances.csv", study.folder / "shapes.png"
    files.check_replaceable(table_path)
    files.check_replaceable(figure_path)
    result = latent_shapes(study, iterations=iterations)
    for line in [*result.notes, *result.warnings]:
        log.info("%s", line)

    corner = "label"
    while corner in result.fits:
        corner += "_"
    files.write_ours(table_path, files.csv_bytes(result.distances.round(3).reset_index(names=corner)))
    files.write_ours(figure_path, plots.latent_shapes(study, result).png())
    log.info("Wrote %s and %s.", table_path, figure_path)
    log.info("Distances are in dB. One that is near the diagonal's, two halves of one type, may be only noise.")
    return result
