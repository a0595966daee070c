"""The error laws that `rhofast.regress` chooses among, and accepts as `errors`."""

from rhofast.families._laws import ErrorLaw, LogGamma, PowerExponential, Student

__all__ = ["ErrorLaw", "LogGamma", "PowerExponential", "Student"]
