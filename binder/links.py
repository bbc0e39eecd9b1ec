"""Print the Binder links of the course and of each dashboard."""

from urllib.parse import quote

REPOSITORY = "OWNER/callmap"  # the one place for the repository's address on GitHub
BRANCH = "main"

PAGES = {
    "Course": "lab/tree/notebooks/README.md",
    "Explorer": "voila/render/notebooks/dashboards/explorer.ipynb",
    "Review": "voila/render/notebooks/dashboards/review.ipynb",
    "New species": "voila/render/notebooks/dashboards/new_species.ipynb",
}

for name, path in PAGES.items():
    print(f"{name}: https://mybinder.org/v2/gh/{REPOSITORY}/{BRANCH}?urlpath={quote(path, safe='')}")
