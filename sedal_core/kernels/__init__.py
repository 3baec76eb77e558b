"""Tensors in, tensors out, on any device. Only torch is imported.

Time is counted in frames and runs along the last axis but one. A stop is always exclusive.
"""
