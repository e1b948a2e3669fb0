"""The supervisor, under the name that the fleet's page imports."""

from daqmon.serve.supervisor import Supervisor as Crew

__all__ = ["Crew"]
