"""Map, check and relabel a repertoire of animal calls."""
