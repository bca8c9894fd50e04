"""What every study shares: options, the folder, runs that resume, and the usual fits."""
