"""Plain `nn.Module`s and their weights."""
