"""Listing and searching all plans, at a cost that hardly grows with their number.

`conditions` and `words` say what to find, and `paging` finds a page of it. Older plans are reached
through a bitmap index, which workers write (`indexing`) so that a proposal pays nothing for it. The
index only rules plans out: the condition is still checked on each one that is left.
"""
