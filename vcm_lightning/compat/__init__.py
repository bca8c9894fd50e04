"""Every patch of Lightning and every private call into torch."""
