"""The Python client of Pi-Harness: submit, follow and control tasks, or serve handoffs as a worker."""

from pi_harness import api
from pi_harness._client import Client
from pi_harness._transport import ApiError, HarnessError, Unreachable
from pi_harness._worker import Job, serve

__all__ = ["ApiError", "Client", "HarnessError", "Job", "Unreachable", "api", "serve"]
