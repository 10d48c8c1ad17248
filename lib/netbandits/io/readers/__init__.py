"""Readers for topologies, traces and chain tables. Reading a file never runs code.

`files` turns a path into text or a DataFrame, and `table` turns either into a table. Each trace
format (`trace_tables`, `k7`, `testbeds`) is parsed into a `long_form.LongForm`, from which
`gaps.build_trace` makes the result.
"""
