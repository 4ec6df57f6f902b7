"""The sample-ratio check on the Upworthy Research Archive: python -m load.statistics.upworthy FILE

FILE is a CSV with a row an arm: clickability_test_id, test_week and impressions. Randomisation was faulty in
weeks 201326 to 201400 (Matias, Munger, Aubin Le Quere and Ebersole; CC BY 4.0).
"""

import csv
from collections import Counter, defaultdict
from types import SimpleNamespace

import click
import numpy as np
from scipy.stats import chisquare

from betastream.model.tallies import ASSIGNED, FIELDS
from betastream.posterior.checks import warns
from betastream.posterior.checks.sample_ratio import sample_ratio


def alarm(impressions):
    """Against an equal split, with no probability logged."""
    arms, nothing = range(len(impressions)), np.zeros(0, np.int64)
    periods = np.zeros((1, len(arms), FIELDS), np.int64)
    periods[0, :, ASSIGNED] = impressions
    detail = SimpleNamespace(
        periods=periods, probability_means=nothing, probability_units=nothing, probability_arms=nothing
    )
    return warns(sample_ratio(list(map(str, arms)), detail, list(arms), dict.fromkeys(arms, 1 / len(arms))))


@click.command()
@click.argument("file", type=click.File())
def main(file):
    impressions, weeks = defaultdict(list), {}
    for row in csv.DictReader(file):
        impressions[row["clickability_test_id"]].append(int(row["impressions"]))
        weeks.setdefault(row["clickability_test_id"], int(row["test_week"]))
    tally = defaultdict(Counter)
    for test, counts in impressions.items():
        week = weeks[test]
        kind = "faulty" if 201326 <= week <= 201400 else "bordering" if 201325 <= week <= 201402 else "sound"
        tally[kind].update(
            tests=1, warnings=int(alarm(counts)), chi_square=int(chisquare(counts).pvalue < 0.001)
        )
    for kind, counts in sorted(tally.items()):
        click.echo(f"{kind} weeks: {dict(counts)}")


if __name__ == "__main__":
    main()
