"""The steel study: training at one quality, and testing at the others."""
