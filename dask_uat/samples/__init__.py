"""Samples in: arrays, frames and files, streamed as blocks of columns."""
