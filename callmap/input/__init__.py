"""Audio, call tables, annotations and examples become one table of calls."""
