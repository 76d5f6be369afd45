"""The records that annotation tools export, whichever format carries them."""
