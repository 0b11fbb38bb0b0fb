"""The made-up tables on which the guide's examples run."""

import numpy as np
import pandas as pd


def make_customers(n_rows=2000, seed=0):
    """Return a table of customers with text and missing values, and whether each has left."""
    rng = np.random.default_rng(seed)
    customers = pd.DataFrame(
        {
            "contract": rng.choice(["monthly", "yearly", "two years"], n_rows),
            "region": rng.choice(["north", "south", "east", "west"], n_rows),
            "months": rng.integers(1, 72, n_rows),
            "fee": rng.uniform(20, 120, n_rows).round(2),
            "calls": rng.poisson(1.5, n_rows).astype(float),
        }
    )

    is_monthly = customers["contract"] == "monthly"
    log_odds = 0.6 * customers["calls"] - 0.04 * customers["months"] + 0.03 * customers["fee"] * is_monthly - 2
    has_left = rng.logistic(log_odds) > 0

    customers.loc[rng.random(n_rows) < 0.1, "calls"] = np.nan
    customers.loc[rng.random(n_rows) < 0.05, "region"] = None
    return customers, has_left.astype(int)


def make_bills(n_customers=100, n_months=24, seed=0):
    """Return a table with a row for each customer and month, in no order. Its column "amount" is to be predicted."""
    rng = np.random.default_rng(seed)
    customer = np.repeat(np.arange(n_customers), n_months)
    month = np.tile(np.arange(n_months), n_customers)
    fee = rng.uniform(20, 120, n_customers)[customer]
    hours = rng.gamma(2, 5, len(customer))

    # Each customer has a habit that no column shows, and the price of an hour rises month by month.
    habit = rng.normal(0, 20, n_customers)[customer]
    amount = fee + habit + hours * (1 + month / 12) + rng.normal(0, 3, len(customer))

    dates = pd.date_range("2024-01-01", periods=n_months, freq="MS")[month]
    bills = pd.DataFrame({"customer": customer, "date": dates, "fee": fee, "hours": hours, "amount": amount})
    return bills.sample(frac=1, random_state=seed).reset_index(drop=True)
