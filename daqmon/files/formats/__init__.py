"""One module for each file format. Each is loaded only when it is needed."""
