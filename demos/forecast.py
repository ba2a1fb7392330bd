"""Forecast hourly demand with a 90% band, through a trend, a sensor's glitch and a stormy spell.

python demos/forecast.py
"""

from datetime import datetime, timedelta

import numpy as np
from _output import save
from matplotlib import dates
from matplotlib.figure import Figure

from streamvcl import ContinualRegressor

START = datetime(2025, 1, 6)
SHOWN, STORMY = 14 * 24, 5 * 24  # the last hours


def demand(hours):
    """Synthetic: two rush hours on weekdays, growth, weather, and noise in proportion."""
    rng, warmth = np.random.default_rng(0), 10.0
    for hour in range(hours):
        when = START + timedelta(hours=hour)
        warmth += 0.02 * (10 - warmth) + rng.normal(0, 0.6)
        peaks = (8, 17) if when.weekday() < 5 else (14,)
        rush = sum(np.exp(-((when.hour - peak) ** 2) / 8) for peak in peaks)
        usual = (60 + 400 * rush) * (1 + hour / 3000) * np.exp(warmth / 40)
        amount = usual * rng.lognormal(0, 0.25 if hour >= hours - STORMY else 0.06)
        is_glitch = hour == hours - SHOWN + 60
        yield {"when": when, "temperature": warmth}, 999_999 if is_glitch else round(amount)


def main(hours=3000):
    model, records = ContinualRegressor(short_term=True, seed=0), []
    for hour, (x, y) in enumerate(demand(hours)):
        if hour >= hours - SHOWN:
            records.append((x["when"], y, model.predict_one(x), *model.predict_interval(x, 0.9)))
        model.learn_one(x, y)

    when, y, forecast, lower, upper = map(np.array, zip(*records, strict=True))
    is_inside = (lower <= y) & (y <= upper)
    for name, part in (("calm", slice(-STORMY)), ("stormy", slice(-STORMY, None))):
        width = np.mean(upper[part] - lower[part])
        print(f"{name}: the band holds {is_inside[part].mean():.0%}, and is {width:.0f} wide")

    figure = Figure(figsize=(11, 3.8), layout="constrained")
    axes, top = figure.subplots(), 1.2 * upper.max()
    axes.fill_between(when, lower, upper, alpha=0.3, linewidth=0, label="90% interval")
    axes.plot(when, forecast, linewidth=1, label="forecast")
    axes.plot(when[is_inside], y[is_inside], "k.", markersize=3, label="demand")
    axes.plot(when[~is_inside], y[~is_inside], "C3.", markersize=5, label="outside it")
    axes.annotate(
        "a reading of 999,999",
        (when[y.argmax()], top),
        (0, -25),
        textcoords="offset points",
        ha="center",
        arrowprops={"arrowstyle": "->"},
    )
    axes.axvline(when[-STORMY], color="grey", linestyle=":", label="noise quadruples")
    axes.set(
        ylim=(0, top), ylabel="trips an hour", title="Each hour, forecast before it is learned"
    )
    axes.xaxis.set_major_formatter(dates.DateFormatter("%d %b"))
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    save(figure, "forecast.png")


if __name__ == "__main__":
    main()
