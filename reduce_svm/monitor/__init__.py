"""Displays that listen to the events of a fit."""
