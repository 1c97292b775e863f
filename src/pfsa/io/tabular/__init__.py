"""Readers of tables, on DuckDB."""
