"""Statements: files that say what a destination holds, for one that has no listing.

`files` turns a file into sheets, `columns` says which column holds what, and `reading` turns the
rows into records.
"""
