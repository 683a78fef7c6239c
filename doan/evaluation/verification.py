"""Verification rates: how well a distance threshold separates same-identity pairs from the others."""

import numpy as np

# Distances are binned by the leading bits of their float32 encoding. That keeps their order and four significant
# digits at any scale, in memory that does not grow with the number of pairs.
DROPPED_BITS = 11
BIN_COUNT = 1 << (31 - DROPPED_BITS)


class Verification:
    """Histograms of pair distances. A pair is accepted as one identity if its distance is under a threshold."""

    def __init__(self) -> None:
        self._same_counts, self._different_counts = np.zeros((2, BIN_COUNT), np.int64)

    def add(self, same: np.ndarray, different: np.ndarray) -> None:
        """Count the distances of pairs of the `same` identity, and of pairs of `different` identities."""
        for counts, distances in ((self._same_counts, same), (self._different_counts, different)):
            np.add.at(counts, np.abs(distances, dtype=np.float32).view(np.int32) >> DROPPED_BITS, 1)

    def find_threshold(self, false_match_percent: float) -> dict[str, float]:
        """The highest threshold that stays within a false-match rate, and both rates there, in percent."""
        false_rates, true_rates = self._compute_rates()
        last_edge_within_rate = int(np.searchsorted(false_rates, false_match_percent, "right")) - 1
        last_occupied_bin = int(np.flatnonzero(self._same_counts + self._different_counts)[-1])
        edge = min(last_edge_within_rate, last_occupied_bin + 1)
        threshold = np.fmin(np.int32(edge << DROPPED_BITS).view(np.float32), np.finfo(np.float32).max)
        return {
            "threshold": float(threshold),
            "false_match": float(false_rates[edge]),
            "true_match": float(true_rates[edge]),
        }

    def summarize(self, false_match_percent: float) -> dict[str, float]:
        """The ROC area, the equal error rate and `find_threshold`. Empty if all pairs are of one identity."""
        if not self._different_counts.any():
            return {}
        false_rates, true_rates = self._compute_rates()
        return {
            "roc_auc": float(np.trapezoid(true_rates, false_rates)) / 100,
            "eer": float(np.interp(0, false_rates - (100 - true_rates), false_rates)),
            **self.find_threshold(false_match_percent),
        }

    def _compute_rates(self) -> tuple[np.ndarray, np.ndarray]:
        """The false-match and true-match rates, in percent, at each bin's lower edge."""
        return _accumulate_percentages(self._different_counts), _accumulate_percentages(self._same_counts)


def _accumulate_percentages(counts: np.ndarray) -> np.ndarray:
    return np.append(0, 100 * counts.cumsum() / max(1, int(counts.sum())))
