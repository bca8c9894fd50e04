"""Every patch of Lightning or torchmetrics, and every private call into torch."""
