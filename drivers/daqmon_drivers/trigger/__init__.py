"""Find commands and movement in a stream, and cut a window around each."""
