"""Discover claims: the built-in ones in every module of three subpackages, and user-defined ones."""

import pkgutil
from collections.abc import Iterable
from importlib import import_module
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from mplecheck.claims.framework.declaration import Claim
from mplecheck.errors import InputError
from mplecheck.jit.cache import CACHE_DIRECTORY
from mplecheck.usercode.loading import import_file
from mplecheck.usercode.open_files import OPEN_FILES

_CLAIM_PACKAGE_NAMES = ("truncated", "glass", "known")


def _extract_claims(values: Iterable[Any]) -> list[Claim]:
    """Return the claims in `values` and their variants, deduplicated by identity."""
    claims: list[Claim] = []
    for value in values:
        # Claims created in a loop are not bound to names, but can be stored in a list.
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, Claim):
                claims += item.list_with_variants()
    return list({id(claim): claim for claim in claims}.values())


def list_built_in_claims() -> list[Claim]:
    values: list[Any] = []
    for package_name in _CLAIM_PACKAGE_NAMES:
        package = import_module(f"mplecheck.claims.{package_name}")
        for module in pkgutil.iter_modules(package.__path__):
            values += vars(import_module(f"{package.__name__}.{module.name}")).values()
    return _extract_claims(values)


def collect_claims(claims: Any) -> list[Claim]:
    """Return the claims in `claims`: a Claim, a module, a path to a Python file, or an iterable of these."""
    if isinstance(claims, Claim):
        return claims.list_with_variants()
    if isinstance(claims, str | PathLike | ModuleType):
        namespace = vars(claims if isinstance(claims, ModuleType) else _import_claims(Path(claims)))
        if not (module_claims := _extract_claims(namespace.values())):
            raise InputError(f"{claims} declares no claim: decorate a function with @mc.claim(...)")
        return module_claims
    if not isinstance(claims, Iterable):
        raise InputError(f"claims must be files, modules or functions decorated with @mc.claim, not {claims!r}")
    return _extract_claims(claim for item in claims for claim in collect_claims(item))


def _import_claims(path: Path) -> ModuleType:
    try:
        with OPEN_FILES.record():
            module = import_file(path, CACHE_DIRECTORY)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load claims from {path}: {type(error).__name__}: {error}") from error
    # The file is executed once, so all workers see the same module-level values, even on a host without the file.
    cloudpickle.register_pickle_by_value(module)
    return module
