"""One model forecasts twelve shops a week ahead. The largest is a thousand times the smallest.

python demos/many_series.py
"""

from collections import deque
from datetime import date, timedelta

import numpy as np
import pandas as pd
from _output import save
from matplotlib import dates
from matplotlib.figure import Figure
from river import feature_extraction, stats

from streamvcl import ContinualRegressor

START, HORIZON, SCORED = date(2025, 1, 6), 7, 70  # days
SIZES = {f"shop {i + 1}": size for i, size in enumerate(np.geomspace(2, 2000, 12))}


def sales(days):
    """Synthetic: busy weekends, planned offers, and a level that wanders in each shop."""
    rng, levels = np.random.default_rng(0), np.log([*SIZES.values()])
    for number in range(days):
        day = START + timedelta(number)
        levels += rng.normal(0, 0.02, len(SIZES))
        offers = rng.random(len(SIZES)) < 0.15
        usual = np.exp(levels) * (1 + 0.4 * (day.weekday() > 4)) * (1 + 0.6 * offers)
        sold = rng.poisson(usual * rng.lognormal(0, 0.1, len(SIZES)))
        rows = zip(SIZES, offers, strict=True)
        yield [{"shop": shop, "day": day, "offer": offer} for shop, offer in rows], sold


def with_lags(x, lags):
    """A ratio means the same in a small shop and in a large one."""
    x = x | lags.transform_one(x)
    return x | {"lately": (1 + x["sold_ewm_0.1_by_shop"]) / (1 + x["sold_mean_by_shop"])}


def main(days=400):
    model, waiting, records = ContinualRegressor(seed=0), deque(), []
    lags = feature_extraction.TargetAgg("shop", stats.Shift(0), "sold")
    lags += feature_extraction.TargetAgg("shop", stats.EWMean(0.1), "sold")
    lags += feature_extraction.TargetAgg("shop", stats.Mean(), "sold")
    for number, (plans, sold) in enumerate(sales(days)):
        if len(waiting) == HORIZON:  # the sales of a week before this day are the newest known
            known, y = waiting.popleft()
            model.learn_many(known, y)
            for x, target in zip(known, y, strict=True):
                lags.learn_one(x, target)
        rows = [with_lags(x, lags) for x in plans]
        waiting.append((rows, sold))
        if number >= days - SCORED:
            lower, upper = model.predict_interval(rows)
            answers = {"forecast": model.predict_many(rows), "lower": lower, "upper": upper}
            records.append(pd.DataFrame(rows).assign(sold=sold, **answers))

    table = pd.concat(records)
    figure = Figure(figsize=(11, 7), layout="constrained")
    shown = dict(zip(["shop 1", "shop 6", "shop 12"], figure.subplots(3, sharex=True), strict=True))
    print(f"{'':8}{'sells':>8}{'RMSE':>8}{'of last week':>14}{'band holds':>12}")
    for shop, own in table.groupby("shop", sort=False):
        errors = [own.forecast - own.sold, own.sold_shift_0_by_shop - own.sold]
        ours, naive = np.sqrt(np.mean(np.square(errors), 1))
        held = own.sold.between(own.lower, own.upper).mean()
        print(f"{shop:8}{own.sold.mean():8.1f}{ours:8.1f}{naive:14.1f}{held:12.0%}")
        if axes := shown.get(shop):
            axes.fill_between(own.day, own.lower, own.upper, alpha=0.3, linewidth=0)
            axes.plot(own.day, own.forecast, linewidth=1)
            axes.plot(own.day, own.sold, "k.", markersize=4)
            axes.set(ylabel=f"{shop}: sold a day", ylim=0)
            axes.xaxis.set_major_formatter(dates.DateFormatter("%d %b"))
    labels = "90% interval", "forecast", "sold"
    figure.legend(labels, loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle("Three of twelve shops, each day forecast a week before")
    save(figure, "many_series.png")


if __name__ == "__main__":
    main()
