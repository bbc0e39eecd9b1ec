"""`callmap shapes`."""

from callmap.presentation.commands import StudyFolder


def shapes(study: StudyFolder) -> None:
    """Fit each call type's latent shape, and measure their distances."""
    from callmap.presentation.shapes import write_shapes
    from callmap.study.study import Study

    write_shapes(Study.open(study))
