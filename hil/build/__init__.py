"""Building firmware for each kind of board, and checking what was built."""
