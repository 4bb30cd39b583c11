"""Troupe on Ray clusters."""
