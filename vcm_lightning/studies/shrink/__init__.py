"""The shrink study: a search over senders, and a receiver trained for the best of them."""
