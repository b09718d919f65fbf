"""Whether a probe is in the declared scope of an implementation."""

import numpy as np

from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.model import Model, families


def restrict_to_scope(declaration: Declaration, probe: Probe, *, adapt_parameters: bool = False) -> Probe | str:
    """Return `probe`, with J rescaled to `max_row_sum` if necessary, or the reason why it is out of scope.

    With `adapt_parameters`, a β or h that `declaration` excludes is set to zero instead.
    """
    if adapt_parameters and declaration.uniform_only:
        graph = Model(families.empty(probe.n), probe.model.formula) if declaration.graphs == "any" else probe.model
        probe = probe.replace(model=graph, beta=0.0, h=0.0)
    if adapt_parameters and declaration.zero_field:
        probe = probe.replace(h=0.0)
    if reason := declaration.get_exclusion_reason(probe.model) or _get_parameter_exclusion_reason(declaration, probe):
        return reason
    if declaration.max_row_sum is None or probe.model.max_row_sum <= declaration.max_row_sum:
        return probe
    model, scale = declaration.rescale_model(probe.model)
    return probe.replace(model=model, beta=probe.beta / scale, diagonal=probe.diagonal * scale)


def _get_parameter_exclusion_reason(declaration: Declaration, probe: Probe) -> str | None:
    has_field = bool(np.any(probe.h))
    declared_beta = declaration.from_canonical(probe.beta, 0.0)[0]
    passes_site_fields = probe.spins is None and np.ndim(probe.h)
    reasons = {
        "it takes the uniform law only": declaration.uniform_only and (probe.beta or has_field),
        "it takes no field": declaration.zero_field and has_field,
        "it takes one field for all spins": passes_site_fields and not declaration.site_fields,
        "it takes no negative β": declaration.nonnegative_beta and declared_beta < 0,
        "a field inside β vanishes at β = 0": declaration.field_inside_beta and has_field and not probe.beta,
        "it takes one sample": declaration.one_sample and probe.row_count > 1,
        "the contract promises a zero diagonal": probe.diagonal and not declaration.ignores_diagonal,
    }
    return next((reason for reason, applies in reasons.items() if applies), None)
