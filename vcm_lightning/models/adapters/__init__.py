"""Models from elsewhere. Each module `describe`s one kind as a spec's fields, and `build`s it."""
