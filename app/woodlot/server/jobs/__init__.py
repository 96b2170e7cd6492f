"""Use cases: jobs, the loaded-model cache, searches."""
