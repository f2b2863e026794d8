"""Schedules around other people's Gymnasium environments."""
