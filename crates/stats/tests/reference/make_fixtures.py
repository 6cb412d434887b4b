"""Write fixtures.json beside this file from scipy, statsmodels and numpy."""

import json
from pathlib import Path

import numpy as np
import scipy
import statsmodels  # type: ignore[import-untyped]
from scipy import stats
from statsmodels.regression.linear_model import OLS  # type: ignore[import-untyped]
from statsmodels.stats.multitest import multipletests  # type: ignore[import-untyped]
from statsmodels.stats.power import NormalIndPower  # type: ignore[import-untyped]
from statsmodels.stats.proportion import proportion_confint  # type: ignore[import-untyped]

Case = dict[str, object]
random = np.random.default_rng(0)


def rate(hits: int, n: int) -> Case:
    low, high = proportion_confint(hits, n, method="wilson" if n == 1 else "beta")
    return {"hits": hits, "n": n, "interval": [low, high]}


def fractional_mean(tasks: int) -> Case:
    """Gaffke's bounds by drawing the Dirichlet weights, with no fitted curve."""
    scores = random.beta(3, 2, tasks).round(2)
    weights = stats.dirichlet.rvs(np.ones(tasks + 1), size=400_000, random_state=random)
    low = np.quantile(weights @ np.append(scores, 0), 0.025)
    high = np.quantile(weights @ np.append(scores, 1), 0.975)
    return {"scores": scores.tolist(), "interval": [low, high]}


def paired(differences: list[float], cluster_size: int, alpha: float) -> Case:
    if cluster_size == 1:
        test = stats.ttest_rel(differences, np.zeros(len(differences)))
        p_value, interval = test.pvalue, test.confidence_interval(1 - alpha)
    else:
        groups = np.arange(len(differences)) // cluster_size
        model = OLS(np.array(differences), np.ones(len(differences)))
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
        p_value, interval = fit.pvalues[0], fit.conf_int(alpha)[0]
    return {
        "differences": differences,
        "cluster_size": cluster_size,
        "alpha": alpha,
        "p_value": p_value,
        "interval": list(interval),
    }


def normal(tasks: int) -> list[float]:
    return [round(float(value), 2) for value in random.normal(0.05, 0.2, tasks)]


def binary(wins: int, ties: int, losses: int) -> list[float]:
    return [1.0] * wins + [0.0] * ties + [-1.0] * losses


def passes(n: int, c: int, k: int) -> Case:
    drawn = stats.hypergeom(n, c, k)
    return {"n": n, "c": c, "k": k, "any": drawn.sf(0), "all": drawn.pmf(k)}


def plan(difference: float, variance: float) -> Case:
    tasks = NormalIndPower().solve_power(
        difference / variance**0.5, alpha=0.025, power=0.8, ratio=0, alternative="larger"
    )
    return {"difference": difference, "variance": variance, "tasks": int(np.ceil(tasks))}


def main() -> None:
    counts = [(0, 1), (1, 1), (0, 10), (7, 10), (30, 30), (1, 89), (150, 300), (9_990, 10_000)]
    p_values = [0.04, 0.001, 0.3, 0.012, 0.012, 0.9]
    normal(11)  # The cases below were made from the draws that follow these.
    fixtures = {
        "made_with": f"scipy {scipy.__version__}, statsmodels {statsmodels.__version__}",
        "rates": [rate(hits, n) for hits, n in counts],
        "means": [fractional_mean(tasks) for tasks in (10, 30, 100)],
        "paired": [
            paired(normal(10), 1, 0.05),
            paired(normal(30), 1, 0.05),
            paired(normal(100), 1, 0.01),
            paired(binary(9, 17, 4), 1, 0.05),
            paired(binary(22, 57, 10), 1, 0.045),
            paired(normal(60), 3, 0.05),
            paired(normal(120), 10, 0.05),
        ],
        "sweeps": [[n, stats.binomtest(n, n).pvalue] for n in (2, 5, 6, 20)],
        "passes": [passes(*case) for case in [(10, 3, 5), (12, 9, 2), (5, 0, 2), (200, 190, 50)]],
        "plans": [plan(0.03, 1 / 9), plan(0.1, 0.3), plan(0.25, 0.5)],
        "holm": [p_values, multipletests(p_values, method="holm")[1].tolist()],
    }
    lines = [f"{json.dumps(name)}: {json.dumps(cases)}" for name, cases in fixtures.items()]
    Path(__file__).with_name("fixtures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
