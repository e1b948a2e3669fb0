"""A DNP3 outstation, from dnp3py's layers.

dnp3py's own outstation sends events without their times and forgets them before the master has confirmed them, reads
take no notice of a range or a variation, and its listener drops the master for any other connection. So reads, events
and connections are handled here.
"""
