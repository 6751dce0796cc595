"""What a pass gives: a table of cubes, whole or in shards."""
