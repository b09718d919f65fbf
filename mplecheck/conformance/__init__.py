"""Conformance checks of third-party estimators, samplers, solvers and learners."""

from mplecheck.conformance.declaration import Declaration, declare
lazy from mplecheck.conformance.execution.system import SystemUnderTest
lazy from mplecheck.conformance.subject import Subject, load_subject

__all__ = ["Declaration", "Subject", "SystemUnderTest", "declare", "load_subject"]
