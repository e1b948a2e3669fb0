"""One reader for each file format, and the parsing that they share."""
