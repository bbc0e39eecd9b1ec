"""Plots, the report, dashboards and the command line."""
