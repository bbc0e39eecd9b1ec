"""Print constraints.txt: the versions that uv installs, for pip, conda and Binder."""

import subprocess

from uv import find_uv_bin

HEADER = """\
# The tested versions, as uv installs them. Made by: python .ci/constraints.py > constraints.txt
# uv leaves out these two, which pip installs for Jupyter.
lark==1.3.1
rfc3987-syntax==1.1.0
"""
options = ["--quiet", "--no-hashes", "--no-header", "--no-annotate", "--no-emit-project"]
print(HEADER + subprocess.check_output([find_uv_bin(), "export", *options], text=True), end="")
