"""JAGS command scripts."""

from pybugs.script.interpreter import run_script

__all__ = ["run_script"]
