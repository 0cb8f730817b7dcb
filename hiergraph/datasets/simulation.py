"""Simulated loans whose industry effects are known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

# Sectors that NAICS does not join to a neighbour, so that a code's first two digits are its sector.
_SECTORS = (11, 21, 22, 23, 42, 51, 52, 53, 54, 55, 56, 61, 62, 71, 72, 81, 92)
_MOST_CODES = len(_SECTORS) * 10**4
LEVELS = ("sector", "subsector", "industry_group", "industry", "NAICS")
_GROUPS = 4


@dataclass(frozen=True)
class SimulatedLoans:
    """Simulated loans, and the truth behind them.

    Attributes
    ----------
    loans : DataFrame
        ``NAICS``, seven predictors, and the 0/1 target ``default``.
    X : DataFrame
        ``loans`` without the target.
    y : Series
        The target.
    codes : DataFrame
        By code: the ancestors (``sector``, ``subsector``, ``industry_group``, ``industry``), each
        level's part of the effect (``sector_effect`` ... ``NAICS_effect``), the code's planted
        ``group`` of borrowers and its ``group_effect``, and their sum ``effect``, all in log-odds.
    probability : ndarray of shape (n_rows,)
        Each loan's true chance of default.
    """

    loans: pd.DataFrame
    codes: pd.DataFrame
    probability: np.ndarray

    @property
    def X(self) -> pd.DataFrame:
        return self.loans.drop(columns="default")

    @property
    def y(self) -> pd.Series:
        return self.loans["default"]


def simulate_loans(
    n_rows: int = 20_000,
    n_codes: int = 600,
    *,
    level_sd: Sequence[float] = (0.4, 0.3, 0.2, 0.15, 0.15),
    group_sd: float = 0.3,
    random_state: int | None = 0,
) -> SimulatedLoans:
    """Simulate small-business loans with invented six-digit codes in the shape of NAICS.

    A loan's log-odds of default are a function of its predictors plus its code's effect. That
    effect is a sum of one normal draw per ancestor, and of a part set by the code's group. There
    are four groups, which cut across the tree and differ in their mix of predictors, so the rows of
    a code say something about its effect even without their targets.

    Parameters
    ----------
    n_rows : int, default=20_000
        The number of loans.
    n_codes : int, default=600
        The number of codes. Each gets a row, and the other rows follow a long-tailed frequency.
    level_sd : sequence of five floats, default=(0.4, 0.3, 0.2, 0.15, 0.15)
        The standard deviation of the effects on each level, from sector to code, in log-odds.
    group_sd : float, default=0.3
        The standard deviation of the groups' effects.
    random_state : int or None, default=0
        Seeds the codes, their effects and the loans.

    Returns
    -------
    SimulatedLoans
        The loans, each code's true effect and each loan's true chance of default.

    See Also
    --------
    load_sba : Real loans with the same columns.

    Examples
    --------
    >>> from hiergraph.datasets import simulate_loans
    >>> simulated = simulate_loans(1000, 50)
    >>> simulated.X.shape, len(simulated.codes)
    ((1000, 8), 50)
    """
    if not 1 <= n_codes <= min(n_rows, _MOST_CODES):
        raise ValueError(
            f"n_codes must be between 1 and {min(n_rows, _MOST_CODES):,} for {n_rows:,} rows, "
            f"not {n_codes:,}."
        )
    rng = np.random.default_rng(random_state)
    codes = _plant_effects(_draw_codes(n_codes, rng), level_sd, group_sd, rng)
    frequency = rng.lognormal(sigma=1.6, size=n_codes)
    extra = rng.choice(n_codes, n_rows - n_codes, p=frequency / frequency.sum())
    code = rng.permutation(np.concatenate([np.arange(n_codes), extra]))

    # A code's borrowers are described by two traits: their size, and how young and urban they are.
    corners = np.array([[1, -1], [-1, -1], [1, 1], [-1, 1]])
    traits = corners[codes["group"]] + rng.normal(scale=0.25, size=(n_codes, 2))
    size, youth = traits[code].T
    scale = 0.6 * size + rng.normal(scale=0.8, size=n_rows)
    loans = pd.DataFrame(
        {
            "NAICS": codes.index.take(code),
            "NoEmp": 1 + rng.poisson(np.exp(1.2 + scale)),
            "CreateJob": rng.poisson(np.exp(-0.5 + 0.5 * youth)),
            "LowDoc": rng.binomial(1, expit(-2 - 0.5 * size)),
            "DisbursementGross": np.round(rng.lognormal(11.3 + scale, 0.7), -2),
            "new_business": rng.binomial(1, expit(-1 + 0.8 * youth)),
            "urban": rng.binomial(1, expit(1.3 + 0.7 * youth)),
            "franchise": rng.binomial(1, expit(-3 + 0.6 * size * youth)),
        }
    )
    own = -0.35 * scale + 0.3 * loans["new_business"] + 0.3 * loans["urban"] - 0.4 * loans["LowDoc"]
    probability = expit(-1.8 + own.to_numpy() + codes["effect"].to_numpy()[code])
    loans["default"] = rng.binomial(1, probability)
    return SimulatedLoans(loans, codes, probability)


def _draw_codes(n_codes: int, rng: np.random.Generator) -> pd.Index:
    """Codes drawn from the narrowest full tree that holds them, so that they have siblings."""
    branches = int(np.ceil((n_codes / len(_SECTORS)) ** 0.25))
    shape = (len(_SECTORS), *[branches] * 4)
    sector, *digits = np.unravel_index(rng.choice(np.prod(shape), n_codes, replace=False), shape)
    numbers = np.take(_SECTORS, sector)
    for digit in digits:
        numbers = 10 * numbers + (digit + 1) % 10
    return pd.Index(np.sort(numbers).astype(str), name="NAICS")


def _plant_effects(
    index: pd.Index, level_sd: Sequence[float], group_sd: float, rng: np.random.Generator
) -> pd.DataFrame:
    labels = {level: index.str[: depth + 2] for depth, level in enumerate(LEVELS)}
    effects = {}
    for level, sd in zip(LEVELS, level_sd, strict=True):
        node, nodes = pd.factorize(labels[level])
        effects[f"{level}_effect"] = rng.normal(scale=sd, size=len(nodes))[node]
    group = rng.integers(_GROUPS, size=len(index))
    steps = np.arange(_GROUPS)
    effects["group_effect"] = (group_sd * (steps - steps.mean()) / steps.std())[group]
    del labels["NAICS"]
    return pd.DataFrame(
        {**labels, "group": group, **effects, "effect": sum(effects.values())}, index=index
    )
