"""Determines which operations a target supports, and how it is called."""
