"""The ranking models and their scores in plain NumPy, and events with a planted structure."""

import numpy as np


def ease(X, alpha):
    """The coefficients, by one ridge regression for each item."""
    n = X.shape[1]
    coefficients = np.zeros((n, n))
    for item in range(n):
        others = np.arange(n) != item
        design = np.vstack([X[:, others], np.sqrt(alpha) * np.eye(n - 1)])
        coefficients[others, item] = np.linalg.lstsq(design, np.r_[X[:, item], np.zeros(n - 1)], rcond=None)[
            0
        ]
    return coefficients


def implicit_rows(weights, fixed, alpha, confidence):
    """The best factors for each row of `weights`, by weighted ridge regression on all columns."""
    rows = []
    for row in weights:
        c = np.where(row > 0, confidence * row, 1)
        rows.append(
            np.linalg.solve(fixed.T * c @ fixed + alpha * np.eye(fixed.shape[1]), fixed.T * c @ (row > 0))
        )
    return np.array(rows)


def implicit_loss(weights, q, p, alpha, confidence):
    errors = np.where(weights > 0, confidence * weights, 1) * ((weights > 0) - q @ p.T) ** 2
    return errors.sum() + alpha * (np.square(q).sum() + np.square(p).sum())


def ranking_scores(lists, relevant, n, n_items):
    """Each user has a list of items and a set of relevant ones."""
    rows = []
    for user, wanted in relevant.items():
        ranks = [rank for rank, item in enumerate(lists[user], 1) if item in wanted]
        ideal = sum(1 / np.log2(1 + rank) for rank in range(1, min(n, len(wanted)) + 1))
        rows.append(
            [sum(1 / np.log2(1 + rank) for rank in ranks) / ideal, len(ranks) / len(wanted), len(ranks) / n]
        )
    shown = {item for user in relevant for item in lists[user]}
    return dict(zip(["ndcg", "recall", "precision"], np.mean(rows, axis=0), strict=True)) | {
        "coverage": len(shown) / n_items
    }


def play_counts(n_users, n_items, seed=0):
    """Long-tailed in users, items and counts. Every user and item has an entry."""
    rng = np.random.default_rng(seed)
    filled = rng.random((n_users, n_items)) < rng.random((n_users, 1)) * 3 / (3 + np.arange(n_items))
    steps = np.arange(max(n_users, n_items))
    filled[steps % n_users, steps % n_items] = True
    return filled * np.ceil(rng.pareto(1, filled.shape)).clip(1, 1e4)


def tastes(n_events, n_users=300, n_items=120, n_groups=6, loyalty=0.85, seed=0):
    """Pairs, with repeats, in which users mostly take items of their own group: the id modulo `n_groups`."""
    rng = np.random.default_rng(seed)
    users = rng.integers(n_users, size=n_events)
    groups = np.where(rng.random(n_events) < loyalty, users, rng.integers(n_groups, size=n_events)) % n_groups
    places = (rng.random(n_events) ** 2 * (n_items // n_groups)).astype(int)
    return np.column_stack([users, places * n_groups + groups])


def baskets_of(events):
    """For each user, their baskets of (item, strength), oldest first, each with its time."""
    found = {}
    for user, item, time, strength in events:
        found.setdefault(user, {}).setdefault(time, []).append((item, strength))
    return {user: sorted(baskets.items()) for user, baskets in found.items()}


def successors(events, n_items):
    weights, counts = np.zeros((n_items, n_items)), np.full(n_items, 10.0)
    for baskets in baskets_of(events).values():
        items = [[item for item, _ in basket] for _, basket in baskets]
        for b, basket in enumerate(items):
            np.add.at(counts, basket, 1)
            for lag, later in enumerate(items[b : b + 7]):
                weight = min(2 ** ((1 - lag) / 2), 1) / np.sqrt(len(basket) * len(later))
                np.add.at(weights, np.ix_(basket, later), weight)
    return (1 - np.eye(n_items)) * weights / counts[:, None] / counts**0.3


def shop(n_users=200, n_items=80, n_trips=12, habit=0.5, seed=0):
    """Users, items and days. A user buys three staples by `habit`, and walks through the items in order."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(n_users):
        staples, place = rng.choice(n_items, 3, replace=False), rng.integers(n_items)
        for day in np.sort(rng.choice(100, n_trips, replace=False)):
            place = (place + rng.integers(1, 3)) % n_items
            rows += [(user, item, day) for item in [place, *staples[rng.random(3) < habit]]]
    return np.array(rows)
