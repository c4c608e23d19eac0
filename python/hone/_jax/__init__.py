"""Calls under JAX's transformations. hone.jax_ops puts these parts together."""
