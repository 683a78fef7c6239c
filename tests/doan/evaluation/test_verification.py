import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu

from doan.evaluation.verification import Verification


@given(st.integers(0, 10**6), st.sampled_from([0, 0.1, 1, 10, 100]), st.sampled_from([1e-3, 1, 1e4]))
def test_the_threshold_is_the_highest_within_its_rate_and_the_roc_figures_match(seed, percent, scale):
    rng, verification = np.random.default_rng(seed), Verification()
    same, different = (np.abs(scale * rng.normal(mean, 0.2, n)).astype("f4") for mean, n in ((0.8, 300), (1.1, 3000)))
    for half in (np.s_[::2], np.s_[1::2]):
        verification.add(same[half], different[half])
    actual = verification.summarize(percent)
    assert actual["false_match"] == pytest.approx(100 * (different < actual["threshold"]).mean())
    assert actual["true_match"] == pytest.approx(100 * (same < actual["threshold"]).mean())
    assert actual["false_match"] <= percent
    assert percent == 100 or 100 * (different < actual["threshold"] * 1.0005).mean() > percent
    assert actual["roc_auc"] == pytest.approx(100 * mannwhitneyu(different, same).statistic / 900_000, abs=0.02)
    errors = np.maximum((different[:, None] <= same).mean(0), (same[:, None] > same).mean(0))
    assert actual["eer"] == pytest.approx(100 * errors.min(), abs=0.5)
