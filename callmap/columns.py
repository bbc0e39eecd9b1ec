"""The columns that callmap adds to a user's table. docs/study-folder.md explains each."""

MEASURED = ("id", "duration_s", "original_label", "labelled_by", "sample_rate_hz", "clipped", "samples_hash")

MAP_COLUMNS = {3: ("umap_1", "umap_2", "umap_3"), 2: ("umap2d_1", "umap2d_2")}

# In the order of calls.csv. Readers set a user's column of the same name aside, and pages offer these as colours.
RESULTS = (
    *MAP_COLUMNS[3],
    *MAP_COLUMNS[2],
    "found_type",
    "membership",
    "cluster",
    "suspicion",
    "suggested_label",
    "predicted_label",
    "label_confidence",
    "not_a_call",
    "unsure",
)
SEAL = "edit_check"  # shows whether a row's label or bounds were edited after it was written
BY_A_MODEL = ("found_type", "cluster", "predicted_label", "suggested_label")
