"""Folders of labelled images: listing, checking and splitting them."""
