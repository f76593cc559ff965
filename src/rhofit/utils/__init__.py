"""Runtime support: compilation, threads, progress, limits and errors."""
