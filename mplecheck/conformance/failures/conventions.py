"""The common differences between an implementation's conventions and the declared ones, and how to declare them."""

from dataclasses import replace

from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.failures.fault_models import Cause

CONVENTION_FACTORS: dict[str, tuple[float, float]] = {
    "convention.couplings-doubled": (2, 1),
    "convention.couplings-halved": (0.5, 1),
    "convention.energy-halved": (0.5, 0.5),
    "convention.energy-doubled": (2, 2),
    "convention.field-doubled": (1, 2),
    "convention.field-halved": (1, 0.5),
    "convention.energy-negated": (-1, -1),
    "convention.couplings-negated": (-1, 1),
    "convention.field-negated": (1, -1),
}
"""The factors on β and on h in the implementation's law, relative to the declared law, by cause id."""
FIELD_INSIDE_BETA_ID = "convention.field-inside-beta"


def append_convention_advice(cause: Cause | None, declaration: Declaration) -> Cause | None:
    """Return `cause` with the options that would declare it, given those in `declaration`, if there are any."""
    if cause is None or not (options := _compute_corrected_options(cause.id, declaration)):
        return cause
    assignments = [
        f"{name}={value if isinstance(value, bool) else format(value, 'g')}"
        for name, value in options.items()
        if value != getattr(declaration, name)
    ]
    return replace(cause, message=f"{cause.message}; declare {', '.join(assignments)}")


def _compute_corrected_options(cause_id: str, declaration: Declaration) -> dict[str, float]:
    if cause_id == FIELD_INSIDE_BETA_ID and not declaration.field_inside_beta:
        # The fault multiplies h by the canonical β, and the option multiplies it by the declared β.
        field_factor = declaration.sign * declaration.factor * declaration.field_factor
        return {"field_inside_beta": True, "field_factor": field_factor}
    match CONVENTION_FACTORS.get(cause_id):
        case (-1, -1):
            return {"sign": -declaration.sign}
        case (beta_factor, field_factor):
            return {"factor": beta_factor * declaration.factor, "field_factor": field_factor * declaration.field_factor}
    return {}
