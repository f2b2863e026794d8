"""Continual reinforcement learning in worlds that keep changing."""
