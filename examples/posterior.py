"""Sample the law's coefficients with NumPyro, and pass the posterior straight to an analysis."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpyro
from numpyro.distributions import HalfNormal, Normal, Uniform
from numpyro.infer import MCMC, NUTS, init_to_median

import jaxchin as jc


def model(params, tokens, loss):
    law = jc.Law(
        numpyro.sample("E", Uniform(1, 2.5)),
        jnp.exp(numpyro.sample("log_A", Normal(6, 2))),
        jnp.exp(numpyro.sample("log_B", Normal(7, 2))),
        numpyro.sample("alpha", Uniform(0.2, 0.5)),
        numpyro.sample("beta", Uniform(0.2, 0.5)),
    )
    noise = numpyro.sample("noise", HalfNormal(0.02))
    numpyro.sample("log_loss", Normal(jnp.log(law(params, tokens)), noise), obs=jnp.log(loss))


def sample(draws=500):
    runs = jc.read_runs(Path(__file__).with_name("simulated_runs.csv"))
    sampler = NUTS(model, dense_mass=True, init_strategy=init_to_median)
    chains = MCMC(
        sampler,
        num_warmup=draws,
        num_samples=draws,
        num_chains=2,
        chain_method="vectorized",
        progress_bar=False,
    )
    chains.run(jax.random.key(0), runs.params, runs.tokens, runs.loss)
    return chains


if __name__ == "__main__":
    bands = jc.sensitivity(sample().get_samples(group_by_chain=True), [1e22, 1e24])
    print(bands.to_pandas()[["budget", "quantile", "params", "tokens", "loss"]])
