"""The random network alone: its backends, the encoder, the readout and the baseline."""
