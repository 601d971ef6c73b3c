"""Prints reference.json: what SciPy and statsmodels give for seeded samples. It uses none of this project's code."""

import json

import numpy as np
import scipy
import statsmodels
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

random = np.random.default_rng(1)


def student(values: np.ndarray) -> list[float]:
    return [float(end) for end in stats.ttest_1samp(values, 0).confidence_interval(0.95)]


def paired(tasks: int, repeats: int, rate_a: float, rate_b: float) -> dict[str, object]:
    a, b = random.binomial(repeats, rate_a, tasks), random.binomial(repeats, rate_b, tasks)
    if repeats == 1:
        p = mcnemar([[0, np.sum(a > b)], [np.sum(b > a), 0]], exact=True).pvalue
    else:
        p = stats.permutation_test((b - a,), np.sum, permutation_type="samples", n_resamples=np.inf).pvalue
    return {
        "repeats": repeats,
        "a": a.tolist(),
        "b": b.tolist(),
        "p": float(p),
        "rate": [float(end) for end in proportion_confint(a.sum() / repeats, tasks, method="wilson")],
        "difference": np.clip(student(np.append((b - a) / repeats, [-1, 1])), -1, 1).tolist(),
    }


shapes = [(tasks, 1) for tasks in (1, 2, 5, 6, 10, 31, 300)] + [(2, 3), (7, 2), (10, 3), (13, 5), (14, 10)]
rates = [(0.5, 0.5), (0.3, 0.8), (0.9, 0.4), (0, 1), (1, 1)]
samples = [random.lognormal(size=n).round(3) for n in (2, 3, 4, 5, 10, 11, 100, 501)]
families = [(random.random(n) ** 3).round(4) for n in (1, 2, 3, 7)]
reference = {
    "paired": [paired(*shape, *rate) for shape in shapes for rate in rates],
    "means": [{"values": values.tolist(), "interval": student(values)} for values in samples],
    "holm": [{"p": p.tolist(), "adjusted": multipletests(p, method="holm")[1].tolist()} for p in families],
}
print(f'{{"source": "SciPy {scipy.__version__}, statsmodels {statsmodels.__version__}"', end="")
for name, cases in reference.items():
    print(f',\n"{name}": [\n' + ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases) + "\n]", end="")
print("}")
