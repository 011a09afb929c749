"""Draws a plan's values for people. Every page that shows a plan uses it."""
