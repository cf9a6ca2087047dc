"""The strongest baselines on a CPU: parallel Numba kernels with fast maths, in float32.

Each sample's logarithms are taken once, outside the loop over the grid. Unlike the library, they
check no input and give no status.
"""

import numpy as np
from numba import njit, prange

F = np.float32
FAST = {"fastmath": True, "error_model": "numpy"}


@njit(inline="always", **FAST)
def _root(k, rise, bend):
    """Two Halley steps on rise * u - bend * softplus(u) = k, as in `numpy_optimum`."""
    u = k / (rise - bend if k > 0 else rise)
    for _ in range(2):
        power = np.exp(u)
        total = F(1) + power
        share = bend * power / total
        error, slope = rise * u - bend * np.log(total) - k, rise - share
        u -= error / (slope + F(0.5) * error * share / (total * slope))
    return u


@njit(parallel=True, **FAST)
def optimum(e, a, b, alpha, beta, budgets, served):
    """N, D and the loss, each of shape (budgets, samples)."""
    shape = len(budgets), len(e)
    params, tokens, loss = np.empty(shape, F), np.empty(shape, F), np.empty(shape, F)
    third = served / F(3)
    balance = np.log(beta * b / (alpha * a)) - (alpha + beta) * np.log(third)
    data_scale, ratio = b * np.exp(-beta * np.log(third)), beta / alpha
    for row in prange(len(budgets)):
        log_budget = np.log(budgets[row] / F(6))
        for i in range(len(e)):
            u = _root(balance[i] + alpha[i] * log_budget, F(1) + beta[i], F(1) - alpha[i])
            power = np.exp(u)
            tokens[row, i] = third * power
            params[row, i] = budgets[row] / (F(2) * served * (F(1) + power))
            # At the optimum the data term fixes the size term.
            terms = F(1) + ratio[i] * (F(1) + F(1) / power)
            loss[row, i] = e[i] + data_scale[i] * np.exp(-beta[i] * u) * terms
    return params, tokens, loss


@njit(parallel=True, **FAST)
def cheapest(e, a, b, alpha, beta, targets, served):
    """N and D for each target loss, of shape (targets, samples)."""
    shape = len(targets), len(e)
    params, tokens = np.empty(shape, F), np.empty(shape, F)
    load, ratio, log_a = served / F(3) * beta / (alpha + beta), beta / alpha, np.log(a)
    scale = np.log(b * (F(1) + ratio)) - beta * np.log(load)
    for row in prange(len(targets)):
        for i in range(len(e)):
            gap = targets[row] - e[i]
            data = load[i] * np.exp(_root(scale[i] - np.log(gap), F(1) + beta[i], F(1)))
            odds = ratio[i] * (F(1) + served / (F(3) * data))
            params[row, i] = np.exp((log_a[i] - np.log(gap * odds / (F(1) + odds))) / alpha[i])
            tokens[row, i] = data
    return params, tokens


def bands(law, budgets, served, quantiles):
    """The quantiles of N, D, D/N and the loss. Sorting D orders the first three."""
    _, tokens, loss = optimum(*law, budgets, served)
    tokens.sort()
    loss.sort()
    place = np.array(quantiles) * (tokens.shape[1] - 1)
    below, weight = place.astype(int), place % 1

    def between(values_at):
        return (values_at(below) * (1 - weight) + values_at(below + 1) * weight).T

    def params_at(ranks):
        return budgets[:, None] / (6 * tokens[:, ranks] + 2 * served)

    return [
        between(lambda ranks: params_at(-1 - ranks)),
        between(lambda ranks: tokens[:, ranks]),
        between(lambda ranks: tokens[:, ranks] / params_at(ranks)),
        between(lambda ranks: loss[:, ranks]),
    ]
