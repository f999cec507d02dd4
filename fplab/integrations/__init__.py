"""Adapters for other libraries. None of them is imported until it is used."""
