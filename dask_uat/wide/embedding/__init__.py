"""The small network that is trained on a sample, and the warps of its inputs."""
