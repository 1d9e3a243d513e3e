"""How long the exact ratios take, and how near the sampled ones and the spectral bound come."""

import numpy as np

import submodular as sm
from benchmarks.harness import best_time, data_folder, format_seconds, print_header, print_row


def main() -> None:
    sonar = np.loadtxt(data_folder() / "regression" / "sonar.csv", delimiter=",", skiprows=1)
    f = sm.RegressionR2(sonar[:, :20], sonar[:, -1])
    masks = (np.arange(2**20)[:, None] >> np.arange(20) & 1).astype(bool)
    seconds, table = best_time(lambda: f.values(masks), seconds=0)
    picks = sm.maximize(f, 8).indices
    print(f"R² on 20 sonar columns; its 2²⁰ values take {format_seconds(seconds)}\n")
    print_header("ratio", "exact", "time from the values", "sampled", "spectral bound")
    for name, ratio, sets in [
        ("γ for greedy's 8 picks, size 8", sm.gamma_ratio, (picks, 8)),
        ("γ over all sets", sm.gamma_ratio, (range(20), 20)),
        ("α", sm.alpha_ratio, ()),
        ("curvature", sm.curvature, ()),
    ]:
        seconds, exact = best_time(lambda: ratio(table, *sets), seconds=0)  # noqa: B023
        sampled = ratio(f, *sets, max_evaluations=0)
        spectral = f"{sm.spectral_gamma_bound(f, *sets):.3g}" if sets else ""
        print_row(
            [name, f"{exact.value:.3g}", format_seconds(seconds), f"{sampled.value:.3g}", spectral]
        )


if __name__ == "__main__":
    main()
