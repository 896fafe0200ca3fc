"""Process-level services: errors, validation, threads, clusters, memory, progress and the JIT."""
