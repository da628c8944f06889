"""Thermal noise, scripted faults and stand-in instruments."""
