"""The Bayesian boundary estimator."""
