"""How a surface's errors go together from place to place: draws, and volumes with errors."""
