"""Boards on other machines, shared through a labgrid coordinator."""
