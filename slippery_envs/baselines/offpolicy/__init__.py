"""SAC in JAX, and the methods built on it."""
