"""The predictors that run in torch, and that can be trained."""
