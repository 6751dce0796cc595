"""Arrays that are read a box at a time, and the tables and grids of samples made of them."""
