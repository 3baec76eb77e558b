"""Audio, event tables, benchmarks and the embedding cache. Times are in seconds."""
