"""The input spaces of the checks on generated probes, and the number of probes that each profile draws from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mplecheck.checks import Settings
from mplecheck.conformance.declaration import SQUARE_GRAPHS
from mplecheck.conformance.execution.system import SystemUnderTest
from mplecheck.conformance.inputs.formulas import DISCONNECTED_FORMULAS
from mplecheck.conformance.inputs.generator import InputGenerator
from mplecheck.conformance.inputs.graphs import DENSE_GRAPHS
from mplecheck.conformance.inputs.space import HUGE_SIZES, LARGE_SIZES, SMALL_SIZES, InputSpace
from mplecheck.conformance.subjects.sampler.follow_ups import FORMULA_MUTATIONS, PARAMETER_MUTATIONS, ArgumentMutation
from mplecheck.conformance.subjects.sampler.mixing import Regime

NARROW_FORMULAS = (
    *("unit", "pairs", "triples", "mixed", "first spins"),
    *("two pins", "implication", "same spins", "one sign", "at most one"),
)
"""These have so many solutions that rejection sampling finds an initial state."""

_REDUCED_ROW_COUNT = 300
"""For expensive probes, and for those that target large errors."""
_PRECISE_ROW_MULTIPLIER = 10
_WORD_BIT_COUNT = 32
_MEDIUM_SIZES = [n for n in LARGE_SIZES if n <= 129]


@dataclass(frozen=True)
class GeneratedCheck:
    name: str
    title: str
    description: str
    generators: Sequence[InputGenerator]
    regime: Regime = Regime.FAST_MIXING
    follow_up_mutations: Sequence[ArgumentMutation] = ()
    skip_reason: str | None = None


class GeneratedCheckFactory:
    def __init__(self, system: SystemUnderTest, settings: Settings) -> None:
        self._system, self._settings, self._declaration = system, settings, system.declaration
        is_chain = self._declaration.chain
        small_row_count = settings.select_by_profile(*((40, 60, 200) if is_chain else (1500, 3000, 10_000)))
        self.large_row_count = settings.select_by_profile(*((10, 20, 100) if is_chain else (300, 1000, 5000)))
        self._small_space = InputSpace(row_counts=[small_row_count])
        self._large_space = InputSpace(
            sizes=LARGE_SIZES, row_counts=[self.large_row_count], strengths=(0.5, 0.8, 1.0, -0.5, -1.0)
        )
        # Many rows of a few spins detect a small error that only some inputs trigger.
        self._precise_space = InputSpace(
            sizes=(2, 3, 4, 4, 5, 6),
            fields=(*InputSpace.fields, 2.5, -3.5),
            row_counts=[_PRECISE_ROW_MULTIPLIER * small_row_count],
        )

    def build_checks(self) -> Iterator[GeneratedCheck]:
        yield from (self._build_small_check(), self._build_size_check())
        yield from (self._build_extreme_field_check(), self._build_extreme_coupling_check(), self._build_mixing_check())
        yield from (self._build_small_formula_check(), self._build_large_formula_check())

    def _build_generator(self, space: InputSpace, quick: int, standard: int, deep: int) -> InputGenerator:
        """Return a generator with the profile's probe count, halved for a chain, which needs many calls per probe."""
        probe_count = self._settings.select_by_profile(quick, standard, deep)
        return InputGenerator(space, (probe_count + 1) // 2 if self._declaration.chain else probe_count)

    def _restrict_to_max_size(self, space: InputSpace) -> InputSpace:
        """Keep only the largest size in scope, because most size-dependent faults occur above a threshold."""
        sizes = space.restrict_to_scope(self._declaration).sizes
        return space.replace(sizes=[max(sizes)]) if sizes else space

    def _build_small_check(self) -> GeneratedCheck:
        representations = self._system.list_representations("integers", self._settings.profile)
        generators = [
            self._build_generator(self._small_space.replace(representations=representations), 20, 64, 240),
            self._build_generator(self._precise_space, 0, 16, 48),
        ]
        title, description = "Generated small models", "generated models of 1 to 12 spins"
        return GeneratedCheck("law.small", title, description, generators, follow_up_mutations=PARAMETER_MUTATIONS)

    def _build_size_check(self) -> GeneratedCheck:
        largest = self._restrict_to_max_size(self._large_space)
        # In a strong field a hub's neighbours align, so that their sum overflows a narrow integer type.
        aligned = largest.replace(graphs=["hub"], weights=["unit"], fields=[1.3, -1.3], numberings=["shuffled"])
        weighted = largest.replace(graphs=["hub", "ring", "tube"], weights=["real"], fields=[0.15, -0.15])
        dense = self._restrict_to_max_size(self._large_space.replace(sizes=_MEDIUM_SIZES)).replace(graphs=DENSE_GRAPHS)
        generators = [
            self._build_generator(aligned, 1, 1, 1),
            self._build_generator(weighted, 0, 2, 4),
            self._build_generator(dense, 1, 2, 4),
            self._build_generator(_reduce_rows(self._large_space).replace(sizes=HUGE_SIZES), 0, 0, 3),
            self._build_generator(self._large_space, 4, 16, 64),
        ]
        if self._declaration.graphs in SQUARE_GRAPHS:
            # A lattice code may pack a row of the lattice into one machine word.
            wide = _reduce_rows(self._large_space).replace(sizes=[(_WORD_BIT_COUNT + 1) ** 2], strengths=[0.5])
            generators.append(self._build_generator(wide, 0, 1, 1))
        description = "generated models whose sizes and degrees lie on both sides of powers of two"
        return GeneratedCheck("law.sizes", "Generated large models", description, generators)

    def _build_extreme_field_check(self) -> GeneratedCheck:
        small = _reduce_rows(self._small_space).replace(
            sizes=SMALL_SIZES[:9], fields=[50, -50, 400, -400, 1200, -1200, 1e5, -1e5], strengths=[0.3, -0.3]
        )
        large = _reduce_rows(self._large_space).replace(
            sizes=[n for n in LARGE_SIZES if n > 200], fields=[6.0, -6.0], strengths=[0.3]
        )
        pinned = self._small_space.replace(sizes=SMALL_SIZES[2:9], fields=[0.2, -0.2], field_patterns=["one pinned"])
        generators = [
            self._build_generator(small, 4, 8, 16),
            self._build_generator(large, 1, 1, 2),
            self._build_generator(pinned, 0, 4, 12),
        ]
        skip_reason = "it takes no field" if self._declaration.zero_field or self._declaration.uniform_only else None
        description = "fields whose log-weights pass 1,000"
        return GeneratedCheck("law.extreme-fields", "Huge fields", description, generators, skip_reason=skip_reason)

    def _build_extreme_coupling_check(self) -> GeneratedCheck:
        # A tree is not frustrated, so a cluster algorithm converges on it too.
        trees = _reduce_rows(self._small_space).replace(
            sizes=SMALL_SIZES[1:9],
            graphs=["path", "tree"],
            weights=["real", "positive"],
            fields=[0.0, 0.2, -0.2],
            strengths=[200, -200, 1000, -1000, 1e5],
        )
        return GeneratedCheck(
            "law.extreme-couplings",
            "Huge couplings",
            "couplings whose log-weights pass 1,000, as far as each spin's law given the others goes",
            [self._build_generator(trees, 3, 6, 20)],
            Regime.ZERO_TEMPERATURE,
            skip_reason="it takes the uniform law only" if self._declaration.uniform_only else None,
        )

    def _build_mixing_check(self) -> GeneratedCheck:
        low_temperature = self._small_space.replace(
            sizes=SMALL_SIZES[1:], strengths=[2.0, -2.0, 4.0], formulas=["none", "none", "mixed"]
        )
        generators = [
            self._build_generator(low_temperature, 3, 12, 48),
            self._build_generator(self._small_space.replace(formulas=DISCONNECTED_FORMULAS), 1, 6, 24),
        ]
        is_exact = not (self._declaration.mcmc or self._declaration.chain)
        if is_exact:
            strengths = [15.0, -15.0, 100.0, -1000.0]
            zero_temperature = low_temperature.replace(weights=["decades", "real", "signs"], strengths=strengths)
            generators.append(self._build_generator(zero_temperature, 0, 12, 48))
        if is_exact and self._declaration.graphs in ("any", "unweighted"):
            # Here the partition function overflows, although none of its factors does.
            largest = self._restrict_to_max_size(_reduce_rows(self._large_space))
            largest = largest.replace(graphs=["ring", "tree", "strip"], strengths=[4.0, -4.0])
            generators.append(self._build_generator(largest, 0, 2, 6))
        title, description = "Generated cold models", "generated cold models"
        return GeneratedCheck("mixing.generated", title, description, generators, Regime.SLOW_MIXING)

    def _build_small_formula_check(self) -> GeneratedCheck:
        generic = self._small_space.replace(sizes=SMALL_SIZES[1:], formulas=[*NARROW_FORMULAS, "wide"])
        # Without the formula, only about one row in a thousand would satisfy it.
        improbable = _reduce_rows(self._small_space).replace(
            sizes=SMALL_SIZES[1:6],
            formulas=["unit", "two pins"],
            fields=[2.0, -2.0, 3.5, -3.5],
            field_patterns=["uniform"],
        )
        padded_family = self._settings.select_by_profile("hundreds", "thousands", "thousands")
        padded = _reduce_rows(self._small_space).replace(sizes=SMALL_SIZES[5:], formulas=[padded_family])
        generators = [
            self._build_generator(generic, 12, 44, 150),
            self._build_generator(self._precise_space.replace(formulas=NARROW_FORMULAS), 0, 10, 30),
            self._build_generator(improbable, 0, 8, 24),
            self._build_generator(self._restrict_to_max_size(self._small_space).replace(formulas=["wide"]), 1, 2, 4),
            self._build_generator(padded, 1, 1, 3),
        ]
        title, description = "Generated small formulas", "generated small models under formulas"
        return GeneratedCheck("truncation.small", title, description, generators, follow_up_mutations=FORMULA_MUTATIONS)

    def _build_large_formula_check(self) -> GeneratedCheck:
        wide = _reduce_rows(self._large_space).replace(
            formulas=["wide"], strengths=[0.2, -0.2], graphs=["ring", "path", "empty"]
        )
        generators = [
            self._build_generator(self._large_space.replace(sizes=_MEDIUM_SIZES, formulas=NARROW_FORMULAS), 2, 10, 24),
            self._build_generator(wide.replace(sizes=[17, 33, 65]), 1, 2, 6),
            self._build_generator(self._restrict_to_max_size(wide), 0, 1, 2),
            self._build_generator(wide.replace(sizes=HUGE_SIZES[1:]), 0, 0, 2),
        ]
        description = "generated large models under formulas"
        return GeneratedCheck("truncation.sizes", "Generated large formulas", description, generators)


def _reduce_rows(space: InputSpace) -> InputSpace:
    return space.replace(row_counts=[min(space.row_counts[0], _REDUCED_ROW_COUNT)])
