"""The things that daqmon is about, and the rules between them. Nothing here does any input or output."""
