"""What testing and deploying need of a model. Importing this does not load torch."""
