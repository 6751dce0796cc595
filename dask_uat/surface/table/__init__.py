"""From samples to rows: which table, its units, its order, and what it is like at each scale."""
