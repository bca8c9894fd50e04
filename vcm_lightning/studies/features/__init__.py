"""The features study: coding a detector's pyramid, against coding the image."""
