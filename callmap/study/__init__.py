"""The study: calls, settings and the folder that keeps what was computed from them."""
