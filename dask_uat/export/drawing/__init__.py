"""The parts of a picture: what is drawn, on which cells, and how."""
