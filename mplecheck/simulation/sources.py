"""Sources of instances and spins for an experiment."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol

import numpy as np

from mplecheck.errors import InputError
from mplecheck.exact import IntractableError
from mplecheck.model import COUPLING, FIELD, Array, Law, Model
from mplecheck.model.families import Disorder
from mplecheck.sampling import NotMixed, Planter, Sampler, build_chain_sampler, build_exact_sampler, default_sampler
from mplecheck.simulation.batches import split_into_chunks
from mplecheck.usercode.loading import get_signature

ModelFamily = Callable[..., Any]
"""``family(n)`` or ``family(n, rng=...)`` gives a Model, or its couplings."""
TrueParameters = Mapping[str, float]


@dataclass(frozen=True)
class SampleChunk:
    """Independent rows of spins from one instance."""

    model: Model
    spins: Array
    method: str
    exact: bool


class SampleSource(Protocol):
    @property
    def n(self) -> int: ...

    def generate_chunks(
        self, true_parameters: TrueParameters, replicate_count: int, sample_count: int, rng: np.random.Generator
    ) -> Iterator[SampleChunk]:
        """Yield ``replicate_count`` replicates of ``sample_count`` rows each, in chunks that split no replicate."""


def is_random(family: ModelFamily) -> bool:
    return "rng" in get_signature(family).parameters


def build_instance(family: ModelFamily, n: int, rng: np.random.Generator | int) -> Model:
    model_or_couplings = family(n, rng=np.random.default_rng(rng)) if is_random(family) else family(n)
    return model_or_couplings if isinstance(model_or_couplings, Model) else Model(model_or_couplings)


@dataclass(frozen=True)
class _SamplerSource:
    _: KW_ONLY
    allow_mcmc: bool = False
    """Whether to use chains that pass the convergence diagnostics where no exact sampler applies."""
    method: str | None = None
    """An MCMC method to use even where an exact sampler applies. It must also pass the diagnostics."""

    def _build_sampler(self, law: Law, rng: np.random.Generator) -> Sampler:
        if self.method is not None:
            chain = build_chain_sampler(law, self.method, rng=rng)
            if chain.mixing and not chain.mixing.mixed:
                raise NotMixed(f"{self.method} was not shown to mix: {chain.mixing.doubt}", chain.mixing)
            return chain
        if self.allow_mcmc:
            return default_sampler(law, rng=rng)
        if (sampler := build_exact_sampler(law, rng=rng)) is None:
            raise IntractableError(
                f"no exact sampler supports this instance of n={law.n} spins; planting works on any graph"
            )
        return sampler

    def _sample_model(
        self,
        model: Model,
        true_parameters: TrueParameters,
        replicate_count: int,
        sample_count: int,
        rng: np.random.Generator,
    ) -> Iterator[SampleChunk]:
        sampler = self._build_sampler(model.at(true_parameters), rng)
        for chunk_size in split_into_chunks(replicate_count, sample_count * model.n):
            yield SampleChunk(model, sampler.draw(chunk_size * sample_count, rng), sampler.method, sampler.exact)


@dataclass(frozen=True)
class SingleModelSource(_SamplerSource):
    """Samples from one given model."""

    model: Model

    @property
    def n(self) -> int:
        return self.model.n

    def generate_chunks(
        self, true_parameters: TrueParameters, replicate_count: int, sample_count: int, rng: np.random.Generator
    ) -> Iterator[SampleChunk]:
        return self._sample_model(self.model, true_parameters, replicate_count, sample_count, rng)


@dataclass(frozen=True)
class FixedInstanceSource(_SamplerSource):
    """Samples from one instance of ``family``, built from ``seed`` so that it is independent of the run's seed."""

    family: ModelFamily
    n: int
    seed: int = 0

    def generate_chunks(
        self, true_parameters: TrueParameters, replicate_count: int, sample_count: int, rng: np.random.Generator
    ) -> Iterator[SampleChunk]:
        return self._sample_model(
            build_instance(self.family, self.n, self.seed), true_parameters, replicate_count, sample_count, rng
        )


@dataclass(frozen=True)
class RandomInstanceSource(_SamplerSource):
    """A new instance of a random family for each replicate."""

    family: ModelFamily
    n: int

    def generate_chunks(
        self, true_parameters: TrueParameters, replicate_count: int, sample_count: int, rng: np.random.Generator
    ) -> Iterator[SampleChunk]:
        for _ in range(replicate_count):
            yield from self._sample_model(
                build_instance(self.family, self.n, rng), true_parameters, 1, sample_count, rng
            )


@dataclass(frozen=True)
class PlantedSource:
    """One graph of ``family``, with new planted couplings for each replicate."""

    family: ModelFamily
    n: int
    disorder: Disorder = "signs"
    seed: int = 0

    def generate_chunks(
        self, true_parameters: TrueParameters, replicate_count: int, sample_count: int, rng: np.random.Generator
    ) -> Iterator[SampleChunk]:
        if sample_count != 1:
            raise InputError(f"a planted instance has only one sample, but sample_count={sample_count}")
        base_model = build_instance(self.family, self.n, self.seed)
        planter = Planter(base_model, true_parameters[COUPLING], true_parameters[FIELD], self.disorder)
        for _ in range(replicate_count):
            planted = planter.draw(rng)
            yield SampleChunk(planted.model, planted.spins[None], "planting", exact=True)
