"""Submitting, reading and expiring goals."""
