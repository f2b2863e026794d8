"""The robots, their schedules, and their Gymnasium, Stable-Baselines3 and Brax faces."""
