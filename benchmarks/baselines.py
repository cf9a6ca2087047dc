"""What people would write without the library, written to be fast."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize

SIZES = np.geomspace(1e6, 1e15, 20_000)
DELTA = 1e-3


def loop_of_argmins(laws, budgets, served):
    """In float64, since in float32 the bowl is flatter than the rounding."""
    log_sizes, per_size = np.log(SIZES), 1 / (6 * SIZES)
    size_term, data_term, best = np.empty_like(SIZES), np.empty_like(SIZES), []
    for (_, a, b, alpha, beta), budget in itertools.product(laws, budgets):
        # In place: fresh arrays of this size would cost as much again in page faults.
        np.subtract(np.multiply(per_size, budget, data_term), served / 3, data_term)
        np.log(np.maximum(data_term, 1, out=data_term), data_term)
        np.exp(np.multiply(data_term, -beta, data_term), data_term)
        np.exp(np.multiply(log_sizes, -alpha, size_term), size_term)
        size_term *= a / b
        size_term += data_term
        best.append(SIZES[size_term.argmin()])
    return np.reshape(best, (len(laws), len(budgets)))


@jax.jit
def vmap_of_argmin(laws, budgets, served):
    sizes = jnp.asarray(SIZES, budgets.dtype)

    def one(law, budget):
        e, a, b, alpha, beta = law
        tokens = jnp.maximum(budget / (6 * sizes) - served / 3, 1)
        losses = e + a * jnp.exp(-alpha * jnp.log(sizes)) + b * jnp.exp(-beta * jnp.log(tokens))
        return sizes[losses.argmin()]

    return jax.vmap(jax.vmap(one, (None, 0)), (0, None))(laws, budgets)


def numpy_optimum(e, a, b, alpha, beta, budget, served):
    """Halley steps on (1 + beta) u - (1 - alpha) softplus(u) = k, for u = ln(3D / T).

    On whole NumPy arrays this is faster than the library's own steps, which suit a compiler.
    """
    k = np.log(beta * b / (alpha * a)) - (alpha + beta) * np.log(served / 3)
    k = k + alpha * np.log(budget / 6)
    u = k / np.where(k > 0, alpha + beta, 1 + beta)
    for _ in range(2 if u.dtype == np.float32 else 3):
        power = np.exp(u)
        total = 1 + power
        share = (1 - alpha) * power / total
        error, slope = (1 + beta) * u - (1 - alpha) * np.log(total) - k, (1 + beta) - share
        u -= error / (slope + 0.5 * error * share / (total * slope))
    tokens = served / 3 * np.exp(u)
    params = budget / (6 * tokens + 2 * served)
    return (
        params,
        tokens,
        e + a * np.exp(-alpha * np.log(params)) + b * np.exp(-beta * np.log(tokens)),
    )


def numpy_bands(law, budgets, served, quantiles):
    """With the samples on the contiguous axis, where NumPy selects fastest."""
    params, tokens, loss = numpy_optimum(*law, budgets[:, None], served)
    outputs = params, tokens, tokens / params, loss
    return [np.quantile(values, quantiles, axis=1, overwrite_input=True) for values in outputs]


def python_optimum(e, a, b, alpha, beta, budget, served):
    """The same steps on plain floats, for one budget."""
    k = math.log(beta * b / (alpha * a)) - (alpha + beta) * math.log(served / 3)
    k += alpha * math.log(budget / 6)
    u = k / (alpha + beta if k > 0 else 1 + beta)
    for _ in range(2):
        total = 1 + math.exp(u)
        share = (1 - alpha) * (total - 1) / total
        error, slope = (1 + beta) * u - (1 - alpha) * math.log(total) - k, (1 + beta) - share
        u -= error / (slope + 0.5 * error * share / (total * slope))
    tokens = served / 3 * math.exp(u)
    params = budget / (6 * tokens + 2 * served)
    return params, tokens, e + a * params**-alpha + b * tokens**-beta


def huber_and_gradient(point, log_params, log_tokens, log_loss, weights):
    """The objective of Hoffmann et al. 2022, in (ln E, ln A, ln B, alpha, beta)."""
    e, a, b, alpha, beta = point
    floor, size, data = np.exp(e), np.exp(a - alpha * log_params), np.exp(b - beta * log_tokens)
    predicted = floor + size + data
    residual = np.log(predicted) - log_loss
    pull = np.clip(residual, -DELTA, DELTA)
    share = weights * pull / predicted
    size, data = share * size, share * data
    gradient = floor * share.sum(), size.sum(), data.sum(), -size @ log_params, -data @ log_tokens
    return weights @ (pull * (residual - pull / 2)), np.array(gradient)


def _additive_parts(point, log_params, log_tokens):
    e, a, b, alpha, beta = point
    return np.exp(e), np.exp(a - alpha * log_params), np.exp(b - beta * log_tokens)


def additive_errors(point, log_params, log_tokens, log_loss):
    return np.log(sum(_additive_parts(point, log_params, log_tokens))) - log_loss


def additive_jacobian(point, log_params, log_tokens, log_loss):
    floor, size, data = _additive_parts(point, log_params, log_tokens)
    columns = np.full_like(size, floor), size, data, -size * log_params, -data * log_tokens
    return (np.array(columns) / (floor + size + data)).T


def scipy_fit(start, logs, weights, method, **options):
    with np.errstate(all="ignore"):
        arguments = (*logs, weights)
        return optimize.minimize(
            huber_and_gradient, start, arguments, method, True, options=options
        )


def outer_power(floor, size, data, alpha, beta, power, params, tokens):
    """A six-coefficient law, as a user would write it."""
    return floor + (size / params**alpha + data / tokens**beta) ** power


def _outer_power_parts(logs, log_params, log_tokens):
    floor, _, _, alpha, beta, power = np.exp(logs)
    size, data = np.exp(logs[1] - alpha * log_params), np.exp(logs[2] - beta * log_tokens)
    log_bracket = np.log(size + data)
    return floor, size, data, log_bracket, np.exp(power * log_bracket)


def outer_power_errors(logs, log_params, log_tokens, log_loss):
    floor, *_, excess = _outer_power_parts(logs, log_params, log_tokens)
    return np.log(floor + excess) - log_loss


def outer_power_jacobian(logs, log_params, log_tokens, log_loss):
    floor, size, data, log_bracket, excess = _outer_power_parts(logs, log_params, log_tokens)
    alpha, beta, power = np.exp(logs[3:])
    inverse = 1 / (floor + excess)
    outer = power * excess * inverse
    size, data = outer * size / (size + data), outer * data / (size + data)
    columns = floor * inverse, size, data, -alpha * log_params * size, -beta * log_tokens * data
    return np.array([*columns, outer * log_bracket]).T
