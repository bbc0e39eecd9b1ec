"""The latent shape of a call type, after Yip et al. (2022). See docs/latent-shapes.md.

Everything here takes calls as a list of (frames, bands) arrays in dB, all on the same frequency bands.
"""

# ruff: noqa: F401
from helpers.shapes.comparing import Alignment, align, noise_floor, shape_distance
from helpers.shapes.fitting import MIN_CALLS, ShapeFit, fit_shape
from helpers.shapes.latent import Kernel
from helpers.shapes.nngp import exact_log_density, nngp_divergence, nngp_log_density, pixel_covariance
from helpers.shapes.simulation import Simulation, simulate
from helpers.shapes.warping import CORE, MAX_FRAMES, MIN_FRAMES, floored, view
